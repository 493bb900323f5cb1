import { setTimeout as sleep } from 'node:timers/promises';
import { readStatus } from '../../../infra/host/status.ts';
import type { Config } from '../../../model/config/index.ts';
import type { StackStatus } from '../../../model/status.ts';

/** The time limit: a little longer than `up` itself waits for a frozen part. */
const deadlineMs = 9000;

/** What the `up` on this machine says: undefined if none runs, and `silent` if it does not answer in time. */
export function localStatus(config: Config): Promise<StackStatus | 'silent' | undefined> {
  const silent = sleep(deadlineMs, 'silent' as const, { ref: false });
  return Promise.race([readStatus(config).catch(() => 'silent' as const), silent]);
}
