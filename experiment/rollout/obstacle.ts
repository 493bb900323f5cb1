import { controlArm } from '../../model/record.ts';
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { storeDeadlineMs } from '../stages/sync.ts';

const withheldSql = readSql(import.meta, 'withheld');

/**
 * Why going back to control would fail every visitor: after a rollout, its certificate may have been left to expire.
 * A store that cannot tell is no obstacle.
 */
export async function obstacleToControl(store: Store, experiment: string): Promise<string | undefined> {
  const signal = AbortSignal.timeout(storeDeadlineMs);
  const asked = store.rows<{ edge: string; why: string }>(withheldSql, { experiment, arm: controlArm }, { signal });
  const [found] = await asked.catch(() => []);
  return found && `control's certificate on ${found.edge} is bad: ${found.why}`;
}
