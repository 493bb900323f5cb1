// Builds the collector: over a thousand Go packages, and the longest wait of a first run.
import { availableParallelism } from 'node:os';
import { packagePath } from '../files.ts';
import { run } from '../process/child.ts';
import { installTimeoutMs, type Toolbox } from './toolbox.ts';
import { go } from './toolchains.ts';

/**
 * Packages that the stock components link in but use only at start, or for features that firstflight never turns on.
 */
const idlePackages = [
  'github.com/andybalholm/brotli',
  'github.com/antchfx',
  'github.com/aws',
  'github.com/elastic/lunes',
  'github.com/foxboron',
  'github.com/fxamacker/cbor',
  'github.com/goccy/go-json/internal/encoder',
  'github.com/google/go-tpm',
  'github.com/leodido',
  'github.com/paulmach/orb',
  'github.com/prometheus/procfs',
  'github.com/shirou',
  'github.com/spf13',
  'github.com/stretchr/testify',
  'go',
  'go.opentelemetry.io/collector/component/componenttest',
  'go.opentelemetry.io/collector/pdata/pprofile',
  'go.opentelemetry.io/contrib/detectors',
  'go.opentelemetry.io/contrib/otelconf',
  'go.opentelemetry.io/otel/exporters/otlp',
  'go.opentelemetry.io/otel/exporters/stdout',
  'go.opentelemetry.io/otel/semconv',
  'go.opentelemetry.io/proto/otlp',
  'go.yaml.in/yaml',
  'golang.org/x/oauth2',
  'gonum.org',
  'google.golang.org/grpc',
  'html/template',
  'k8s.io',
  'sigs.k8s.io',
  'testing',
  'text/template',
];

export interface GoTuning {
  readonly flags: readonly string[];
  readonly env: Readonly<Record<string, string>>;
}

/** The memory limit of one compiler. One runs on each core, beside the `go` command. */
const compilerBytes = Math.min(2 ** 30, Math.max(2 ** 28, process.availableMemory() / (availableParallelism() + 1)));

/** Settings that shorten the build. None changes the code that a record passes through. */
export const fastBuild: GoTuning = {
  flags: [
    // Leaves out the debug pages of gRPC, which is not served.
    '-tags=grpcnotrace',
    // The linker would throw the debug information away.
    '-gcflags=all=-dwarf=false',
    // A compiler on each core, with one thread each (GOMAXPROCS), wastes less than several that share them.
    `-p=${availableParallelism()}`,
    // Optimising makes these slower to compile, and nothing faster.
    ...idlePackages.map((path) => `-gcflags=${path}/...=-dwarf=false -N -l`),
  ],
  // The compiler is a Go program too, and at the default spends much of its time collecting garbage.
  env: { GOMAXPROCS: '1', GOGC: 'off', GOMEMLIMIT: String(Math.round(compilerBytes)) },
};

export async function buildCollector(toolbox: Toolbox, output: string, tuning = fastBuild): Promise<void> {
  const command = await toolbox.ensure(go);
  const env = { ...toolbox.env, CGO_ENABLED: '0', GOWORK: 'off' };
  const options = { cwd: packagePath('collector/build'), env, timeoutMs: installTimeoutMs };
  toolbox.progress("Fetching the collector's sources");
  const { stdout } = await run(command, ['list', '-deps', '-buildvcs=false', '.'], options);
  const total = stdout.trim().split('\n').length;
  let begun = 0;
  const tenths = (): number => Math.floor((10 * begun) / total);
  // With -v, Go names each package on a line as it begins to compile it.
  function onStderr(text: string): void {
    const before = tenths();
    begun = Math.min(total, begun + text.split('\n').length - 1);
    if (tenths() > before) toolbox.progress(`Building the collector: ${begun} of ${total} packages`);
  }
  const args = ['build', '-v', '-trimpath', '-buildvcs=false', '-ldflags=-s -w', ...tuning.flags, '-o', output, '.'];
  // At low priority, since the edge may be serving already.
  await run('nice', [command, ...args], { ...options, env: { ...env, ...tuning.env }, onStderr });
}
