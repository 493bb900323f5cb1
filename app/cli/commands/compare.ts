import { resolve } from 'node:path';
import { Option } from 'commander';
import { name } from '../../../model/config/fields.ts';
import * as probes from '../../../model/config/probes.ts';
import { printable, printableLines } from '../../../model/text.ts';
import { type Cli, parsedAs, type RegisterCommand } from '../../context.ts';
import { oneOf, several, severalNetworks } from '../options.ts';

interface Flags {
  browser?: probes.BrowserName[];
  network?: string[];
  device?: string[];
  journey?: string[];
  arm?: string[];
  trust?: string[];
  region?: string;
  verification?: probes.Verification;
  precision?: number;
  maxTime?: number;
  serial?: boolean;
  json?: boolean;
}

const millisecondsPer: Record<string, number> = { us: 0.001, µs: 0.001, ms: 1, s: 1000 };

/** Unlike other durations, this keeps fractions of a millisecond. */
const precision = parsedAs('a time from 10us to 60s with its unit, such as 1ms or 0.5ms', (text) => {
  const [, amount, unit = ''] = /^±?(\d*\.?\d+) ?(us|µs|ms|s)$/.exec(text.trim()) ?? [];
  const ms = Number((Number(amount) * millisecondsPer[unit]!).toFixed(6));
  return ms >= 0.01 && ms <= 60_000 ? ms : undefined;
});
const maxTime = parsedAs('a duration from 100ms to 1d, such as 90s or 10m', (text) => probes.wait.safeParse(text).data);
const region = parsedAs('a name such as eu-west', (text) => name.safeParse(text).data);
const journey = parsedAs(probes.journeyChoices, (text) =>
  probes.journeyFile.test(text) ? resolve(text) : probes.builtInJourneys.find((known) => known === text.toLowerCase()),
);

async function compare(cli: Cli, flags: Flags): Promise<void> {
  const file = cli.partialConfig();
  const settings = {
    ...file.probes,
    browsers: flags.browser ?? file.probes.browsers,
    // Not the config's journeys: one that is safe to walk every minute may not be safe to walk hundreds of times.
    journeys: [...new Set(flags.journey ?? ['page'])],
    trust: [...file.probes.trust, ...(flags.trust ?? [])],
    region: flags.region ?? file.probes.region,
    verification: flags.verification ?? file.probes.verification,
  };
  const { compareInBrowsers } = await import('../../compare/run.ts');
  const { exitCodeOf, formatComparison } = await import('../../../probes/compare/report.ts');
  const goal = { precisionMs: flags.precision ?? 1, maxTimeMs: flags.maxTime ?? 300_000 };
  const choices = { networks: flags.network, devices: flags.device, arms: flags.arm, serial: flags.serial };
  const progress = (message: string): void => cli.progress(printableLines(message));
  const result = await compareInBrowsers(
    { config: { ...file, probes: settings }, ...goal, ...choices, signal: cli.interrupted() },
    { env: cli.env, toolbox: cli.toolbox, progress },
  );
  cli.result(flags, result, () =>
    [
      result.cells.length > 0 ? formatComparison(result.cells, goal) : 'It was stopped before the first visit.',
      ...result.warnings.map(printable),
      ...(result.stored ? [`The visits are stored. With earlier ones: ${cli.suggest('query compare-browsers')}`] : []),
      ...(flags.journey ? [] : [`For whole journeys on the test site, add --journey ${probes.siteJourneys.join(',')}`]),
    ].join('\n'),
  );
  process.exitCode = exitCodeOf(result.cells);
}

const examples = `
It uses the running edge. Without one it starts its own on loopback, with the config's certificates or else with lab
ones. Ctrl-C gives the table as it stands. It exits 1 if a visit failed, and 3 if a row has too few pairs.

Examples:
  firstflight compare
  firstflight compare --browser chromium,firefox --network lte --network rtt=300ms,rate=200kbit --max-time 10m
  firstflight compare --journey shopping-cart,financial-institution --device real,slow-phone`;

export default ((program, cli) => {
  program
    .command('compare')
    .description('have real browsers compare the arms, on emulated networks, before any visitor is exposed')
    .option(
      '--browser <browser>',
      'chromium or firefox; repeatable (default: chromium)',
      several(oneOf(probes.browserNames)),
    )
    .option(
      '--network <network>',
      'fibre, cable, lte, 3g, 2g, real, a custom one, or rtt=80ms,rate=2Mbit; repeatable (default: fibre,lte,3g)',
      severalNetworks,
    )
    .option('--device <device>', 'real or slow-phone; repeatable (default: real)', several(String))
    .option('--precision <time>', "stop a row once TLS time's change is known to ± this (default: 1ms)", precision)
    .option('--max-time <time>', 'stop a row after this long at the latest (default: 5m)', maxTime)
    .option('--journey <journey>', `${probes.journeyChoices}; repeatable (default: page)`, several(journey))
    .option('--arm <name>', 'an arm to compare with control; repeatable (default: all)', several(String))
    .option('--region <region>', 'the name of this place (default: local)', region)
    .addOption(
      new Option('--verification <mode>', 'warm: the browser has seen the chain before (default: cold)').choices(
        probes.verifications,
      ),
    )
    .option(
      '--trust <file>',
      'a root certificate to trust besides the public ones; repeatable',
      (file, before: string[] = []) => [...before, file],
    )
    .option('--serial', 'make one visit at a time, on slow networks too')
    .option('--json', 'print JSON')
    .addHelpText('after', examples)
    .action((flags: Flags) => compare(cli, flags));
}) satisfies RegisterCommand;
