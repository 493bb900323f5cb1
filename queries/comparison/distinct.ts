// Counts each client once, though it came in several spans or stages, or has two fingerprints.
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import { inAnyOf, type Span } from '../rollups/spans.ts';
import type { Symptom } from './evidence.ts';

const sql = readSql(import.meta, 'distinct');

export interface ClientsQuery {
  readonly experiment: string;
  readonly stages: readonly number[];
  /** The spans that the rollups lack. */
  readonly live: readonly Span[];
  /** Empty for every client. */
  readonly fingerprints: readonly string[];
}

/** All of them, and those with each symptom. */
type DistinctClients = Readonly<Record<'clients' | Symptom, number>>;

/** Gives the counts of an arm in one stage or, without one, in all the stages together. */
export type Sketched = (arm: string, stage?: number) => DistinctClients | undefined;

export async function countClients(
  store: Store,
  { live, ...parameters }: ClientsQuery,
  options: QueryOptions,
): Promise<Sketched> {
  if (parameters.stages.length === 0) return () => undefined;
  type Row = DistinctClients & { arm: string; stage: number };
  const rows = await store.rows<Row>(sql.replace('/* live */', inAnyOf(live)), parameters, options);
  return (arm, stage = 0) => rows.find((row) => row.arm === arm && row.stage === stage);
}
