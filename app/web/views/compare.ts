import { parseDuration } from '../../../model/config/fields.ts';
import { InputError } from '../../../model/errors.ts';
import { networkClasses } from '../../../model/network.ts';
import { defaultArm, treatmentArms } from '../../../model/split.ts';
import { quantiles } from '../../../model/verdict.ts';
import { changesBy, comparisons, type SegmentRow } from '../../../queries/comparison/intervals.ts';
import {
  type Answer,
  askTraffic,
  planReading,
  quickStartOf,
  type Reading,
  withQuickStart,
} from '../../../queries/dashboard.ts';
import { type Distribution, distributionsOf } from '../../../queries/distribution.ts';
import { namedQuery, readQuery, withValues } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { parametersOf, type Scope } from '../../../queries/scope.ts';
import { attemptStart } from './attempt.ts';
import { type FilterChoices, choicesOf, type View, type ViewContext, type ViewFilters } from './view.ts';

/** An experiment's own arms beside control, the default one first. */
async function armsOf({ admin, config }: ViewContext, experiment: string, signal?: AbortSignal): Promise<string[]> {
  const stored = await admin.rows<{ arm: string }>(readQuery('dashboard/arms'), { experiment }, { signal });
  const configured =
    experiment === config.experiment.name ? [defaultArm(config), ...treatmentArms(config.experiment)] : [];
  return [...new Set([...configured, ...stored.map(({ arm }) => arm)])];
}

/** With no `from`, the page covers what the verdict does. `from=all` adds earlier attempts. */
async function askedScope(context: ViewContext, filters: ViewFilters, signal?: AbortSignal): Promise<Scope> {
  const { config } = context;
  const measures = ['speed', ...Object.keys(quantiles)];
  if (filters.quantile && !measures.includes(filters.quantile)) {
    throw new InputError(`quantile must be one of ${measures.join(', ')}; found ${filters.quantile}`);
  }
  if (filters.region) throw new InputError("the edge's records have no region", 'The Browsers page has each region.');
  const scope = scopeOf(config, { ...filters, from: filters.from === 'all' ? undefined : filters.from });
  if (scope.experiment !== config.experiment.name) {
    return { ...scope, arm: filters.arm || ((await armsOf(context, scope.experiment, signal))[0] ?? scope.arm) };
  }
  return filters.from ? scope : { ...scope, from: await attemptStart(context, signal) };
}

/** The one range that all of the page's cards cover. The rollups can only be cut at whole hours. */
async function pageRange(
  context: ViewContext,
  filters: ViewFilters,
  signal?: AbortSignal,
): Promise<{ scope: Scope; reading?: Reading }> {
  const asked = await askedScope(context, filters, signal);
  const rawSince = new Date(Date.now() - context.config.store.retention.raw);
  const isRough = parseDuration(filters.from ?? '') !== undefined;
  const [planned, quickStart] = await Promise.all([
    planReading(context.admin, asked, rawSince, signal),
    isRough && quickStartOf(context.admin, asked, signal),
  ]);
  if (planned?.origin !== 'rollups') return { scope: asked, reading: planned };
  const reading = quickStart ? withQuickStart(planned, quickStart) : planned;
  return { scope: { ...asked, from: asked.from && reading.scope.from, to: asked.to && reading.scope.to }, reading };
}

export interface TrafficData {
  readonly arm: string;
  readonly source: Scope['source'];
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

export const traffic: View<TrafficData | null> = async (context, filters, signal) => {
  const { admin } = context;
  const { reading } = await pageRange(context, filters, signal);
  if (!reading) return null;
  const [histogram, course, outcomes] = await Promise.all([
    askTraffic(admin, 'histogram', reading, signal),
    askTraffic(admin, 'course', reading, signal),
    askTraffic(admin, 'outcomes', reading, signal),
  ]);
  const { isPaired, arms } = distributionsOf(histogram.rows);
  const { arm, source, handshakes, from, to, stepMs } = reading.scope;
  return {
    arm,
    source,
    handshakes,
    origin: reading.origin,
    from: from.toISOString(),
    to: new Date(Math.min(to.getTime(), Math.ceil(Date.now() / 1000) * 1000)).toISOString(),
    step_ms: stepMs,
    is_paired: isPaired,
    distribution: { rows: arms, sql: histogram.sql },
    course,
    outcomes,
  };
};

export interface SegmentsData extends Answer<SegmentRow> {
  readonly arm: string;
  readonly handshakes: Scope['handshakes'];
  readonly confidence: number;
}

function segmentsOf(query: string): View<SegmentsData> {
  return async (context, filters, signal) => {
    const { admin, config } = context;
    const { scope } = await pageRange(context, filters, signal);
    return {
      arm: scope.arm,
      handshakes: scope.handshakes,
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
export const choices: View<FilterChoices> = async (context, filters, signal) => {
  const { admin, config } = context;
  const experiment = filters.experiment || config.experiment.name;
  const rows = await admin.rows<{ filter: string; value: string }>(
    readQuery('dashboard/choices'),
    { experiment },
    { signal },
  );
  const found = choicesOf([{ filter: 'experiment', value: config.experiment.name }, ...rows]);
  const network = [...networkClasses, 'unknown'].filter((name) => found.network?.includes(name));
  return { ...found, network, arm: await armsOf(context, experiment, signal) };
};
