// The guard's quick check: the verdict's change detector on fewer rows, cheap enough to run every few seconds.
import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { type Delivery, readDeliveries } from '../../queries/comparison/edges.ts';
import { readServings } from '../stages/servings.ts';
import { assess, type Findings, type Observations } from './assess.ts';
import { next } from './next.ts';
import { withRecentBreakages } from './recent/breakages.ts';
import { checkRecent } from './recent/check.ts';
import { type BlockCache, recordsPerCheck } from './recent/sample.ts';
import { harmSentences } from './report.ts';
import { isAllControl, readRolloutStatus } from './rollout-status.ts';
import { findingSentence } from './words.ts';

/** How long after a delivery is counted its rows can surely be read. */
const readableAfterMs = 2000;

const noAverages = {
  experiment: '',
  nowMs: 0,
  sinceMs: undefined,
  stages: [],
  timings: [],
  outcomes: [],
  clients: {},
  edges: [],
  rollupLagMs: 0,
};

/** The findings of a quick check, which reads no averages. */
export const assessRecent = (observed: Pick<Observations, 'settings' | 'status' | 'recent'>): Findings =>
  assess({ ...observed, evidence: noAverages, arms: [] });

export interface Alarm {
  /** Why to roll back now; empty if there is no such harm. */
  readonly harm: readonly string[];
  /** Failures that are not pinned on an arm. */
  readonly doubts: readonly string[];
}

export const noAlarm: Alarm = { harm: [], doubts: [] };

export interface HarmWatch {
  check(signal?: AbortSignal): Promise<Alarm>;
}

/** `store` needs access to the private tables. A check costs one small query unless connections have arrived. */
export function watchForHarm(store: Store, config: Config): HarmWatch {
  const experiment = config.experiment.name;
  const cache: BlockCache = new Map();
  /** The newest delivery at the last check that found no harm, and when a check first saw that delivery. */
  let cleared = { arrivedMs: -1, seenAt: 0, isSettled: false, alarm: noAlarm };

  async function harmIn(deliveries: readonly Delivery[], signal?: AbortSignal): Promise<Alarm> {
    const [status, servings] = await Promise.all([
      readRolloutStatus(store, config, { experiment, signal }),
      readServings(store, experiment, { signal }),
    ]);
    if (isAllControl(status.inForce?.percents)) return noAlarm;
    const options = {
      experiment,
      sinceMs: status.attemptStartMs,
      servings,
      most: recordsPerCheck.guard,
      deliveries,
      cache,
    };
    const check = await checkRecent(store, config, options, { signal });
    const findings = assessRecent({ settings: config.verdict, status, recent: check.recent });
    const doubts = findings.holds.flatMap((hold) => (hold.kind === 'recent' ? findingSentence(hold.finding) : []));
    if (next(findings, config.rollout).kind !== 'rollback') return { harm: [], doubts };
    // If the clients cannot be named, the rollback goes ahead without their names.
    const breakages = await withRecentBreakages(store, experiment, [], check, { signal }).catch(() => []);
    return { harm: harmSentences({ ...findings, breakages }), doubts };
  }

  return {
    async check(signal) {
      const deliveries = await readDeliveries(store, { signal });
      const [arrivedMs, now] = [Math.max(0, ...deliveries.map((one) => one.arrivedMs)), performance.now()];
      const isSame = arrivedMs === cleared.arrivedMs;
      if (isSame && (cleared.isSettled || now < cleared.seenAt + readableAfterMs)) return cleared.alarm;
      const alarm = await harmIn(deliveries, signal);
      if (alarm.harm.length === 0) cleared = { arrivedMs, seenAt: now, isSettled: isSame, alarm };
      return alarm;
    },
  };
}
