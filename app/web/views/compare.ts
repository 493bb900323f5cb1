import { parseDuration } from '../../../model/config/fields.ts';
import { InputError } from '../../../model/errors.ts';
import { networkClasses } from '../../../model/network.ts';
import { defaultArm, treatmentArms } from '../../../model/split.ts';
import { quantiles } from '../../../model/verdict.ts';
import {
  type ComparedStages,
  leftOutOf,
  notesOn,
  notesOnPairing,
  type RangeNotes,
  readComparedStages,
} from '../../../queries/compared-stages.ts';
import { type Measure, segmentsStatement } from '../../../queries/comparison/statement.ts';
import { spansToCompare } from '../../../queries/comparison/by-segment.ts';
import { changesBy, comparisons, type SegmentRow } from '../../../queries/comparison/intervals.ts';
import {
  type Answer,
  askTraffic,
  planReading,
  quickStartOf,
  type Reading,
  type Selection,
  type TrafficRow,
  withRoughStart,
} from '../../../queries/dashboard.ts';
import { readQuery } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import type { Scope } from '../../../queries/scope.ts';
import { type FilterChoices, choicesOf, type View, type ViewContext, type ViewFilters } from './view.ts';

/** An experiment's own arms beside control, the default one first. */
async function armsOf({ admin, config }: ViewContext, experiment: string, signal?: AbortSignal): Promise<string[]> {
  const stored = await admin.rows<{ arm: string }>(readQuery('dashboard/arms'), { experiment }, { signal });
  const configured =
    experiment === config.experiment.name ? [defaultArm(config), ...treatmentArms(config.experiment)] : [];
  return [...new Set([...configured, ...stored.map(({ arm }) => arm)])];
}

async function askedScope(context: ViewContext, filters: ViewFilters, signal?: AbortSignal): Promise<Scope> {
  const { config } = context;
  const measures = ['speed', ...Object.keys(quantiles)];
  if (filters.quantile && !measures.includes(filters.quantile)) {
    throw new InputError(`quantile must be one of ${measures.join(', ')}; found ${filters.quantile}`);
  }
  if (filters.region) throw new InputError("the edge's records have no region", 'The Browsers page has each region.');
  const scope = scopeOf(config, { ...filters, from: filters.from === 'all' ? undefined : filters.from });
  if (scope.experiment === config.experiment.name) return scope;
  return { ...scope, arm: filters.arm || ((await armsOf(context, scope.experiment, signal))[0] ?? scope.arm) };
}

const isAge = (time: string | undefined): boolean => parseDuration(time ?? '') !== undefined;

interface PageRange {
  /** The range. An end that was asked for is rounded as the reading rounds it, and the other stays open. */
  readonly scope: Selection & { readonly stages: ComparedStages };
  readonly reading?: Reading | undefined;
}

/** The one range, and the stages in it, that all of the page's cards cover. */
async function pageRange(
  { admin, config }: ViewContext,
  range: Scope,
  filters: ViewFilters,
  signal?: AbortSignal,
): Promise<PageRange> {
  const [stages, quickStart] = await Promise.all([
    readComparedStages(admin, range, signal),
    isAge(filters.from) && quickStartOf(admin, range, signal),
  ]);
  const asked = { ...range, stages };
  const planned = await planReading(admin, asked, new Date(Date.now() - config.store.retention.raw), signal);
  if (planned?.origin !== 'rollups') return { scope: asked, reading: planned };
  const reading = quickStart ? withRoughStart(planned, quickStart) : planned;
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
  /** Which stages the weighted cards leave out for want of an arm. */
  readonly pairing: readonly string[];
  readonly distribution: Answer<TrafficRow<'histogram'>>;
  readonly course: Answer<TrafficRow<'course'>>;
  readonly outcomes: Answer<TrafficRow<'outcomes'>>;
}

/** `cards` is null if the range has no connections that count. */
export const traffic: View<RangeNotes & { readonly cards: TrafficData | null }> = async (context, filters, signal) => {
  const { admin } = context;
  const { scope, reading } = await pageRange(context, await askedScope(context, filters, signal), filters, signal);
  // Without `from`, the page is about the present attempt, and says so in its Time field.
  const notes = notesOn(scope.stages.filter(({ left_out }) => filters.from || filters.to || left_out !== 'attempt'));
  if (!reading) return { ...notes, cards: null };
  const [distribution, course, outcomes] = await Promise.all([
    askTraffic(admin, 'histogram', reading, signal),
    askTraffic(admin, 'course', reading, signal),
    askTraffic(admin, 'outcomes', reading, signal),
  ]);
  // A fixed end is stated as it was asked for, so that a link to the range states the same range.
  const stated = (end: 'from' | 'to'): Date => (isAge(filters[end]) ? undefined : scope[end]) ?? reading.scope[end];
  const latest = scope.to ? Infinity : Math.ceil(Date.now() / 1000) * 1000;
  const cards = {
    arm: scope.arm,
    source: scope.source,
    handshakes: scope.handshakes,
    origin: reading.origin,
    from: stated('from').toISOString(),
    to: new Date(Math.min(stated('to').getTime(), latest)).toISOString(),
    step_ms: reading.scope.stepMs,
    pairing: scope.source === 'visitor' ? notesOnPairing(scope.stages, scope.arm) : [],
    distribution,
    course,
    outcomes,
  };
  return { ...notes, cards };
};

export interface SegmentsData extends Answer<SegmentRow> {
  readonly arm: string;
  readonly handshakes: Scope['handshakes'];
  readonly measure: Measure;
  readonly confidence: number;
}

function segmentsOf(query: string): View<SegmentsData> {
  const by = comparisons[query]!;
  return async (context, filters, signal) => {
    const { admin, config } = context;
    const range = await askedScope(context, filters, signal);
    // An open range has no end to round, and so needs no plan.
    const [scope, spans] = await Promise.all([
      range.from || range.to
        ? pageRange(context, range, filters, signal).then((page) => page.scope)
        : readComparedStages(admin, range, signal).then((stages) => ({ ...range, stages })),
      spansToCompare(admin, config, range.experiment),
    ]);
    const asked = (filters.quantile || 'speed') as Measure;
    // `speed` is of full handshakes, so with any others the plain median stands in.
    const measure = asked === 'speed' && scope.handshakes !== 'full' ? 'p50' : asked;
    const handshakes = scope.handshakes === 'full' ? 'full' : 'all';
    return {
      arm: scope.arm,
      handshakes: scope.handshakes,
      measure,
      confidence: config.verdict.confidence,
      rows: await changesBy(admin, config, scope, { stages: scope.stages, spans }, by, signal),
      sql: segmentsStatement(scope, { by, measure, handshakes, leftOut: leftOutOf(scope.stages) }),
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
