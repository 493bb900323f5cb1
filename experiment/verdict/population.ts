// How many of a stage's clients are new. A site of regulars runs out of them, and then waiting adds no evidence.
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { Evidence } from '../../queries/comparison/evidence.ts';

export interface Population {
  /** From the stage's first request to its last. */
  readonly observedMs: number;
  /**
   * The clients that were served in the newest `windowMs` of that, and those of them that the stage had not met before.
   */
  readonly windowMs: number;
  readonly clients: number;
  readonly newClients: number;
}

export const dayMs = 86_400_000;
const sql = readSql(import.meta, 'population');
/**
 * The least age and the most clients of a stage whose population is read. In a younger one, a long visit passes for a
 * regular, and a larger one has all the clients that it needs.
 */
const worthReading = { ms: 3_600_000, clients: 200_000 };
const regulars = { fewest: 5, newShare: 0.1 };

export async function readPopulation(
  store: Store,
  { experiment, stages }: Evidence,
  options: QueryOptions,
): Promise<Population | undefined> {
  const current = stages.at(-1);
  if (!current || current.toMs - current.fromMs < worthReading.ms) return undefined;
  if (Object.values(current.clients).reduce((sum, own) => sum + own, 0) > worthReading.clients) return undefined;
  const parameters = { experiment, stage: current.stage, fromMs: current.fromMs, dayMs };
  const [row] = await store.rows<Population>(sql, parameters, options);
  return row && row.windowMs > 0 ? row : undefined;
}

/** Whether hardly any of the latest clients are new. Their share estimates the traffic that has yet to be met. */
export const isOfRegulars = (population: Population | undefined): population is Population =>
  !!population &&
  population.clients >= regulars.fewest &&
  population.newClients <= regulars.newShare * population.clients;

/** Whether a site of regulars has been watched for a whole day, since some clients come only at night. */
export const hasMetNearlyAll = (population: Population | undefined): boolean =>
  isOfRegulars(population) && population.observedMs >= dayMs;
