import { publicAddress } from '../../model/credentials.ts';
import { CheckError } from '../../model/errors.ts';
import { checkRecordsOf, worstChecks } from '../monitor/certificate-metrics.ts';
import { checkTarget } from '../monitor/check.ts';
import { configuredTargets, monitorTargets } from './monitoring.ts';
import { Outbox } from './outbox.ts';
import { visitsPerRound } from './plan.ts';
import { type ProbeContext, Prober, type VisitResult } from './prober.ts';
import type { Run } from './run.ts';
import { withStoredRecords } from './stored.ts';
import { type Group, summariseVisits } from './summary.ts';

export interface Failure extends Pick<Group, 'journey' | 'browser' | 'arm'> {
  readonly visit_id: string;
  readonly error: string;
  readonly screenshot: string | null;
  /** Another try followed, which decides the result. */
  readonly retried: boolean;
}

export interface RunReport {
  readonly result: 'passed' | 'failed' | 'no_answer';
  readonly target: string;
  readonly region: string;
  readonly network: string;
  readonly network_emulated: boolean;
  readonly device: string;
  readonly device_emulated: boolean;
  readonly verification: string;
  readonly groups: readonly Group[];
  readonly failures: readonly Failure[];
  readonly certificates: readonly Awaited<ReturnType<typeof checkTarget>>[];
  /** Rows that wait on disk for the collector. The next run sends them. */
  readonly spooled_pages: number;
  readonly warnings: readonly string[];
}

function warningsOf(visits: readonly VisitResult[], groups: readonly Group[], spooled: number): string[] {
  const unexpected = groups.reduce((sum, group) => sum + (group.unexpected_pages ?? 0), 0);
  const wrongPorts = visits.flatMap(({ arm, pages }) =>
    pages.flatMap((page) =>
      arm && page.arm && page.arm !== arm ? `The port given for ${arm} serves ${page.arm}.` : [],
    ),
  );
  return [
    ...(unexpected > 0 ? [`The edge saw ${unexpected} pages make another handshake than intended, or none.`] : []),
    ...new Set(wrongPorts),
    ...(spooled > 0 ? [`${spooled} page loads wait on disk for the collector. The next run sends them.`] : []),
  ];
}

/** Makes the planned visits, delivers their rows, and judges them. Their requests are kept only if asked for. */
export async function runOnce(
  { config, plan, collector, checksCertificates }: Run,
  context: ProbeContext,
  { keepRequests = false } = {},
): Promise<{ report: RunReport; visits: readonly VisitResult[] }> {
  const { settings, entrances } = plan;
  const outbox = new Outbox(config, collector, context.progress);
  const planned = visitsPerRound(plan);
  const failures: Failure[] = [];
  let visits: VisitResult[] = [];
  let made = 0;
  let reportedMs = Date.now();
  const prober = await Prober.start(plan, context);
  try {
    for await (const visit of prober.run(settings.visits)) {
      const { id, journey, browser, arm, error, retried = false } = visit;
      const screenshot = outbox.keep(visit, plan) ?? null;
      if (error !== undefined) failures.push({ journey, browser, arm, visit_id: id, error, screenshot, retried });
      visits.push({ ...visit, screenshot: undefined, requests: keepRequests ? visit.requests : undefined });
      if (!retried) made++;
      if (Date.now() - reportedMs < 10_000) continue;
      context.progress(`${settings.region}: ${made} of ${planned} visits made`);
      reportedMs = Date.now();
    }
  } finally {
    await prober.stop();
    await outbox.deliver();
  }
  if (made < planned) throw new CheckError(`interrupted after ${made} of ${planned} visits`);

  const spooled = outbox.waiting().records;
  const isLocal = collector !== undefined && settings.collector.url === undefined && entrances[0]?.arm !== undefined;
  if (isLocal && spooled === 0) visits = await withStoredRecords(visits, config, context);
  const targets = [...(checksCertificates ? monitorTargets(plan, config) : []), ...configuredTargets(config.monitor)];
  const certificates = await Promise.all(targets.map((target) => checkTarget(target, config.monitor)));
  outbox.keepChecks(worstChecks(certificates.flatMap((check) => checkRecordsOf(check, settings.region))));
  if (certificates.length > 0 && spooled === 0) await outbox.deliver();
  const groups = summariseVisits(visits, settings.budgets);
  const budgets = groups.flatMap((group) => group.budgets.map(({ exceeded }) => exceeded));
  const hasFailed =
    failures.some(({ retried }) => !retried) || budgets.includes(true) || certificates.some(({ ok }) => !ok);
  const { network, device } = visits[0]!;
  const report: RunReport = {
    result: hasFailed ? 'failed' : budgets.includes(null) ? 'no_answer' : 'passed',
    target: publicAddress(plan.target),
    region: settings.region,
    network: network ?? 'real',
    network_emulated: network !== undefined,
    device: device ?? 'real',
    device_emulated: device !== undefined,
    verification: settings.verification,
    groups,
    failures,
    certificates,
    spooled_pages: spooled,
    warnings: warningsOf(visits, groups, spooled),
  };
  return { report, visits };
}
