import type { Config } from '../../../model/config/index.ts';
import type { Store } from '../../../model/store.ts';
import { type Answer, askTraffic, planReading } from '../../../queries/dashboard.ts';
import { type Distribution, distributionsOf } from '../../../queries/distribution.ts';
import { namedQuery, readQuery, withValues } from '../../../queries/named.ts';
import { parametersOf, type Scope } from '../../../queries/scope.ts';
import { changesBy, comparisons, type SegmentRow } from '../../../queries/comparison/intervals.ts';
import { type Filters, scopeOf } from '../../../queries/scope-options.ts';
import { readDecidedStage } from '../../../experiment/stages/sync.ts';
import type { View } from './view.ts';

/** With no `from`, the page covers what the verdict does. `from=all` adds earlier attempts. */
async function pageScope(admin: Store, config: Config, filters: Filters): Promise<Scope> {
  const scope = scopeOf(config, { ...filters, from: filters.from === 'all' ? undefined : filters.from });
  if (filters.from || scope.experiment !== config.experiment.name) return scope;
  const since = (await readDecidedStage(config, admin))?.evidence_since;
  return since ? { ...scope, from: new Date(since) } : scope;
}

export interface TrafficData {
  readonly arm: string;
  readonly handshakes: Scope['handshakes'];
  readonly origin: 'rows' | 'rollups';
  readonly from: string;
  readonly to: string;
  readonly step_ms: number;
  readonly is_paired: boolean;
  readonly distribution: Answer<Distribution>;
  readonly course: Awaited<ReturnType<typeof askTraffic<'course'>>>;
  readonly outcomes: Awaited<ReturnType<typeof askTraffic<'outcomes'>>>;
}

export const traffic: View<TrafficData | null> = async ({ admin, config }, filters, signal) => {
  const rawSince = new Date(Date.now() - config.store.retention.raw);
  const reading = await planReading(admin, await pageScope(admin, config, filters), rawSince, signal);
  if (!reading) return null;
  const [histogram, course, outcomes] = await Promise.all([
    askTraffic(admin, 'histogram', reading, signal),
    askTraffic(admin, 'course', reading, signal),
    askTraffic(admin, 'outcomes', reading, signal),
  ]);
  const { isPaired, arms } = distributionsOf(histogram.rows);
  const { arm, handshakes, from, to, stepMs } = reading.scope;
  return {
    arm,
    handshakes,
    origin: reading.origin,
    from: from.toISOString(),
    to: to.toISOString(),
    step_ms: stepMs,
    is_paired: isPaired,
    distribution: { rows: arms, sql: histogram.sql },
    course,
    outcomes,
  };
};

export interface SegmentsData extends Answer<SegmentRow> {
  readonly arm: string;
  readonly confidence: number;
}

function segmentsOf(query: string): View<SegmentsData> {
  return async ({ admin, config }, filters, signal) => {
    const scope = await pageScope(admin, config, filters);
    return {
      arm: scope.arm,
      confidence: config.verdict.confidence,
      rows: await changesBy(admin, config, scope, comparisons[query]!, signal),
      sql: withValues(namedQuery(query).sql, parametersOf(scope)),
    };
  };
}

export const clients = segmentsOf('compare-by-client');
export const networks = segmentsOf('compare-by-network');
export const grid = segmentsOf('compare-by-client-and-network');

/** The values that each filter can take, the default experiment and arm first. */
export const choices: View<Record<string, string[]>> = async ({ admin, config }, filters, signal) => {
  const { experiment } = scopeOf(config, { experiment: filters.experiment });
  const rows = await admin.rows<{ filter: string; value: string }>(
    readQuery('dashboard/choices'),
    { experiment },
    { signal },
  );
  const defaults = scopeOf(config, {});
  const all = [{ filter: 'experiment', value: defaults.experiment }, { filter: 'arm', value: defaults.arm }, ...rows];
  const offered = all.filter(({ filter, value }) => value !== '' && !(filter === 'arm' && value === 'control'));
  const groups = [...Map.groupBy(offered, ({ filter }) => filter)];
  return Object.fromEntries(groups.map(([filter, group]) => [filter, [...new Set(group.map(({ value }) => value))]]));
};
