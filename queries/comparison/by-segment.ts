import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { backlogs, type SpanView, viewSpans } from '../rollups/view.ts';
import { checkStages } from './checks.ts';
import { type EvidenceRange, runningWithinMs, type StageSighting } from './edges.ts';
import { readEvidence } from './read.ts';
import { readSegmentChanges, type SegmentChanges, type SegmentQuery } from './segments.ts';

export type { SegmentChanges, GroupingColumn, SegmentQuery } from './segments.ts';

export const spansToCompare = (store: Store, config: Config, experiment: string): Promise<SpanView> =>
  viewSpans(store, { experiment, rawRetentionMs: config.store.retention.raw, mostRecords: backlogs.slight });

/** Each arm's change in handshake time against control, by segment. `store` needs access to the private tables. */
export async function compareSegments(
  store: Store,
  config: Config,
  query: SegmentQuery,
  view?: SpanView,
): Promise<SegmentChanges[]> {
  const { experiment = config.experiment.name } = query;
  return readSegmentChanges(
    store,
    experiment,
    view ?? (await spansToCompare(store, config, experiment)),
    query,
    config.verdict,
  );
}

/** How long an edge may take to leave the stage before a fresh attempt. */
const leavingMs = 10_000;

/** Whether a stage in the range would make a verdict `invalid`. */
export async function hasUnevenSplit(
  store: Store,
  view: SpanView,
  { experiment, from, to }: { experiment: string; from?: Date | undefined; to?: Date | undefined },
  signal?: AbortSignal,
): Promise<boolean> {
  const [first, last] = [from?.getTime() ?? 0, to?.getTime() ?? Infinity];
  const counts: EvidenceRange['counts'] = (_, { fromMs, toMs }) => toMs + runningWithinMs > first && fromMs < last;
  const evidence = await readEvidence(store, { experiment, sinceMs: undefined, counts }, view, {
    signal,
    splitOnly: true,
  });
  const wasBeingLeft = ({ fromMs, toMs }: StageSighting): boolean =>
    fromMs < first && toMs <= first + leavingMs && evidence.stages.some((next) => next.toMs > toMs);
  const stages = evidence.stages.filter((stage) => !wasBeingLeft(stage));
  return checkStages({ ...evidence, stages }).some(({ split }) => split === 'mismatch');
}
