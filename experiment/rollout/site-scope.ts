// Which stored connections tell of this site's visitors. Renaming the experiment changes neither them nor the edges.
import { hostname } from 'node:os';
import type { Config } from '../../model/config/index.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';

/** Parameters for statements that read the experiment's rows, and its edges' rows under earlier names. */
export interface SiteScope {
  readonly experiment: string;
  readonly edges: readonly string[];
  /** The experiment's name, and those that its edges reported before. */
  readonly names: readonly string[];
  /** Since when the arm has offered what it does now. Earlier ClientHellos were judged against something else. */
  readonly offeredMs: number;
}

interface Report {
  readonly edge: string;
  readonly experiment: string;
  readonly firstMs: number;
  readonly lastMs: number;
}

const experimentsSql = readSql(import.meta, 'edge-experiments');
const offeredSinceSql = readSql(import.meta, 'offered-since');

/** Reads the heartbeats of the last `seconds`. */
export async function readSiteScope(
  store: Store,
  config: Config,
  { arm, seconds }: { readonly arm: string; readonly seconds: number },
  options?: QueryOptions,
): Promise<SiteScope> {
  const experiment = config.experiment.name;
  const reports = await store.rows<Report>(experimentsSql, { seconds }, options);
  const own = reports.filter((report) => report.experiment === experiment);
  // Until it is reloaded, this machine's edge reports the earlier name.
  const starts = own.length > 0 ? own : [{ edge: config.edge.name ?? hostname(), firstMs: Infinity }];
  // An experiment that went on beside this one is another site's, on a machine of the same name.
  const earlier = reports.filter(({ edge, lastMs }) =>
    starts.some((start) => start.edge === edge && lastMs <= start.firstMs),
  );
  const scope = {
    edges: starts.map(({ edge }) => edge),
    names: [experiment, ...earlier.map((report) => report.experiment)],
  };
  const [offered] = await store.rows<{ ms: number }>(offeredSinceSql, { ...scope, arm, seconds }, options);
  return { ...scope, experiment, offeredMs: offered!.ms };
}
