// A simulated site's rollups in memory, cut into spans and pieces, and joined, by the product's own planner.
import type { ArmCell, Evidence, OutcomesCell, TimingsCell } from '../../../queries/comparison/evidence.ts';
import { type Minute, type PlannedSpan, planJoin, planStage } from '../../../queries/rollups/plan.ts';
import type { BuiltSpan } from '../../../queries/rollups/spans.ts';
import { Ledger } from '../ledger.ts';
import { countBefore, type LivedSite } from './site.ts';

type Cells = Pick<Evidence, 'timings' | 'outcomes'>;

/** A ledger's arrays have every group, and an unbroken run of bins. */
function added<Cell extends ArmCell>(a: Cell, b: Cell): Cell {
  const [sum, other] = [{ ...a }, b] as any[];
  for (const [field, value] of Object.entries(a)) {
    if (typeof value === 'number' && field !== 'stage') sum[field] += other[field];
    if (!(value instanceof Float64Array) || field === 'counts') continue;
    const [own, more] = [(sum[field] = value.slice()), other[field]];
    for (let group = 0; group < own.length; group++) own[group] += more[group];
  }
  if (!sum.bins) return sum;
  const parts = [a, b] as unknown as TimingsCell[];
  const lowest = Math.min(...parts.map(({ bins }) => bins[0]));
  const length = Math.max(...parts.map(({ bins }) => bins[0] + bins.length)) - lowest;
  [sum.bins, sum.counts] = [new Uint16Array(length), new Float64Array(length)];
  for (let at = 0; at < length; at++) sum.bins[at] = lowest + at;
  for (const { bins, counts } of parts)
    for (let at = 0; at < bins.length; at++) sum.counts[bins[at] - lowest] += counts[at];
  return sum;
}

/** The cell without its empty groups and bins, which on a small site are most of them. */
function compacted<Cell extends ArmCell>(cell: Cell): Cell {
  const own: any = { ...cell };
  const inUse = (counts: Float64Array) => {
    const places: number[] = [];
    for (let at = 0; at < counts.length; at++) if (counts[at] > 0) places.push(at);
    return places;
  };
  const [groups, bins] = [inUse(own.totals), own.counts && inUse(own.counts)];
  for (const [field, values] of Object.entries(cell)) {
    if (!ArrayBuffer.isView(values)) continue;
    const places = field === 'bins' || field === 'counts' ? bins : groups;
    const kept = (own[field] = new (values instanceof Uint16Array ? Uint16Array : Float64Array)(places.length));
    for (let at = 0; at < places.length; at++) kept[at] = values[places[at]];
  }
  return own;
}

/** Adds up each segment's cells over the spans. `known` has the earlier sums, which hold until a part is revised. */
function merged<Cell extends TimingsCell | OutcomesCell>(
  cells: Cell[],
  known: Map<string, { revision: string; sum: any }>,
): Cell[] {
  const keyOf = (cell: Cell) => `${cell.arm} ${cell.dimension} ${cell.value} ${(cell as TimingsCell).handshakes}`;
  return [...Map.groupBy(cells, keyOf)].map(([key, own]) => {
    const revision = own.map((cell) => (cell as any).revision).join();
    if (known.get(key)?.revision !== revision) known.set(key, { revision, sum: compacted(own.reduce(added)) });
    return known.get(key).sum;
  });
}

const asBuilt = ({ span, delivered: { records } }: PlannedSpan): BuiltSpan => ({
  ...span,
  ...{ records, found: records, build: 0, checked: 0, took_ms: 0, format: 1, has_segments: true, isReadable: true },
});

export function rollupsOf(site: LivedSite, recordsPerSpan: number, withSegments = true) {
  const chains = site.stages.map(() => ({
    minutes: [] as Minute[],
    built: [] as BuiltSpan[],
    cells: undefined,
    sums: new Map(),
  }));
  /** By the first visit of a span. */
  const ledgers = new Map<number, { end: number; arms: Ledger[] }>();
  let delivered = 0;

  /** One round of the writer, once the visits before `untilMs` have arrived. */
  function build(untilMs: number, nowMs = untilMs) {
    const touched = new Set<number>();
    for (const end = countBefore(site, untilMs); delivered < end; delivered++) {
      const { stage, ms } = site.visits[delivered];
      const [{ minutes }, minute] = [chains[stage - 1], 60 * Math.floor(ms / 60_000)];
      if (minutes.at(-1)?.minute !== minute) minutes.push({ minute, records: 0, arrivedMs: 0 });
      (minutes.at(-1) as { records: number }).records++;
      touched.add(stage);
    }
    const limits = { nowMs, rawRetentionMs: 30 * 86_400_000, recordsPerSpan };
    for (const stage of touched) {
      const chain = chains[stage - 1];
      const built = planStage({ experiment: 'simulation', stage }, chain.minutes, chain.built, limits).map(asBuilt);
      const joined = planJoin(built, limits);
      const { starts = 0, ends = 0 } = joined?.span ?? {};
      chain.built = built.flatMap((span) =>
        span.starts < starts || span.starts >= ends ? span : span.starts === starts ? asBuilt(joined) : [],
      );
      chain.cells = undefined;
    }
  }

  function cellsOf({ stage, first_minute, records }: BuiltSpan): Cells[] {
    const first = countBefore(site, 1000 * first_minute);
    let own = ledgers.get(first);
    if (!own || own.end > first + records)
      ledgers.set(first, (own = { end: first, arms: [0, 1].map(() => new Ledger(site.clients, withSegments)) }));
    for (; own.end < first + records; own.end++) {
      const visit = site.visits[own.end];
      if (!visit.secondChance) own.arms[+visit.treated].record(visit);
    }
    const { hopelessClients } = own.arms[0];
    return ['control', 'treatment'].map((arm, at) => own.arms[at].cells(stage, arm, hopelessClients > 1 - at));
  }

  function evidence(): Evidence {
    const begun = chains.filter(({ built }) => built.length > 0);
    const parts: Cells[] = begun.map((chain) => {
      const cells = chain.cells ? [] : chain.built.flatMap(cellsOf);
      return (chain.cells ??= {
        timings: merged(
          cells.flatMap(({ timings }) => timings),
          chain.sums,
        ),
        outcomes: merged(
          cells.flatMap(({ outcomes }) => outcomes),
          chain.sums,
        ),
      });
    });
    const clientsIn = (own: Cells[]) => {
      const clients = { control: 0, treatment: 0 };
      for (const { outcomes } of own)
        for (const cell of outcomes) if (cell.dimension === 'overall') clients[cell.arm] += cell.clients;
      return clients;
    };
    return {
      experiment: 'simulation',
      nowMs: 0,
      sinceMs: undefined,
      stages: begun.map(({ built }, at) => ({
        ...site.stages[at],
        clients: clientsIn([parts[at]]),
        spans: built.length,
      })),
      timings: parts.flatMap(({ timings }) => timings),
      outcomes: parts.flatMap(({ outcomes }) => outcomes),
      clients: clientsIn(parts),
      edges: [{ edge: 'edge-1', lastSeenMs: 0, stopped: false }],
      rollupLagMs: 0,
    };
  }

  return { build, evidence, spans: () => chains.flatMap(({ built }) => built) };
}
