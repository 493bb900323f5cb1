// Gathers a verdict's evidence from the rollups. No raw row is read.
import type { QueryOptions, Store } from '../../model/store.ts';
import { readOutcomes, readTimings } from './cells.ts';
import { type Evidence, type StageEvidence } from './evidence.ts';
import { type EvidenceRange, readEdges, readStages } from './edges.ts';
import { readSpans } from '../rollups/spans.ts';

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
    const none = Object.fromEntries(Object.keys(row.percents ?? {}).map((arm) => [arm, 0]));
    const own = spans.filter(({ stage }) => stage === row.stage);
    return { ...row, clients: { ...none, ...clientsOf(row.stage) }, spans: own.length };
  });
  return { experiment, sinceMs: scope.sinceMs, ...clock, stages, timings, outcomes, clients: clientsOf(0), edges };
}
