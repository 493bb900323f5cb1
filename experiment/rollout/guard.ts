// `rollout.guard`: `up` itself takes the split to 0 on harm, whoever set it. With the key off it still checks,
// and `status` fails while visitors are being harmed.
import type { Part, PartContext, PartReport } from '../../infra/host/part.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { whenAborted } from '../../infra/host/until.ts';
import { messageOf } from '../../model/errors.ts';
import type { Store } from '../../model/store.ts';
import { printable } from '../../model/text.ts';
import { readStages } from '../../queries/comparison/edges.ts';
import { connectStore } from '../../store/connect.ts';
import { currentSplit, decidedStage } from '../stages/split-file.ts';
import { allControl, decideStage } from '../stages/stages.ts';
import { followStages, syncStages } from '../stages/sync.ts';
import { computeVerdict } from '../verdict/compute.ts';
import type { BlockCache } from '../verdict/recent/sample.ts';
import { isAllControl } from '../verdict/rollout-status.ts';
import { type Alarm, noAlarm, watchForHarm } from '../verdict/watch.ts';
import { findingSentence } from '../verdict/words.ts';
import { passingHoldMs } from './hold.ts';
import { liveClaims } from './lease.ts';
import { obstacleToControl } from './obstacle.ts';
import { deliverEvents, eventLines, eventOf, eventNow, queueEvent, type RolloutEvent, webhookUrl } from './webhook.ts';

/** How often the whole verdict is read. It finds slow harm, and a quick check of the newest connections sudden harm. */
const verdictEveryMs = 60_000;
const postEveryMs = 5000;
const deadlineMs = { quick: 60_000, verdict: 300_000 };
/** The time of several heartbeats. An edge reports the stage that it serves at least this often. */
const reportedWithinMs = 30_000;

type Check = (signal: AbortSignal) => Promise<Alarm>;

type GuardContext = Pick<PartContext, 'config' | 'env' | 'progress'>;

export class Guard {
  readonly #context: GuardContext;
  readonly #store: Store;
  readonly #checks: Record<'quick' | 'verdict', Check>;
  /** What each kind of check last found and did not roll back. */
  readonly #alarms = new Map<string, Alarm>();
  /** Since when there have been failures that are not pinned on an arm, and whether that has been posted. */
  #doubted: { readonly sinceMs: number; isPosted: boolean } | undefined;
  /** Why a rollback would make things worse. */
  #obstacle: string | undefined;

  /** `store` needs the admin's login. */
  constructor(context: GuardContext, store: Store) {
    const { config } = context;
    const watch = watchForHarm(store, config);
    const cache: BlockCache = new Map();
    let judgedAt = -Infinity;
    this.#context = context;
    this.#store = store;
    this.#checks = {
      // A verdict includes the quick check. If both run once a minute, the quick one is needed only where no verdict was
      // read: a controller reads them, or the last one failed.
      quick: async (signal) =>
        config.rollout.guard_interval >= verdictEveryMs && performance.now() < judgedAt + verdictEveryMs
          ? noAlarm
          : watch.check(signal),
      async verdict(signal) {
        // A controller reads the verdict already, and rolls back by it.
        if ((await liveClaims(store, config.experiment.name)).length > 0) return noAlarm;
        // This role builds the rollups every minute, and summarising the same rows here would double that work.
        const { rollout, reasons, recent } = await computeVerdict(store, config, { signal, refresh: false, cache });
        // A verdict goes on without the newest connections if the store refuses to read that many.
        if (recent.clients > 0) judgedAt = performance.now();
        const doubts = recent.findings.filter(({ kind }) => kind !== 'harm').map(findingSentence);
        return { harm: rollout.move === 'rollback' ? reasons : [], doubts };
      },
    };
  }

  get harm(): readonly string[] {
    return [...this.#alarms.values()].find(({ harm }) => harm.length > 0)?.harm ?? [];
  }

  get doubts(): readonly string[] {
    return [...this.#alarms.values()].find(({ doubts }) => doubts.length > 0)?.doubts ?? [];
  }

  get obstacle(): string | undefined {
    return this.harm.length > 0 ? this.#obstacle : undefined;
  }

  async round(kind: 'quick' | 'verdict', signal: AbortSignal): Promise<void> {
    const { config } = this.#context;
    await followStages(config, this.#store, 'stages');
    const { stage } = currentSplit(config);
    if (!(await this.#isTreating())) return this.#alarms.clear();
    const alarm = await this.#checks[kind](signal);
    this.#alarms.set(kind, alarm);
    if (!config.rollout.guard) return;
    const reasons = alarm.harm;
    if (reasons.length === 0) return this.#postDoubts();

    const why = await obstacleToControl(this.#store, config.experiment.name);
    const obstacle = why && `The guard does not roll back, since ${why}`;
    if (obstacle && !this.#obstacle) this.#announce(eventNow(config, 'hold', 'rollback', [obstacle, ...reasons]));
    this.#obstacle = obstacle;
    if (obstacle) return;
    // The check took time, in which someone may have rolled back, or begun a new attempt.
    await syncStages(config, this.#store).catch(() => {});
    if (currentSplit(config).stage !== stage || signal.aborted) return;
    const decision = { cause: 'rollback', percents: allControl(config), verdict: 'rollback', reasons } as const;
    this.#announce(eventOf(decideStage(config, decision)));
    this.#alarms.clear();
    // If this fails, the next round publishes it.
    await syncStages(config, this.#store);
  }

  /** Posts failures that last but are not pinned on an arm, since they need a person. A controller posts its own. */
  async #postDoubts(): Promise<void> {
    const [{ config }, { doubts }] = [this.#context, this];
    this.#doubted = doubts.length > 0 ? (this.#doubted ?? { sinceMs: performance.now(), isPosted: false }) : undefined;
    if (!this.#doubted || this.#doubted.isPosted || performance.now() < this.#doubted.sinceMs + passingHoldMs) return;
    this.#doubted.isPosted = true;
    if ((await liveClaims(this.#store, config.experiment.name)).length === 0)
      this.#announce(eventNow(config, 'hold', 'wait', doubts.slice(0, 4)));
  }

  /**
   * Whether any client is out of control. A new split counts once an edge has reported it: until then the evidence is
   * about what was served before, perhaps a chain that has been replaced since.
   */
  async #isTreating(): Promise<boolean> {
    const { config } = this.#context;
    const [decided, nowMs] = [decidedStage(config), Date.now()];
    if (decided && isAllControl(decided.percents)) return false;
    if (decided && Math.abs(nowMs - Date.parse(decided.time)) > reportedWithinMs) return true;
    const stages = await readStages(this.#store, { experiment: config.experiment.name, sinceMs: undefined }, nowMs);
    if (decided) return stages.some(({ stage }) => stage === decided.stage);
    const newestMs = Math.max(...stages.map(({ toMs }) => toMs));
    return stages.some(({ percents, toMs }) => !isAllControl(percents) && toMs > newestMs - reportedWithinMs);
  }

  #announce(event: RolloutEvent): void {
    const { config, progress } = this.#context;
    progress(`The guard: ${eventLines(event).join('\n')}`);
    try {
      queueEvent(config, event);
    } catch (error) {
      progress(`The webhook will not be told: ${messageOf(error)}`);
    }
  }
}

function reportOf(
  { config }: GuardContext,
  { harm, doubts, obstacle }: Guard,
  troubles: readonly string[],
): PartReport {
  const enabled = config.rollout.guard;
  const advice = enabled
    ? (obstacle ?? 'The guard is about to roll back.')
    : 'Nothing rolls back, since rollout.guard is off. To do it now, run: firstflight rollout abort';
  return {
    details: { guard: { enabled, harm } },
    summary: [enabled ? 'rolls back on harm' : 'off: harm shows here, and is not rolled back (see rollout.guard)'],
    problems: harm.length > 0 ? [printable(`Visitors are being harmed. ${harm[0]} ${advice}`)] : [],
    // The store's own part reports a store that is away.
    warnings: [...(harm.length > 0 ? [] : doubts.slice(0, 1).map(printable)), ...(enabled ? troubles : [])],
  };
}

export const guardPart: Part = {
  name: 'guard',
  role: 'store',
  async start(context) {
    const { config, env } = context;
    const store = connectStore(config, env, 'admin');
    const guard = new Guard(context, store);
    const every = (ms: number, kind: 'quick' | 'verdict') =>
      repeat(ms, (stopping) => {
        const signal = AbortSignal.any([stopping, AbortSignal.timeout(deadlineMs[kind])]);
        return Promise.race([guard.round(kind, signal), whenAborted(signal).then(() => signal.throwIfAborted())]);
      });
    const loops = [every(config.rollout.guard_interval, 'quick'), every(verdictEveryMs, 'verdict')];
    // Posting has its own loop, so that a slow webhook delays no check. A missing address shows now, not later.
    let webhookProblem: string | undefined;
    const posting = repeat(Math.min(postEveryMs, config.rollout.guard_interval / 2), async () => {
      if (config.rollout.guard && webhookUrl(config, env)) webhookProblem = await deliverEvents(config, env);
    });
    return {
      report() {
        const blind = loops.map((loop) => loop.failure()).find(Boolean);
        const troubles = [blind && `The guard cannot check for harm: ${blind}`, posting.failure() ?? webhookProblem];
        return reportOf(
          context,
          guard,
          troubles.filter((trouble) => trouble !== undefined),
        );
      },
      async stop() {
        await Promise.all([...loops, posting].map((loop) => loop.stop()));
        await store.close();
      },
    };
  },
};
