// Gathers a verdict's evidence from the rollups, and from the few raw rows that they lack.
import type { QueryOptions, Store } from '../../model/store.ts';
import { StatementError } from '../../store/client.ts';
import { type SpanView, withinStages } from '../rollups/view.ts';
import { readOutcomes, readTimings } from './cells.ts';
import { countClients, type Sketched } from './distinct.ts';
import { type EvidenceRange, readEdges, readStages, type ReportedStage } from './edges.ts';
import { type Evidence, ofArm, type StageEvidence } from './evidence.ts';

type Cells = Pick<Evidence, 'timings' | 'outcomes' | 'segmentsFailure'>;

/**
 * Reads all cells or, if the store cannot give the segments, the overall ones. Segments cost most of the time and
 * memory.
 */
async function readCells(store: Store, experiment: string, view: SpanView, options: QueryOptions): Promise<Cells> {
  async function read(overallOnly: boolean): Promise<Cells> {
    const parts = [
      readOutcomes(store, experiment, view, overallOnly, options),
      readTimings(store, experiment, view, overallOnly, options),
    ] as const;
    // If one fails, the other must have given its memory back before the next try.
    await Promise.allSettled(parts);
    return { outcomes: await parts[0], timings: await parts[1] };
  }
  try {
    const isPartial = view.stored.some(({ has_segments }) => !has_segments);
    return { ...(await read(false)), ...(isPartial && { segmentsFailure: 'a part of the rollups lacks them' }) };
  } catch (error) {
    if (!(error instanceof StatementError)) throw error;
    return { ...(await read(true)), segmentsFailure: error.type || error.message };
  }
}

/** Reads the evidence. With `splitOnly`, it reads just enough to check each stage's split. */
export async function readEvidence(
  store: Store,
  scope: EvidenceRange,
  whole: SpanView,
  { splitOnly = false, ...options }: QueryOptions & { splitOnly?: boolean } = {},
): Promise<Evidence> {
  const [{ experiment, sinceMs }, nowMs] = [scope, Date.now()];
  const [stageRows, edges] = await Promise.all([readStages(store, scope, nowMs), readEdges(store, experiment, nowMs)]);
  const ids = stageRows.map(({ stage }) => stage);
  const view = withinStages(whole, ids);
  const spans = [...view.stored, ...view.live];
  const sketch = (stages: readonly number[]): Promise<Sketched> =>
    countClients(store, { experiment, stages, live: view.live, fingerprints: [] }, options);
  /** Reads what the split's check needs. That has distinct clients only for an arm that should have none. */
  async function readSplit(): Promise<[Cells, Sketched]> {
    const outcomes = await readOutcomes(store, experiment, view, true, options);
    const hasStrays = ({ stage, percents }: ReportedStage): boolean =>
      outcomes.some((cell) => cell.stage === stage && percents && ofArm(percents, cell.arm) === 0);
    return [{ outcomes, timings: [] }, await sketch(stageRows.filter(hasStrays).map(({ stage }) => stage))];
  }
  const [cells, sketched] = await (splitOnly
    ? readSplit()
    : Promise.all([readCells(store, experiment, view, options), sketch(ids)]));

  /** Each arm's distinct clients. One span's count is exact; across several, only the sketch counts a client once. */
  const clientsOf = (stage: number): Record<string, number> => {
    const isOwn = (part: { stage: number }): boolean => stage === 0 || part.stage === stage;
    const overall = cells.outcomes.filter((cell) => cell.dimension === 'overall' && isOwn(cell));
    const arms = [...Map.groupBy(overall, ({ arm }) => arm)].sort(([a], [b]) => (a < b ? -1 : 1));
    return Object.fromEntries(
      arms.map(([arm, own]) => {
        const added = own.reduce((sum, { clients }) => sum + clients, 0);
        const parts = spans.filter((span) => own.some((cell) => cell.stage === span.stage)).length;
        return [arm, parts === 1 ? added : Math.min(added, sketched(arm, stage)?.clients ?? added)];
      }),
    );
  };
  const stages = stageRows.map((row): StageEvidence => {
    const none = Object.fromEntries(Object.keys(row.percents ?? {}).map((arm) => [arm, 0]));
    const own = spans.filter(({ stage }) => stage === row.stage);
    return { ...row, clients: { ...none, ...clientsOf(row.stage) }, spans: own.length };
  });
  return { experiment, sinceMs, nowMs, rollupLagMs: view.lagMs, stages, ...cells, clients: clientsOf(0), edges };
}
