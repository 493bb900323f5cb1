import { resolve } from 'node:path';
import { Option } from 'commander';
import { type Address, parseAddress } from '../../../model/address.ts';
import { httpUrl, name, parseDuration } from '../../../model/config/fields.ts';
import type { PartialConfig } from '../../../model/config/index.ts';
import * as probes from '../../../model/config/probes.ts';
import { requireWritable, writeUserFile } from '../../../infra/files.ts';
import { InputError } from '../../../model/errors.ts';
import { printable, printableJson, printableLines } from '../../../model/text.ts';
import type { VisitResult } from '../../../probes/agent/prober.ts';
import { type Cli, parsedAs, positiveInteger, type RegisterCommand } from '../../context.ts';

interface Flags {
  once?: boolean;
  json?: boolean;
  journey?: string[];
  browser?: probes.BrowserName[];
  arm?: [string, Address][];
  budget?: [probes.BudgetName, number][];
  trust?: string[];
  network?: string;
  device?: string;
  region?: string;
  target?: string;
  visits?: number;
  interval?: number;
  timeout?: number;
  verification?: probes.Verification;
  collector?: string;
  collectorCa?: string;
  metricsListen?: Address;
  checkCertificates?: boolean;
  retries?: number;
  junit?: string;
  har?: string;
}

/** For a flag that may be repeated, or list its values with commas. */
function each<T>(expected: string, parse: (text: string) => T | undefined): (text: string, before?: T[]) => T[] {
  return (text, before = []) => [...before, ...text.split(',').map((part) => parsedAs(expected, parse)(part.trim()))];
}

function pair<Key, Value>(
  parseKey: (text: string) => Key | undefined,
  parseValue: (text: string) => Value | undefined,
): (text: string) => [Key, Value] | undefined {
  return (text) => {
    const [, left = '', right = ''] = /^(.*?)=(.*)$/.exec(text) ?? [];
    const [key, value] = [parseKey(left), parseValue(right)];
    return key && value ? [key, value] : undefined;
  };
}

const oneOf =
  <T extends string>(choices: readonly T[]) =>
  (text: string): T | undefined =>
    choices.find((choice) => choice === text.toLowerCase());
const parseName = (text: string): string | undefined => name.safeParse(text).data;
const parseJourney = (text: string): string | undefined =>
  probes.journeyFile.test(text) ? resolve(text) : oneOf(probes.builtInJourneys)(text);
const wait = parsedAs('a duration from 100ms to 1d, such as 30s', (text) => probes.wait.safeParse(text).data);

function withFlags({ probes: settings, hostname }: PartialConfig, flags: Flags): probes.ProbesConfig {
  const { network, device, region, target, visits, interval, timeout, verification, retries } = flags;
  const given = { network, device, region, target, visits, interval, timeout, verification, retries };
  // The config's probe ports belong to the config's site.
  const own = settings.target ?? (hostname && !hostname.includes('*') && `https://${hostname}/`);
  const isOtherSite = target && own && new URL(target).origin !== new URL(own).origin;
  return {
    ...settings,
    ...Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)),
    journeys: flags.journey ?? settings.journeys,
    browsers: flags.browser ?? settings.browsers,
    arms: flags.arm ? Object.fromEntries(flags.arm) : isOtherSite ? undefined : settings.arms,
    trust: [...settings.trust, ...(flags.trust ?? [])],
    budgets: { ...settings.budgets, ...Object.fromEntries(flags.budget ?? []) },
    collector: {
      ...settings.collector,
      url: flags.collector ?? settings.collector.url,
      ca: flags.collectorCa ?? settings.collector.ca,
    },
  };
}

function visitLine(visit: VisitResult, screenshot: string | undefined, json: boolean | undefined): string {
  const { id, journey, browser, arm, pages, error = null, retried = false } = visit;
  const time = new Date(pages[0]!.time_ms).toISOString();
  const tls_us = pages.map((page) => page.tls_us);
  if (json) {
    const outcome = { ok: error === null, error, screenshot: screenshot ?? null, retried };
    return printableJson({ time, visit_id: id, journey, browser, arm, tls_us, ...outcome });
  }
  const times = tls_us.map((micros) => (micros === null ? '–' : (micros / 1000).toFixed(1))).join(' ');
  const outcome = error === null ? `ok, TLS ms: ${times}` : `FAILED ${error}${screenshot ? ` (${screenshot})` : ''}`;
  return printable([time, journey, browser, arm, outcome].filter(Boolean).join('  '));
}

async function probe(cli: Cli, flags: Flags, version: string): Promise<void> {
  if (!flags.once && (flags.junit || flags.har)) throw new InputError('--junit and --har need --once');
  for (const path of [flags.junit, flags.har]) if (path) requireWritable(path);
  const file = cli.partialConfig();
  const config = { ...file, probes: withFlags(file, flags) };
  const { prepareRun } = await import('../../../probes/agent/run.ts');
  const prepared = await prepareRun(config, cli.env);
  // A counted run on the arms skips the certificate checks, whose handshakes would mix with the visits' in
  // `handshakes`.
  const isOnArms = prepared.plan.entrances[0]?.arm !== undefined;
  const isCountedRun = flags.once === true && isOnArms && !flags.target;
  const run = { ...prepared, checksCertificates: flags.checkCertificates ?? !isCountedRun };
  const progress = (message: string): void => cli.progress(printableLines(message));
  if (isOnArms && flags.target && !flags.arm) progress(`Entering by the arms' probe ports, not by the address in DNS.`);
  const context = { env: cli.env, toolbox: cli.toolbox, signal: cli.interrupted(), progress };
  if (!flags.once) {
    const { runAgent } = await import('../../../probes/agent/agent.ts');
    return runAgent(run, context, {
      metricsListen: flags.metricsListen,
      onVisit: (visit, screenshot) => cli.print(visitLine(visit, screenshot, flags.json)),
    });
  }
  const { runOnce } = await import('../../../probes/agent/once.ts');
  const { formatReport } = await import('../../../probes/agent/report.ts');
  const { report, visits } = await runOnce(run, context, { keepRequests: flags.har !== undefined });
  cli.result(flags, report, () => formatReport(report));
  if (flags.junit) writeUserFile(flags.junit, (await import('../../../probes/agent/junit.ts')).junitOf(report, visits));
  if (flags.har) writeUserFile(flags.har, (await import('../../../probes/agent/har.ts')).harOf(visits, version));
  process.exitCode = { passed: 0, failed: 1, no_answer: 3 }[report.result];
}

const examples = `
Without --once it is an agent, which repeats until it is stopped. With --once it exits 1 if a journey or a
certificate check failed or a budget was exceeded. Flags override the config's probes section.

Examples:
  firstflight probe --once --visits 10 --browser chromium,firefox --network 3g
  firstflight probe --once --target https://shop.example.com --journey login.yaml --budget tls=150ms
  FIRSTFLIGHT_COLLECTOR_TOKEN=… firstflight probe --region eu-west --target https://shop.example.com \\
      --arm control=edge.example.com:9001,treatment=edge.example.com:9002 --collector https://edge.example.com:4318`;

export default ((program, cli) => {
  const browsers = probes.browserNames.join(' or ');
  const budgets = `${probes.budgetNames.join(', ')}, then = and a duration`;
  program
    .command('probe')
    .description('have real browsers walk journeys through each arm, or through any HTTPS site')
    .option('--once', 'make one round of visits and report on it')
    .option('--journey <journey>', `${probes.journeyChoices}; repeatable`, each(probes.journeyChoices, parseJourney))
    .option(
      '--browser <browser>',
      `${browsers}; repeatable (default: chromium)`,
      each(browsers, oneOf(probes.browserNames)),
    )
    .option('--network <network>', 'emulate fibre, cable, lte, 3g, 2g, a custom one, or rtt=80ms,rate=2Mbit')
    .option('--device <device>', 'emulate slow-phone')
    .option(
      '--region <region>',
      'the name of this place (default: local)',
      parsedAs('a name such as eu-west', parseName),
    )
    .option('--visits <n>', 'visits of each journey in each browser and arm (default: 1)', positiveInteger)
    .option(
      '--target <url>',
      "the site to visit (default: the config's edge)",
      parsedAs(probes.targetChoices, probes.parseTarget),
    )
    .option(
      '--arm <name=host:port>',
      'a probe port of an edge on another machine; repeatable',
      each('such as control=edge.example.com:9001', pair(parseName, probes.parseHostAndPort)),
    )
    .option(
      '--trust <file>',
      'a root certificate to trust besides the public ones; repeatable',
      (file, before: string[] = []) => [...before, file],
    )
    .addOption(
      new Option('--verification <mode>', 'warm: the browser has seen the chain before (default: cold)').choices(
        probes.verifications,
      ),
    )
    .option(
      '--budget <name=duration>',
      `the most that a page's median may be: ${budgets}; repeatable`,
      each(`one of ${budgets}, such as tls=150ms`, pair(oneOf(probes.budgetNames), parseDuration)),
    )
    .option('--timeout <duration>', 'the deadline of a visit (default: 2m)', wait)
    .option(
      '--retries <n>',
      'how often a failed visit is tried again at once (default: 0)',
      parsedAs(
        'a number from 0 to 5',
        (text) => probes.retries.safeParse(text.trim() === '' ? NaN : Number(text)).data,
      ),
    )
    .option('--interval <duration>', "the mean time between an agent's rounds (default: 1m)", wait)
    .option(
      '--collector <url>',
      'where results go (default: the local collector, if there is one)',
      parsedAs('an https:// URL', (text) => httpUrl.safeParse(text).data),
    )
    .option('--collector-ca <file>', "the root of the collector's certificate")
    .option(
      '--metrics-listen <address>',
      'where an agent serves /metrics',
      parsedAs('such as 127.0.0.1:9115', parseAddress),
    )
    .option('--check-certificates', 'check each certificate on its own (default: yes, except with --once on arms)')
    .option('--no-check-certificates', 'leave that check out')
    .option('--junit <file>', 'with --once, write the result as JUnit XML')
    .option('--har <file>', "with --once, write the visits' requests as a HAR file")
    .option('--json', 'print the report as JSON; an agent prints a line for each visit')
    .addHelpText('after', examples)
    .action((flags: Flags) => probe(cli, flags, program.version()!));
}) satisfies RegisterCommand;
