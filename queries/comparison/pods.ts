// What the pods of a team's Gateway have last told the store.
import { z } from 'zod';
import type { Config } from '../../model/config/index.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';

const reportSchema = z.object({
  /** The stage that it carries out, and the percents that its Envoy has confirmed. A pod with a `problem` has neither. */
  decision: z.number().optional(),
  percents: z.record(z.string(), z.number()).optional(),
  withheld: z.record(z.string(), z.string()).default({}),
  /** Why the patch does not work there. Its clients all get control. */
  problem: z.string().optional(),
});

export type PodReport = z.output<typeof reportSchema> & { readonly edge: string; readonly age_ms: number };

const podsSql = readSql(import.meta, 'pods');

/** Those that have been silent for longer than `withinMs` are left out. By default the verdict no longer waits for them. */
export async function readPods(
  store: Store,
  { experiment, verdict }: Config,
  options?: QueryOptions,
  withinMs = verdict.forget_edges_after,
): Promise<PodReport[]> {
  const values = { experiment: experiment.name, withinMs };
  const rows = await store.rows<{ edge: string; age_ms: number; report: string }>(podsSql, values, options);
  return rows
    .filter(({ edge }) => !verdict.retired_edges.includes(edge))
    .map(({ edge, age_ms, report }) => ({ edge, age_ms, ...reportSchema.parse(JSON.parse(report)) }));
}

/** Pods that have the same thing to say are named together. `reasonOf` gives a sentence. */
export function describePods(pods: readonly PodReport[], reasonOf: (pod: PodReport) => string | undefined): string[] {
  return [...Map.groupBy(pods, reasonOf)].flatMap(([reason, alike]) => {
    const others = alike.length > 1 ? ` and ${alike.length - 1} more` : '';
    return reason === undefined ? [] : `Pod ${alike[0]!.edge}${others}: ${reason}`;
  });
}
