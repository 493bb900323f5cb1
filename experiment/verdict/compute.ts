import type { Config } from '../../model/config/index.ts';
import { defaultArm } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import { whoBreaks } from './breakage.ts';
import { refreshSpans } from '../../queries/rollups/build.ts';
import { decide, judgeArms } from './decide.ts';
import { completeBreakage } from './naming.ts';
import { readEvidence } from '../../queries/comparison/read.ts';
import { readServings } from '../stages/servings.ts';
import { checkOwnCertificates } from './own-certificate.ts';
import { withPace } from './pace.ts';
import { withRecentBreakages } from './recent/breakages.ts';
import { lookAtPresent } from './recent/look.ts';
import { readStanding } from './standing.ts';
import { StoreAwayError } from '../../store/client.ts';
import { refreshOptions } from '../../queries/rollups/options.ts';

export interface VerdictOptions {
  /** Leaves out the stages that began earlier. Left out, the start of the rollout's current attempt; null for all. */
  readonly since?: Date | null;
  readonly experiment?: string;
  /** The arm whose rollout the state is about. Setting it to 0 then stops that rollout, whatever other arms have. */
  readonly arm?: string;
  /** Unless false, a small backlog of rows is rolled up first, so that the verdict includes the last second. */
  readonly refresh?: boolean;
  readonly signal?: AbortSignal;
}

/** The most new records that a verdict summarises itself. A larger backlog is left to the store's job. */
const smallBacklog = 300_000;
/** How many of the newest records the change detector reads. */
const recentRecords = 120_000;
/** The longest list of who breaks. Each entry costs a query. */
const mostBreakages = 50;

/** `store` needs access to the private tables. The signal ends the wait, whichever statement hangs. */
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

async function judge(store: Store, config: Config, options: VerdictOptions): Promise<Verdict> {
  const { experiment = config.experiment.name, refresh = true, signal } = options;
  const [standing, servings] = await Promise.all([
    readStanding(store, config, { ...options, experiment }),
    readServings(store, experiment, { signal }),
  ]);
  const sinceMs = options.since === undefined ? standing.attemptStartMs : options.since?.getTime();
  const rollupLagMs = await refreshSpans(store, {
    ...refreshOptions(store, config, false, signal),
    experiment,
    mostRecords: refresh ? smallBacklog : 0,
  });
  const scope = { experiment, sinceMs, counts: servings.counts };
  const evidence = await readEvidence(store, scope, { nowMs: Date.now(), rollupLagMs }, { signal });
  const isDefault = ({ comparison }: { comparison: { arm: string } }): number =>
    +(comparison.arm === defaultArm(config));
  const arms = judgeArms(evidence, config.verdict).sort((a, b) => isDefault(b) - isDefault(a));
  const present = await lookAtPresent(
    store,
    config,
    { experiment, sinceMs, servings, most: recentRecords },
    { signal },
  );
  const breakages = [];
  for (const breakage of whoBreaks(arms).slice(0, mostBreakages)) {
    breakages.push(await completeBreakage(store, evidence, breakage));
  }
  const active = arms.filter(({ comparison }) => comparison.active).map(({ comparison }) => comparison.arm);
  const [everyone, faults] = await Promise.all([
    withRecentBreakages(store, experiment, breakages, present, { signal }),
    checkOwnCertificates(store, evidence, active, servings, present.fromMs, { signal }),
  ]);
  const situation = { standing, recent: present.recent, faults, holds: servings.waiting, notes: servings.notes };
  const verdict = decide(evidence, arms, everyone, config.verdict, situation);
  return withPace(verdict, { evidence, arms, standing, settings: config.verdict });
}
