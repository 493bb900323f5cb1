import type { Config } from '../../model/config/index.ts';
import type { Split } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import { computeVerdict } from '../verdict/compute.ts';
import type { Standing } from './policy.ts';

/** A store that hangs must end in a hold that someone hears of. */
const deadlineMs = 300_000;

export function standingOf({ decision, reasons, freshness, stages }: Verdict, split: Split, arm: string): Standing {
  const clients = stages.find(({ stage }) => stage === split.stage)?.clients[arm] ?? 0;
  return { decision, reasons, isFresh: freshness.fresh, clients };
}

export async function readStanding(
  config: Config,
  store: Store,
  { split, arm, signal }: { split: Split; arm: string; signal: AbortSignal },
): Promise<Standing> {
  const bounded = AbortSignal.any([signal, AbortSignal.timeout(deadlineMs)]);
  return standingOf(await computeVerdict(store, config, { signal: bounded }), split, arm);
}
