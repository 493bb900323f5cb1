// Envoy Gateway, and what stands in for a container runtime beside it. Only a long test needs them.
import { join } from 'node:path';
import { run } from '../process/child.ts';
import { cachedTool } from './cached.ts';
import { debianTool } from './debian.ts';
import { fastBuild } from './go-build.ts';
import { firstObstacle, go } from './toolchains.ts';

export const bubblewrap = debianTool('bwrap', ['bubblewrap']);
export const tini = debianTool('tini', ['tini']);

const version = '1.9.1';
const source = 'github.com/envoyproxy/gateway';
/** It is over two thousand Go packages. */
const buildTimeoutMs = 90 * 60_000;

/** The program, with its Helm charts in `charts` beside it. Those hold the CRDs. */
export const envoyGateway = cachedTool({
  name: 'envoy-gateway',
  setting: 'FIRSTFLIGHT_ENVOY_GATEWAY',
  file: 'envoy-gateway',
  key: () => version,
  obstacle: (toolbox) => firstObstacle(toolbox, go),
  async make(dir, toolbox) {
    const command = await toolbox.ensure(go);
    const env = { ...toolbox.env, ...fastBuild.env, GOMAXPROCS: '2', CGO_ENABLED: '0', GOBIN: dir };
    const options = { cwd: dir, env, timeoutMs: buildTimeoutMs };
    const { stdout } = await run(command, ['mod', 'download', '-json', `${source}@v${version}`], options);
    await run('cp', ['-r', '--no-preserve=mode', join((JSON.parse(stdout) as { Dir: string }).Dir, 'charts'), dir]);
    // Without optimisation it compiles much sooner, and is fast enough for a test.
    const flags = ['-ldflags=-s -w', '-gcflags=all=-dwarf=false -N -l'];
    await run(command, ['install', ...flags, `${source}/cmd/envoy-gateway@v${version}`], options);
  },
});
