import { until } from '../../infra/host/until.ts';
import { readSql } from '../../model/sql.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { connectStore } from '../../store/connect.ts';
import type { ProbeContext, VisitResult } from './prober.ts';

const storeWaitMs = 15_000;

/**
 * Replaces what response headers said about each connection with the edge's stored record. The wait also lets a query
 * that follows the command find the run's rows.
 */
export async function withStoredRecords(
  visits: VisitResult[],
  config: PartialConfig,
  { env, signal }: ProbeContext,
): Promise<VisitResult[]> {
  const ids = new Set(visits.flatMap(({ pages }) => pages.flatMap((page) => page.connection_id ?? [])));
  const resumed = new Map<string | null, boolean | null>();
  const parameters = { since: visits[0]!.pages[0]!.time_ms - 60_000 };
  const store = connectStore(config, env, 'reader');
  try {
    const hasAll = async (): Promise<boolean> => {
      const rows = await store.rows<{ connection_id: string; resumed: boolean | null }>(
        readSql(import.meta, 'stored'),
        parameters,
        { signal: AbortSignal.any([signal, AbortSignal.timeout(storeWaitMs)]) },
      );
      for (const row of rows) if (ids.delete(row.connection_id)) resumed.set(row.connection_id, row.resumed);
      return ids.size === 0;
    };
    if (ids.size > 0) await until(hasAll, { withinMs: storeWaitMs, everyMs: 250, signal });
  } catch {
    // With the store away, the headers are all there is.
  } finally {
    await store.close();
  }
  return visits.map((visit) => ({
    ...visit,
    pages: visit.pages.map((page) => ({ ...page, resumed: resumed.get(page.connection_id) ?? page.resumed })),
  }));
}
