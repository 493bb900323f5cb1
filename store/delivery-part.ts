import { setTimeout as sleep } from 'node:timers/promises';
import type { Part, PartContext, PartReport, RunningPart } from '../infra/host/part.ts';
import { CheckError, describeFailure } from '../model/errors.ts';
import { StoreAwayError } from './client.ts';
import { deliveryWarnings, describeDelivery, proveDelivery } from './delivery.ts';

/**
 * How long a delivery check's result is reused. `/metrics` and `/healthz` ask for the status too, and a check costs the
 * store as much as a batch of records.
 */
const proofHoldsMs = 60_000;
/** How long `status` waits for a new check before it shows the last result. */
const waitMs = 2000;

const saying = (summary: string): PartReport => ({ summary: [summary], warnings: [] });

function startProofs({ config, env, edgeName, progress }: PartContext): RunningPart {
  const stopping = new AbortController();
  let latest = saying('being checked');
  let holdsUntil = 0;
  let proving: Promise<void> | undefined;

  async function prove(): Promise<void> {
    try {
      const delivery = await proveDelivery(config, env, edgeName, stopping.signal);
      latest = { summary: [describeDelivery(delivery)], warnings: deliveryWarnings(delivery) };
      holdsUntil = performance.now() + proofHoldsMs;
    } catch (error) {
      if (stopping.signal.aborted) return;
      // Records wait on disk for a store that is away, and other parts report that.
      const isAway = error instanceof StoreAwayError || !(error instanceof CheckError);
      if (isAway) return void (latest = saying(`not checked, since ${describeFailure(error)}`));
      const problem = `records do not get through: ${describeFailure(error)}`;
      if (!latest.problems) progress(`Problem: ${problem}`);
      latest = { warnings: [], problems: [problem] };
    }
  }
  const renew = (): Promise<void> => (proving ??= prove().finally(() => (proving = undefined)));

  void renew();
  return {
    async report() {
      if (performance.now() >= holdsUntil) await Promise.race([renew(), sleep(waitMs, undefined, { ref: false })]);
      return latest;
    },
    async stop() {
      stopping.abort();
      await proving;
    },
  };
}

/** Checks at start, and for `status`, that a record goes in and can be read. A machine with both roles checks once. */
export const deliveryPart = (role: 'store' | 'collector'): Part => ({
  name: 'delivery',
  role,
  after: 'store',
  start: async (context) => (role === 'store' || !context.roles.includes('store') ? startProofs(context) : undefined),
});
