import { createHash, randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import { tryLock } from '../../infra/process/lock.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import type { Store } from '../../model/store.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { Lease, type LeaseClaim } from './lease.ts';
import type { RolloutHome } from '../stages/split-file.ts';
import { actor } from '../stages/stages.ts';

export interface Leadership {
  /** Renews the lease. Gives whoever has taken it over, if anyone has. */
  confirm(): Promise<LeaseClaim | undefined>;
  resign(): Promise<void>;
}

export interface LeadershipOptions {
  /** Waits for a live controller to end, instead of failing. */
  readonly standby?: boolean | undefined;
  readonly leaseMs?: number | undefined;
  readonly signal: AbortSignal;
  say(message: string): void;
}

/**
 * This controller's id in the lease. A data folder may be copied, and containers may share a host name, so the id has
 * both.
 */
function controllerId(folder: string): string {
  const file = join(folder, 'controller-id');
  if (!readIfPresent(file)) writeAtomically(file, randomUUID());
  return createHash('sha256')
    .update(JSON.stringify([readIfPresent(file), hostname(), folder]))
    .digest('hex');
}

function refusal(where: string): CheckError {
  return new CheckError(
    `another rollout controller is already running ${where}`,
    'Only one acts at a time. Stop it, or pass --standby to take over when it ends.',
  );
}

export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => {});
}

/** Becomes the experiment's only controller: by a file lock here, by a lease elsewhere. Undefined if interrupted. */
export async function lead(
  config: RolloutHome,
  store: Store,
  options: LeadershipOptions,
): Promise<Leadership | undefined> {
  const { standby, signal, leaseMs = 30_000 } = options;
  const folder = layoutOf(config.data_dir).rollout;
  let lock;
  while (!(lock = await tryLock(join(folder, 'controller.lock'), 1000))) {
    if (!standby) throw refusal('on this machine');
    options.say('Standing by: another controller is running on this machine.');
    if (signal.aborted) return undefined;
  }
  const { release } = lock;
  try {
    const lease = new Lease(store, {
      experiment: config.experiment.name,
      id: controllerId(folder),
      actor: actor(),
      lifetimeMs: leaseMs,
    });
    if (!(await acquire(lease, leaseMs, options))) return void release();
    // One claim at a time: a late renewal must not follow the release.
    let queue: Promise<unknown> = Promise.resolve();
    const confirm = (): Promise<LeaseClaim | undefined> => {
      const claim = queue.then(() => lease.claim());
      queue = claim.catch(() => {});
      return claim;
    };
    const renewals = repeat(leaseMs / 6, async () => void (await confirm()));
    return {
      confirm,
      async resign() {
        await renewals.stop();
        // With the store away, the lease lapses by itself.
        await lease.release().catch(() => {});
        release();
      },
    };
  } catch (error) {
    release();
    throw error;
  }
}

/**
 * Takes the lease. A claim that a crash has left is waited out, and one that is being renewed is a live controller's.
 */
async function acquire(lease: Lease, leaseMs: number, { standby, signal, say }: LeadershipOptions): Promise<boolean> {
  let seen: LeaseClaim | undefined;
  while (!signal.aborted) {
    const rival = await lease.claim().catch((error: unknown) => {
      say(`Holding: the store does not answer (${messageOf(error)}).`);
      return null;
    });
    if (rival === undefined) return true;
    if (rival) {
      if (!standby && seen?.id === rival.id && seen.renewed !== rival.renewed) throw refusal(`as ${rival.actor}`);
      say(`Standing by: the controller ${rival.actor} holds the lease.`);
      seen = rival;
    }
    // The pause is random, so that two controllers that each stepped back for the other do not collide again.
    await pause((leaseMs / 30) * (0.5 + Math.random()), signal);
  }
  return false;
}
