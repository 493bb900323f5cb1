import { once } from 'node:events';
import { join } from 'node:path';
import { ownEdgeOf } from '../../model/config/edge.ts';
import { CheckError } from '../../model/errors.ts';
import type { Store } from '../../model/store.ts';
import type { Cli } from '../context.ts';
import { describeLabChain } from '../init/lab.ts';
import { writeReport } from '../web/report.ts';
import { roleNames } from '../../model/status.ts';
import { installRoles, startStack } from '../up.ts';
import { connectStore } from '../../store/connect.ts';
import { nameClients } from '../../store/naming/clients.ts';
import { computeVerdict } from '../../experiment/verdict/compute.ts';
import { formatDecision } from '../../experiment/verdict/format.ts';
import { certutil, chromium } from '../../infra/tools/catalog.ts';
import { linkTool } from '../../infra/tools/links.ts';
import { formatComparison } from '../../probes/compare/report.ts';
import { compareInBrowsers } from '../compare/run.ts';
import { formatCrowd, readComparison } from './comparison.ts';
import { type DemoLab, prepareLab } from './lab.ts';
import { plainCrowd, type Scenario, scenarios } from './scenarios.ts';

export interface DemoOptions {
  readonly scenario?: keyof typeof scenarios;
  readonly dir: string;
  readonly keep?: boolean;
  readonly json?: boolean;
}

const demoTools = [chromium, certutil, linkTool];
/** When the browsers stop. A slow machine goes on to 14 pairs, the fewest whose interval can leave out an outlier. */
const goal = { precisionMs: 1, maxTimeMs: 70_000, leastRounds: 14 };

/** Gives whether everything went as it should. */
export async function runDemo(cli: Cli, options: DemoOptions): Promise<boolean> {
  const scenario = options.scenario ? scenarios[options.scenario] : plainCrowd;
  const lab = await prepareLab(options.dir, scenario);
  for (const chain of Object.values(lab.chains)) cli.progress(`Issued a three-level chain: ${describeLabChain(chain)}`);
  // A browser tool that cannot be installed is reported later, where it is needed.
  await installRoles(lab.config, cli, roleNames, options.scenario ? [] : demoTools);

  const signal = cli.interrupted();
  const stack = await startStack(lab.config, cli);
  const admin = connectStore(lab.config, cli.env, 'admin');
  try {
    const dashboard = `http://${(await stack.status()).endpoints.web}/`;
    cli.progress(`Envoy, the collector and ClickHouse are running. Dashboard: ${dashboard}`);
    const ok = await play(cli, options, lab, scenario, admin);
    if (options.keep && !signal.aborted) {
      cli.progress(`Still running, with the dashboard at ${dashboard}. Ctrl-C stops.`);
      await once(signal, 'abort');
    }
    return ok;
  } catch (error) {
    throw signal.aborted ? new CheckError('the demo was interrupted') : error;
  } finally {
    await admin.close();
    await stack.stop();
  }
}

async function play(cli: Cli, options: DemoOptions, lab: DemoLab, scenario: Scenario, admin: Store): Promise<boolean> {
  const { config, chains } = lab;
  const signal = cli.interrupted();
  const context = {
    config,
    env: cli.env,
    toolbox: cli.toolbox,
    signal,
    progress: (message: string) => cli.progress(message),
  };
  // One after the other: the crowd's load would show in the browsers' times.
  const browsed = options.scenario ? undefined : await compareInBrowsers({ config, ...goal, signal }, context);
  signal.throwIfAborted();
  if (browsed && !browsed.stored) throw new CheckError(browsed.warnings.join('\n'));
  const roots = { rsa: chains.rsa.chain.rootPem, ecdsa: chains.ecdsa.chain.rootPem };
  const played = await scenario.play({ ...context, edge: ownEdgeOf(config.edge).listen, roots });
  await nameClients(admin, signal);

  const handshakes = await readComparison(admin);
  const verdict = await computeVerdict(admin, config);
  const report = join(options.dir, 'report.html');
  await writeReport({ config, env: cli.env, admin }, report);
  const ok = played.ok && !browsed?.failed_visits;
  const browsers = browsed && {
    visits: browsed.visits,
    pages: browsed.pages,
    failed: browsed.failed_visits,
    regions: [config.probes.region],
  };
  const summary = [
    ...(browsers
      ? [`Browsers loaded ${browsers.pages} pages in ${browsers.visits} visits; ${browsers.failed} failed.`]
      : []),
    ...played.summary,
  ];
  const next = [
    'compare --browser chromium,firefox --journey shopping-cart',
    'verdict',
    'query',
    'sql "SELECT arm, cert_key, count() FROM handshakes GROUP BY ALL"',
    'up',
  ];
  const result = {
    ok,
    scenario: options.scenario ?? null,
    config: config.file,
    report,
    cells: browsed?.cells,
    browsers,
    summary,
    handshakes,
    verdict,
  };
  cli.result(options, result, () =>
    [
      '',
      ...(browsed ? [formatComparison(browsed.cells, goal), ...browsed.warnings, ''] : []),
      formatCrowd(handshakes),
      '',
      formatDecision(verdict),
      '',
      ...summary,
      `Wrote ${report}. Try next:`,
      ...next.map((command) => `  ${cli.suggest(command, lab.configFile)}`),
      `  ${cli.invocation} demo --scenario ${options.scenario === 'broken-client' ? 'healthy' : 'broken-client'}`,
    ].join('\n'),
  );
  return ok;
}
