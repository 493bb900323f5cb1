// Gives the named comparisons the verdict's intervals: clustered by client, within stages, and valid under repeated
// checks.
import type { Config } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import type { ByArm, Change, Changes } from '../../model/verdict.ts';
import { type ComparedStages, leftOutOf } from '../compared-stages.ts';
import type { SpanView } from '../rollups/view.ts';
import { type Scope, segmentColumns } from '../scope.ts';
import { compareSegments, hasUnevenSplit } from './by-segment.ts';

export type SegmentColumn = (typeof segmentColumns)[number];
export type Row = Record<string, string | number | boolean | null>;

export interface SegmentRow {
  /** In the order of the columns asked for. */
  readonly values: readonly (string | null)[];
  /** Whether some stage has the segment in both arms. */
  readonly compared: boolean;
  /** With a handshake of the kind asked for. */
  readonly clients: ByArm<number>;
  /** Of full handshakes, whichever `changes` is of. */
  readonly speed: Change;
  readonly changes: Changes;
  /** Why there is no interval, whatever the segment's size. */
  readonly withheld?: string | undefined;
}

/** The named queries that compare arms, and what each groups by. */
export const comparisons: Readonly<Record<string, readonly SegmentColumn[]>> = {
  'compare-by-client': ['client_family'],
  'compare-by-network': ['network'],
  'compare-by-client-and-network': ['client_family', 'network'],
  'compare-by-country': ['country'],
};

async function reasonToWithhold(
  admin: Store,
  view: SpanView,
  scope: Scope,
  stages: ComparedStages,
  signal?: AbortSignal,
): Promise<string | undefined> {
  if (scope.handshakes === 'resumed') return 'intervals are for full handshakes, or for all';
  const isUneven = scope.source === 'visitor' && (await hasUnevenSplit(admin, view, scope.experiment, stages, signal));
  return isUneven
    ? 'a stage in this range does not have the intended split, so the arms are not comparable'
    : undefined;
}

export async function changesBy(
  admin: Store,
  config: Config,
  scope: Scope,
  { stages, spans: view }: { stages: ComparedStages; spans: SpanView },
  by: readonly SegmentColumn[],
  signal?: AbortSignal,
): Promise<SegmentRow[]> {
  const { experiment, from, to, source, arm, handshakes } = scope;
  const filters = Object.fromEntries(
    segmentColumns.flatMap((column) => (scope[column] ? [[column, scope[column].replace(/^unknown$/, '')]] : [])),
  );
  const kind = handshakes === 'full' ? 'full' : 'all';
  const query = { by, experiment, from, to, source, arm, filters, leftOut: leftOutOf(stages), signal };
  const [segments, withheld] = await Promise.all([
    compareSegments(admin, config, { ...query, handshakes: kind }, view),
    reasonToWithhold(admin, view, scope, stages, signal),
  ]);
  const none: Change = { kind: 'no_answer', reason: withheld ?? '' };
  return segments.map(({ values, compared, clients, speed, latency }) => ({
    values,
    compared,
    clients,
    speed: withheld ? none : speed,
    changes: withheld ? { p50: none, p95: none, p99: none } : latency[kind],
    withheld,
  }));
}

/** A comparison's rows, with `speed`, the change in each quantile, and their intervals. */
export function withIntervals(
  rows: readonly Row[],
  by: readonly SegmentColumn[],
  segments: readonly SegmentRow[],
): Row[] {
  const byKey = new Map(segments.map((segment) => [JSON.stringify(segment.values), segment]));
  const withheld = rows.some(({ compared }) => compared)
    ? segments[0]?.withheld
    : 'no stage in this range has both arms';
  return rows.map(({ compared, ...row }) => {
    const { speed, changes } =
      (compared ? byKey.get(JSON.stringify(by.map((column) => row[column]))) : undefined) ?? {};
    return {
      ...row,
      ...quantileColumns('p50', changes?.p50),
      ...quantileColumns('p95', changes?.p95),
      too_small: withheld ? null : changes?.p50.kind !== 'measured',
      not_judged: withheld ?? null,
      ...changeColumns('speed', speed),
      compared: compared ?? null,
    };
  });
}

const rounded = (ms: number | undefined): number | null => (ms === undefined ? null : Number(ms.toFixed(2)));

function changeColumns(name: string, change: Change | undefined): Row {
  const measured = change?.kind === 'measured' ? change : undefined;
  return {
    [`${name}_change_ms`]: rounded(measured?.change_ms.estimate),
    [`${name}_change_low_ms`]: rounded(measured?.change_ms.low),
    [`${name}_change_high_ms`]: rounded(measured?.change_ms.high),
    [`${name}_finding`]: measured?.finding ?? null,
  };
}

function quantileColumns(quantile: string, change: Change | undefined): Row {
  return {
    // The change must be the difference of the two figures beside it.
    ...(change?.kind === 'measured' && {
      [`control_${quantile}_ms`]: rounded(change.control_ms),
      [`treatment_${quantile}_ms`]: rounded(change.treatment_ms),
    }),
    ...changeColumns(quantile, change),
  };
}
