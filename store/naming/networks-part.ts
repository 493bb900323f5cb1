// Follows the files in `networks`, which GeoLite2's updater replaces twice a week. A child process reads them.
import { join } from 'node:path';
import { serialize } from 'node:v8';
import type { Part } from '../../infra/host/part.ts';
import { nodeCommand, run } from '../../infra/process/child.ts';
import type { Config } from '../../model/config/index.ts';
import type { NetworkKind } from '../../model/config/networks.ts';
import { CheckError, InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';
import { connectStore } from '../connect.ts';
import { startJob } from '../job.ts';
import { loadedIn } from './loaded-networks.ts';
import { stampOf } from './network-paths.ts';
import type { NetworksRequest } from './networks-main.ts';

const networkKinds: readonly NetworkKind[] = ['labels', 'asn', 'country'];
const longestLoadMs = 3_600_000;

/**
 * Loads the files in a child process. Returns the error if the files are at fault, since a retry is of no use, and
 * throws any other.
 */
async function loadInChild(
  request: NetworksRequest,
  env: Environment,
  signal?: AbortSignal,
): Promise<InputError | undefined> {
  const { command, args } = nodeCommand(join(import.meta.dirname, 'networks-main.ts'));
  const options = { env, signal, input: serialize(request), mayFail: true, timeoutMs: longestLoadMs };
  const { code, stdout, stderr } = await run(command, args, options);
  if (code === 0) return undefined;
  if (stdout === '') {
    const cause = /^.*(?:Error|ERROR): .*/m.exec(stderr)?.[0] ?? 'it was killed, perhaps for lack of memory';
    return new InputError(
      `the process that loads networks.${request.kind} ended: ${cause}`,
      'Use a smaller file, or give the machine more memory and restart up.',
    );
  }
  const { message, hint } = JSON.parse(stdout) as { message: string; hint?: string };
  if (code === 2) return new InputError(message, hint);
  throw new CheckError(message, hint);
}

/** What is known of one kind's files. A stamp is their size and time, from `stampOf`. */
interface Seen {
  /** The stamp at the last poll. */
  stamp: string;
  /** The stamp that was last loaded, or refused with `error`. */
  judged?: string;
  error?: InputError;
}

/** Gives a function that loads each file in `networks` if it has changed, and has not changed since the call before. */
export function followNetworks(
  config: Config,
  env: Environment,
): (store: Store, signal?: AbortSignal) => Promise<void> {
  const files = networkKinds.map((kind) => ({ kind, seen: { stamp: stampOf(config, kind) } as Seen }));
  let loadedOnce = false;
  return async (store, signal) => {
    for (const { kind, seen } of files) {
      const stamp = stampOf(config, kind);
      // A file that is still being written would load as a shorter one.
      if (stamp === seen.stamp && stamp !== seen.judged) {
        const isUnused = config.networks[kind].length === 0 && (await loadedIn(store, kind)).version === '';
        seen.error = isUnused ? undefined : await loadInChild({ config, kind }, env, signal);
        seen.judged = stamp;
      }
      seen.stamp = stamp;
    }
    const errors = files.flatMap(({ seen }) => seen.error ?? []);
    if (errors.length === 0) return void (loadedOnce = true);
    if (!loadedOnce) throw errors[0];
    throw new InputError(
      `${errors.map(({ message }) => message).join('; ')}. The networks loaded before are still used.`,
    );
  };
}

export const networksPart: Part = {
  name: 'networks',
  role: 'store',
  async start(context, stopping) {
    const follow = followNetworks(context.config, context.env);
    // Rows are labelled as they arrive, so the first load comes before the collector starts, if the store is there.
    const store = connectStore(context.config, context.env, 'admin');
    const isThere = await store.rows('SELECT 1', {}, { signal: AbortSignal.timeout(3000) }).catch(() => false);
    try {
      if (isThere) await follow(store, stopping);
    } finally {
      await store.close();
    }
    const job = startJob(context, {
      name: 'networks',
      restMs: () => context.config.collector.batch_interval,
      round: async (admin, signal, isLast) => isLast || follow(admin, signal),
    });
    return { report: () => ({ warnings: job.warnings() }), stop: () => job.stop(context.lastRoundDeadline()) };
  },
};
