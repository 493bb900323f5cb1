// What the store has heard from the edges: their stages, and when each last reported.
import { isDecided, type Percents, stageSchema } from '../../model/split.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import { clockSkewMs } from '../rollups/pacing.ts';
import type { EdgeReport, StageEvidence } from './evidence.ts';

export interface EvidenceRange {
  readonly experiment: string;
  /** Leaves out the stages that began earlier. */
  readonly sinceMs: number | undefined;
  /** Leaves out the stages for which it is false. */
  readonly counts?: (stage: number) => boolean;
}

export type ReportedStage = Pick<StageEvidence, 'stage' | 'fromMs' | 'toMs' | 'percents'>;
type StageRow = Omit<ReportedStage, 'percents'> & { readonly percents: string };

/** A stage counts as running if an edge reported it this lately, which allows for several lost heartbeats. */
export const runningWithinMs = 30_000;

function parsePercents(json: string): Percents | undefined {
  try {
    return stageSchema.shape.percents.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

/** The stages that edges have reported, with the current one last. */
export async function readStages(
  store: Store,
  { experiment, sinceMs = 0, counts = () => true }: EvidenceRange,
  nowMs: number,
): Promise<ReportedStage[]> {
  const stages = await store.rows<StageRow>(
    `SELECT stage, toUnixTimestamp64Milli(min(first_seen)) AS fromMs, toUnixTimestamp64Milli(max(last_seen)) AS toMs,
       max(percents) AS percents
     FROM edge_stages WHERE experiment = {experiment:String} AND stage != 0 GROUP BY stage ORDER BY fromMs, stage`,
    { experiment },
  );
  // A decided stage's id is the time of the decision. Unlike an edge's clock, that is comparable with `--fresh`'s own.
  const began = ({ stage, fromMs }: StageRow): number => (isDecided({ stage, last_abort: 0 }) ? stage / 1000 : fromMs);
  // Undoing an edit of the config's percents brings the old stage back, so the last to begin need not be the current one.
  const newestMs = Math.max(...stages.map(({ toMs }) => toMs));
  const isSkewed = newestMs > nowMs + clockSkewMs;
  const isRunning = ({ toMs }: StageRow): number => +(!isSkewed && toMs > newestMs - runningWithinMs);
  return stages
    .filter((stage) => began(stage) >= sinceMs && counts(stage.stage))
    .sort((a, b) => isRunning(a) - isRunning(b))
    .map((stage) => ({
      ...stage,
      toMs: isSkewed ? Math.min(stage.toMs, nowMs) : stage.toMs,
      percents: parsePercents(stage.percents),
    }));
}

/** An edge's latest connections. */
export interface Delivery {
  readonly edge: string;
  /** By the store's clock. */
  readonly arrivedMs: number;
  /** How far the edge's clock is ahead of that, at the least. Below zero for a clock that is right. */
  readonly leadMs: number;
}

const deliveriesSql = readSql(import.meta, 'deliveries');

export const readDeliveries = (store: Store, options?: QueryOptions): Promise<Delivery[]> =>
  store.rows<Delivery>(deliveriesSql, {}, options);

/**
 * Corrects the report of an edge that has dated something in the future, and so would count as fresh until that time.
 */
async function withWrongClock(store: Store, seen: EdgeReport, nowMs: number): Promise<EdgeReport> {
  const { edge, lastSeenMs } = seen;
  const delivery = (await readDeliveries(store)).find((own) => own.edge === edge);
  if (delivery && delivery.leadMs > clockSkewMs) {
    return { ...seen, lastSeenMs: Math.min(nowMs, lastSeenMs - delivery.leadMs), clockAheadMs: delivery.leadMs };
  }
  const [heard] = await store.rows<EdgeReport>(
    `SELECT toUnixTimestamp64Milli(max(time)) AS lastSeenMs, toBool(argMax(type, time) = 'edge_stopped') AS stopped
     FROM events WHERE type IN ('heartbeat', 'edge_stopped') AND edge = {edge:String}
       AND time <= fromUnixTimestamp64Milli({latestMs:Int64})`,
    { edge, latestMs: Math.round(nowMs + clockSkewMs) },
  );
  const wasEverRight = heard!.lastSeenMs > 0;
  return wasEverRight ? { ...heard!, edge } : { ...seen, lastSeenMs: nowMs, clockAheadMs: lastSeenMs - nowMs };
}

const edgesSql = readSql(import.meta, 'edges');

export async function readEdges(store: Store, experiment: string, nowMs: number): Promise<EdgeReport[]> {
  const edges = await store.rows<EdgeReport>(edgesSql, { experiment });
  const isAhead = ({ lastSeenMs }: EdgeReport): boolean => lastSeenMs > nowMs + clockSkewMs;
  return Promise.all(edges.map(async (seen) => (isAhead(seen) ? withWrongClock(store, seen, nowMs) : seen)));
}
