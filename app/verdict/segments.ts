import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { readSegmentChanges, type SegmentChanges, type SegmentQuery } from '../../queries/verdict/segments.ts';

export type { SegmentChanges, SegmentColumn, SegmentQuery } from '../../queries/verdict/segments.ts';

/** Each arm's change in handshake time against control, by segment. `store` needs access to the private tables. */
export function compareSegments(store: Store, config: Config, query: SegmentQuery): Promise<SegmentChanges[]> {
  return readSegmentChanges(store, query.experiment ?? config.experiment.name, query, config.verdict);
}
