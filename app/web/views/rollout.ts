import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { readRolloutStatus } from '../../../experiment/verdict/rollout-status.ts';
import { controlArm } from '../../../model/record.ts';
import { treatmentArms } from '../../../model/split.ts';
import type { Verdict } from '../../../model/verdict.ts';
import {
  type Answer,
  ask,
  askTraffic,
  type TrafficRow,
  withRoughStart,
  planReading,
  type Reading,
} from '../../../queries/dashboard.ts';
import { leftOutOf, readComparedStages } from '../../../queries/compared-stages.ts';
import { segmentsStatement } from '../../../queries/comparison/statement.ts';
import { readQuery } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { attemptStart } from './attempt.ts';
import { browsers, type BrowsersData } from './browsers.ts';
import { type CertificateRow, certificates } from './certificates.ts';
import type { View } from './view.ts';

export interface VerdictData {
  readonly verdict: Verdict;
  readonly confidence: number;
  /** What each arm tries out, in a few words. */
  readonly subjects: Readonly<Record<string, string>>;
  /** By arm. */
  readonly sql: Readonly<Record<string, { readonly client_family: string; readonly network: string }>>;
  /** The probes' comparison, while there is none from visitors. */
  readonly browsers: BrowsersData | null;
}

/** The keys that an arm adds to control's, else those that it drops, else its name. "ECDSA" alone is enough where control has none. */
function subjectOf(arm: string, isOnlyArm: boolean, rows: readonly CertificateRow[]): string {
  const keysOf = (name: string): string[] =>
    rows.flatMap(({ arms, summary }) => (arms.includes(name) && summary?.key_type) || []);
  const added = [...new Set(keysOf(arm))].filter((key) => !keysOf(controlArm).includes(key));
  if (rows.some(({ summary }) => !summary)) return arm;
  const dropped = [...new Set(keysOf(controlArm))].filter((key) => !keysOf(arm).includes(key));
  if (added.length === 0) return dropped.length > 0 ? `${arm} (without ${dropped.join(', ')})` : arm;
  if (!isOnlyArm) return `${arm} (${added.join(', ')})`;
  const isEcdsa = (key: string): boolean => key.startsWith('ECDSA');
  return added.every(isEcdsa) && !keysOf(controlArm).some(isEcdsa) ? 'ECDSA' : added.join(', ');
}

export const verdict: View<VerdictData> = async (context, _filters, signal) => {
  const { admin, config } = context;
  const others = treatmentArms(config.experiment);
  const [result, served, compared] = await Promise.all([
    computeVerdict(admin, config, { signal }),
    certificates(context, {}),
    readComparedStages(admin, scopeOf(config, {}), signal),
  ]);
  const sql = result.comparisons.map(({ arm, tail_handshakes: handshakes }) => {
    const question = {
      measure: handshakes === 'full' ? 'speed' : 'p50',
      handshakes,
      leftOut: leftOutOf(compared),
    } as const;
    const of = (column: 'client_family' | 'network'): string =>
      segmentsStatement(scopeOf(config, { arm }), { ...question, by: [column] });
    return [arm, { client_family: of('client_family'), network: of('network') }] as const;
  });
  return {
    verdict: result,
    confidence: config.verdict.confidence,
    subjects: Object.fromEntries(others.map((arm) => [arm, subjectOf(arm, others.length === 1, served.rows)])),
    sql: Object.fromEntries(sql),
    browsers: result.comparisons.length === 0 ? await browsers(context, {}, signal) : null,
  };
};

export interface StageRow {
  readonly time: string;
  readonly stage: number;
  readonly cause: string;
  readonly percents: Readonly<Record<string, number>>;
  readonly actor: string;
  readonly reasons: readonly string[];
  readonly in_force: boolean;
}

export interface StagesData {
  /** The arm that the rollout moves. */
  readonly arm: string;
  readonly planned: readonly number[];
  readonly history: Answer<StageRow>;
  /** When the present attempt began, if an earlier one was set aside. */
  readonly since: string | null;
  readonly now: string;
}

export const stages: View<StagesData> = async (context, _filters, signal) => {
  const { admin, config } = context;
  const history = await ask<StageRow>(
    admin,
    readQuery('dashboard/history'),
    { experiment: config.experiment.name },
    signal,
  );
  return {
    arm: (await readRolloutStatus(admin, config, { experiment: config.experiment.name, signal })).arm,
    planned: config.rollout.stages.map(({ percent }) => percent),
    history,
    since: (await attemptStart(context, signal))?.toISOString() ?? null,
    now: new Date().toISOString(),
  };
};

export interface FailuresOverTime extends Answer<TrafficRow<'failures'>> {
  readonly from: string;
  readonly to: string;
  readonly step_ms: number;
}

export interface FailuresData {
  readonly lately: FailuresOverTime;
  /** Null while the attempt is no longer than that. */
  readonly attempt: FailuresOverTime | null;
  readonly stages: readonly StageRow[];
}

const minuteMs = 60_000;
const latelyMs = 30 * minuteMs;

/** Every arm's failures: lately, always from the rows themselves, and over the whole attempt. */
export const failures: View<FailuresData> = async (context, _filters, signal) => {
  const { admin, config } = context;
  const scope = { ...scopeOf(config, {}), arm: '', from: await attemptStart(context, signal) };
  const to = new Date(Math.ceil(Date.now() / minuteMs) * minuteMs);
  const from = new Date(Math.max(to.getTime() - latelyMs, scope.from?.getTime() ?? 0));
  const over = async (reading: Reading): Promise<FailuresOverTime> => ({
    ...(await askTraffic(admin, 'failures', reading, signal)),
    from: reading.scope.from.toISOString(),
    to: to.toISOString(),
    step_ms: reading.scope.stepMs,
  });
  const whole = await planReading(admin, scope, new Date(Date.now() - config.store.retention.raw), signal);
  return {
    lately: await over({ origin: 'rows', scope: { ...scope, from, to, stepMs: minuteMs } }),
    attempt: whole && whole.scope.from < from ? await over(withRoughStart(whole)) : null,
    stages: await admin.rows(readQuery('dashboard/history'), { experiment: config.experiment.name }, { signal }),
  };
};
