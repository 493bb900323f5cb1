// Gathers a verdict's evidence from the rollups. No raw row is read.
import { isDecided, type Percents, stageSchema } from '../../model/split.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import { readOutcomes, readTimings } from './cells.ts';
import { type EdgeSighting, type Evidence, type StageEvidence } from './evidence.ts';
import { clockSkewMs } from '../rollups/pacing.ts';
import { readSpans } from '../rollups/spans.ts';

export interface EvidenceRange {
  readonly experiment: string;
  /** Leaves out the stages that began earlier. */
  readonly sinceMs: number | undefined;
}

interface StageRow {
  readonly stage: number;
  readonly fromMs: number;
  readonly toMs: number;
  readonly percents: string;
}

/** A stage counts as running if an edge reported it this lately, which allows for several lost heartbeats. */
const runningWithinMs = 30_000;

function parsePercents(json: string): Percents | undefined {
  try {
    return stageSchema.shape.percents.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

async function readStages(
  store: Store,
  { experiment, sinceMs = 0 }: EvidenceRange,
  nowMs: number,
): Promise<StageRow[]> {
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
    .filter((stage) => began(stage) >= sinceMs)
    .sort((a, b) => isRunning(a) - isRunning(b))
    .map((stage) => (isSkewed ? { ...stage, toMs: Math.min(stage.toMs, nowMs) } : stage));
}

async function readEdges(store: Store, experiment: string, nowMs: number): Promise<EdgeSighting[]> {
  const edges = await store.rows<EdgeSighting>(
    `SELECT edge, toUnixTimestamp64Milli(max(e.last_seen)) AS lastSeenMs, toBool(max(e.stopped) >= max(e.last_seen)) AS stopped
     FROM edge_stages AS e WHERE experiment = {experiment:String} GROUP BY edge ORDER BY edge`,
    { experiment },
  );
  const latestMs = Math.round(nowMs + clockSkewMs);
  for (const [index, { edge, lastSeenMs }] of edges.entries()) {
    if (lastSeenMs <= latestMs) continue;
    // Its clock was once ahead, and it would pass for fresh until that time.
    const [heard] = await store.rows<EdgeSighting>(
      `SELECT {edge:String} AS edge, toUnixTimestamp64Milli(max(time)) AS lastSeenMs,
         toBool(argMax(type, time) = 'edge_stopped') AS stopped
       FROM events WHERE type IN ('heartbeat', 'edge_stopped') AND events.edge = {edge:String}
         AND time <= fromUnixTimestamp64Milli({latestMs:Int64})`,
      { edge, latestMs },
    );
    edges[index] = heard!;
  }
  return edges;
}

/** By arm and stage, and under stage 0 for all the stages together. */
async function readDistinct(store: Store, experiment: string, stages: readonly number[]) {
  const rows = await store.rows<{ arm: string; stage: number; clients: number }>(
    `SELECT arm, stage, uniqCombinedMerge(17)(clients) AS clients FROM verdict_clients
     WHERE experiment = {experiment:String} AND dimension = 'overall' AND stage IN {stages:Array(UInt64)}
     GROUP BY GROUPING SETS ((arm, stage), (arm))`,
    { experiment, stages },
  );
  return (stage: number, arm: string) => rows.find((row) => row.stage === stage && row.arm === arm)?.clients;
}

/** With `splitOnly`, just enough to check each stage's split. */
export async function readEvidence(
  store: Store,
  scope: EvidenceRange,
  clock: Pick<Evidence, 'nowMs' | 'rollupLagMs'>,
  { splitOnly = false, ...options }: QueryOptions & { splitOnly?: boolean } = {},
): Promise<Evidence> {
  const { experiment } = scope;
  const [stageRows, edges, allSpans] = await Promise.all([
    readStages(store, scope, clock.nowMs),
    readEdges(store, experiment, clock.nowMs),
    readSpans(store, experiment),
  ]);
  const ids = stageRows.map(({ stage }) => stage);
  const spans = allSpans.filter(({ stage }) => ids.includes(stage));
  const [timings, outcomes, sketched] = await Promise.all([
    splitOnly ? [] : readTimings(store, experiment, spans, options),
    readOutcomes(store, experiment, spans, splitOnly, options),
    readDistinct(store, experiment, ids),
  ]);

  /** One span's count is exact. Across several, only the sketch counts a client once. */
  const clientsOf = (stage: number): Record<string, number> => {
    const isOwn = (part: { stage: number }): boolean => stage === 0 || part.stage === stage;
    const cells = outcomes.filter((cell) => cell.dimension === 'overall' && isOwn(cell));
    const arms = [...Map.groupBy(cells, ({ arm }) => arm)].sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(
      arms.map(([arm, own]) => {
        const added = own.reduce((sum, { clients }) => sum + clients, 0);
        const parts = spans.filter((span) => own.some((cell) => cell.stage === span.stage)).length;
        return [arm, parts === 1 ? added : Math.min(added, sketched(stage, arm) ?? added)];
      }),
    );
  };
  const stages = stageRows.map((row): StageEvidence => {
    const percents = parsePercents(row.percents);
    const none = Object.fromEntries(Object.keys(percents ?? {}).map((arm) => [arm, 0]));
    const own = spans.filter(({ stage }) => stage === row.stage);
    return { ...row, percents, clients: { ...none, ...clientsOf(row.stage) }, spans: own.length };
  });
  return { ...scope, ...clock, stages, timings, outcomes, clients: clientsOf(0), edges };
}
