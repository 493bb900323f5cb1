// Reads the change detector's sample: the newest connections, and a few blocks of older ones. Both come from raw
// rows, so no rollup has to be built first, and both are bounded, so a check costs the same however much is stored.
import { readSql } from '../../../model/sql.ts';
import type { QueryOptions, Store } from '../../../model/store.ts';
import { type Delivery } from '../../../queries/comparison/edges.ts';
import { type RecentSample, type SampleCell, sliceUnitMs } from './periods.ts';

const sampleSql = readSql(import.meta, 'sample');
const extentSql = readSql(import.meta, 'extent');

/** How many of the newest records a check reads. Harm too slow for the guard's few is for the full verdict to find. */
export const recordsPerCheck = { verdict: 120_000, guard: 20_000 };
const mostBlocks = 8;
export const recordsPerBlock = 12_000;
/** Rarer ones are counted together. A scanner can make up one for each connection. */
const mostFingerprints = 300;
/** An edge whose clock leads the store's by more than this is read on its own, by its own clock. */
const leadingMs = 5000;
const mostLeadingEdges = 8;

export interface SampleRange {
  readonly experiment: string;
  /** Raw rows before this may have expired. */
  readonly fromMs: number;
  /** By the store's clock. */
  readonly toMs: number;
  /** How many of the newest records to read. */
  readonly most: number;
  /** Each edge's latest. */
  readonly deliveries: readonly Delivery[];
}

type Row = SampleCell & { readonly newestMs: number };
/** Blocks of the past that have been read, by their range. */
export type BlockCache = Map<string, readonly SampleCell[]>;

/**
 * Up to `mostBlocks` + 1 ranges that cover the time given. They begin at round times, so most are the same next time.
 */
export function blocksOf(fromMs: number, toMs: number): { fromMs: number; toMs: number }[] {
  const stepMs = 60_000 * 2 ** Math.max(0, Math.ceil(Math.log2((toMs - fromMs) / 60_000 / mostBlocks)));
  const blocks = [];
  for (let start = fromMs - (fromMs % stepMs); fromMs < toMs && start < toMs; start += stepMs) {
    blocks.push({ fromMs: Math.max(start, fromMs), toMs: Math.min(start + stepMs, toMs) });
  }
  return blocks;
}

async function familiesOf(store: Store, cells: readonly SampleCell[], options: QueryOptions) {
  const rows = await store.rows<{ ja4: string; family: string }>(
    `SELECT ja4, splitByChar('\\t', argMax(client, decided))[1] AS family FROM ja4_clients
     WHERE source = 'visitor' AND ja4 IN {fingerprints:Array(String)} GROUP BY ja4`,
    { fingerprints: [...new Set(cells.map(({ fingerprint }) => fingerprint))] },
    options,
  );
  return new Map(rows.map(({ ja4, family }) => [ja4, family]));
}

interface Extent {
  /** The first minute of the range that has records, and the minute from which the newest `most` of them date. */
  readonly firstMs: number;
  readonly recentMs: number;
  /** The edges whose round trip is the hop to a balancer, and so no visitor's network. */
  readonly balanced: readonly string[];
}

async function extentOf(
  store: Store,
  { experiment, most, fromMs, toMs }: SampleRange,
  options: QueryOptions,
): Promise<Extent> {
  const [extent] = await store.rows<Extent & { minutes: number }>(
    extentSql,
    { experiment, most, fromMs, toMs: toMs + leadingMs },
    options,
  );
  return extent!.minutes > 0 ? extent! : { ...extent!, firstMs: toMs, recentMs: toMs };
}

/** `recentMs` is the minute of the oldest recent connection. */
export async function readSample(
  store: Store,
  range: SampleRange,
  options: QueryOptions,
  cache: BlockCache = new Map(),
): Promise<RecentSample & { readonly recentMs: number }> {
  const { experiment, most } = range;
  const toMs = range.toMs + leadingMs;
  const { firstMs, recentMs, balanced } = await extentOf(store, range, options);
  async function read(direction: 'ASC' | 'DESC', parameters: object): Promise<Row[]> {
    const rows = await store.rows<Row>(
      sampleSql.replace('/* direction */', direction),
      { experiment, sliceUnitMs, mostFingerprints, edges: [], areListed: false, ...parameters },
      // Reading in order takes at least a block from each part in the range.
      { ...options, settings: { max_threads: 1, max_block_size: 8192 } },
    );
    return rows.map((row) => (balanced.includes(row.edge) ? { ...row, network: '' } : row));
  }

  const leading = range.deliveries.filter(({ leadMs }) => leadMs > leadingMs).slice(0, mostLeadingEdges);
  const newest = { isSliced: true, most, fromMs: recentMs };
  const parts = await Promise.all([
    read('DESC', { ...newest, toMs, edges: leading.map(({ edge }) => edge) }),
    ...leading.map((one) => read('DESC', { ...newest, toMs: toMs + one.leadMs, edges: [one.edge], areListed: true })),
  ]);
  const recent = parts.flat();

  const cached = new Map(cache);
  cache.clear();
  for (const block of blocksOf(firstMs, recentMs)) {
    const key = `${block.fromMs} ${block.toMs}`;
    cache.set(key, cached.get(key) ?? (await read('ASC', { ...block, isSliced: false, most: recordsPerBlock })));
  }
  const past = [...cache.values()];
  const newestMs = Math.min(toMs, Math.max(0, ...parts.map(([first]) => first?.newestMs ?? 0)));
  return { newestMs, recentMs, recent, past, families: await familiesOf(store, recent, options) };
}
