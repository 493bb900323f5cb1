import type { Config } from '../../model/config/index.ts';
import { defaultArm } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import { whoBreaks } from './breakage.ts';
import { backlogs, type SpanView, viewSpans } from '../../queries/rollups/view.ts';
import { describePods, readPods } from '../../queries/comparison/pods.ts';
import { type Hold, judgeArms } from './assess.ts';
import { completeBreakage, withRescues } from './naming.ts';
import type { Evidence } from '../../queries/comparison/evidence.ts';
import { readEvidence } from '../../queries/comparison/read.ts';
import { readServings } from '../stages/servings.ts';
import { checkOwnCertificates } from './own-certificate.ts';
import { readPopulation } from './population.ts';
import { withRecentBreakages } from './recent/breakages.ts';
import { checkRecent, emptyCheck } from './recent/check.ts';
import { type BlockCache, recordsPerCheck } from './recent/sample.ts';
import { readRolloutStatus } from './rollout-status.ts';
import { verdictOf } from './report.ts';
import { askLocalEdge } from './restart.ts';
import { StatementError, StoreAwayError } from '../../store/client.ts';

export interface VerdictOptions {
  /** Leaves out the stages that began earlier. Left out, the start of the rollout's current attempt; null for all. */
  readonly since?: Date | null;
  readonly experiment?: string;
  /** The arm whose rollout the state is about. Setting it to 0 then stops that rollout, whatever other arms have. */
  readonly arm?: string;
  /** False for a quicker verdict, which on a busy store leaves the newest rows to the change detector alone. */
  readonly refresh?: boolean;
  /** With this, the rows that the rollups lack are taken in however many they are, and it is told their number. */
  readonly onBacklog?: (records: number) => void;
  /** For a caller that asks again and again: the change detector's samples of the past are then read once. */
  readonly cache?: BlockCache;
  readonly signal?: AbortSignal;
}

/** The longest list of who breaks. Each entry costs a query. */
const mostBreakages = 50;

/**
 * Reads the verdict. `store` needs access to the private tables. The signal ends the wait, whichever statement hangs.
 */
export async function computeVerdict(store: Store, config: Config, options: VerdictOptions = {}): Promise<Verdict> {
  const { signal } = options;
  signal?.throwIfAborted();
  const given = Promise.withResolvers<never>();
  const giveUp = (): void => {
    const reason = signal!.reason as Error;
    given.reject(reason.name === 'TimeoutError' ? new StoreAwayError('the store took too long for a verdict') : reason);
  };
  signal?.addEventListener('abort', giveUp);
  return Promise.race([judge(store, config, options), given.promise]).finally(() =>
    signal?.removeEventListener('abort', giveUp),
  );
}

/** The rollups, and the newest rows that they lack. Only the store role writes rollups; a verdict just reads. */
async function viewOf(store: Store, config: Config, experiment: string, options: VerdictOptions): Promise<SpanView> {
  const { refresh = true, onBacklog } = options;
  const mostRecords = onBacklog ? Infinity : refresh ? backlogs.small : backlogs.slight;
  const view = await viewSpans(store, { experiment, rawRetentionMs: config.store.retention.raw, mostRecords });
  if (view.live.length > 0) onBacklog?.(view.live.reduce((sum, { records }) => sum + records, 0));
  return view;
}

/** A read's result, or a second try if the store refused it: reads that run side by side share the store's memory. */
async function orAlone<T>(first: PromiseSettledResult<T>, read: () => Promise<T>): Promise<T> {
  if (first.status === 'fulfilled') return first.value;
  if (first.reason instanceof StatementError) return read();
  throw first.reason;
}

async function judge(store: Store, config: Config, options: VerdictOptions): Promise<Verdict> {
  const { experiment = config.experiment.name, signal } = options;
  const [status, servings, isBehindEdge] = await Promise.all([
    readRolloutStatus(store, config, { ...options, experiment }),
    readServings(store, experiment, { signal }),
    askLocalEdge(config, experiment),
  ]);
  const sinceMs = options.since === undefined ? status.attemptStartMs : options.since?.getTime();
  const holds = servings.waiting.map((how): Hold => ({ kind: 'unsettled', how }));
  const pods =
    config.edge.gateway && experiment === config.experiment.name ? await readPods(store, config, { signal }) : [];
  holds.push(...describePods(pods, ({ problem }) => problem).map((how): Hold => ({ kind: 'unsettled', how })));
  if (isBehindEdge(servings)) holds.push({ kind: 'restarting' });
  /** Turns a statement that the store refuses, as for lack of memory, into a hold. That stops no rollback. */
  const orElse =
    <T>(what: string, fallback: T) =>
    (error: unknown): T => {
      if (!(error instanceof StatementError)) throw error;
      holds.push({ kind: 'unread', what, cause: error.type || error.message });
      return fallback;
    };
  const view = await viewOf(store, config, experiment, options);
  const scope = { experiment, sinceMs, servings, most: recordsPerCheck.verdict, cache: options.cache };
  const gather = (): Promise<Evidence> =>
    readEvidence(store, { experiment, sinceMs, counts: servings.counts }, view, { signal });
  const watch = (): ReturnType<typeof checkRecent> => checkRecent(store, config, scope, { signal });
  const [gathered, watched] = await Promise.allSettled([gather(), watch()]);
  const evidence = await orAlone(gathered, gather);
  if (evidence.segmentsFailure) holds.push({ kind: 'unread', what: 'segments', cause: evidence.segmentsFailure });
  const check = await orAlone(watched, watch).catch(orElse('newest connections', emptyCheck(evidence.nowMs)));
  const isDefault = ({ comparison }: { comparison: { arm: string } }): number =>
    +(comparison.arm === defaultArm(config));
  const arms = judgeArms(evidence, config.verdict).sort((a, b) => isDefault(b) - isDefault(a));

  const counted = [];
  for (const breakage of whoBreaks(arms).slice(0, mostBreakages)) {
    counted.push(
      await completeBreakage(store, evidence, view, breakage, { signal }).catch(orElse('broken clients', breakage)),
    );
  }
  const attempt = { experiment, stages: evidence.stages.map(({ stage }) => stage), fromMs: 0 };
  const breakages = await withRescues(store, attempt, counted, { signal }).catch(orElse('broken clients', counted));
  const active = arms.filter(({ comparison }) => comparison.active).map(({ comparison }) => comparison.arm);
  const [everyone, faults, population] = await Promise.all([
    withRecentBreakages(store, experiment, breakages, check, { signal }).catch(orElse('broken clients', breakages)),
    checkOwnCertificates(store, evidence, active, servings, check.fromMs, { signal }).catch(
      orElse('certificates served', []),
    ),
    readPopulation(store, evidence, { signal }).catch(orElse('returning clients', undefined)),
  ]);
  const observed = { settings: config.verdict, evidence, arms, status, population, holds, faults };
  return verdictOf({ ...observed, breakages: everyone, recent: check.recent }, servings.notes);
}
