// The stored table of arms compared in real browsers, from the rows of the named query compare-browsers.
import type { Store } from '../../model/store.ts';
import type { Change, MeasuredChange } from '../../model/verdict.ts';
import { endOfTime } from '../../model/time.ts';
import { readQuery } from '../named.ts';
import { type Scope, sqlTime } from '../scope.ts';
import { tooFewPairs } from '../stats/paired.ts';
import type { BrowserCell, JourneyChange, PageMeasure, Spread, StoredBrowserCell } from './cell.ts';

type Place = 'region' | 'browser' | 'network' | 'network_emulated' | 'device' | 'verification' | 'target' | 'arm';
type Bound = '' | '_low' | '_high';

/** One measure of one cell. The changes are null where `finding` is. */
export interface MeasureRow extends Pick<BrowserCell, Place>, Record<`change${Bound}_${'ms' | 'percent'}`, number> {
  readonly journey: string | null;
  readonly measure: PageMeasure;
  readonly pairs: number;
  readonly timed_pairs: number;
  readonly control_failed: number;
  readonly treatment_failed: number;
  readonly control_ms: number;
  readonly treatment_ms: number;
  readonly finding: MeasuredChange['finding'] | null;
  readonly control_setup: string | null;
  readonly treatment_setup: string | null;
  readonly control_spread_ms: readonly number[];
  readonly treatment_spread_ms: readonly number[];
  readonly change_spread_ms: readonly number[];
}

function changeOf(row: MeasureRow): Change {
  const { control_ms, treatment_ms, finding } = row;
  if (finding === null) return tooFewPairs(row.timed_pairs);
  return {
    kind: 'measured',
    control_ms,
    treatment_ms,
    change_ms: { estimate: row.change_ms, low: row.change_low_ms, high: row.change_high_ms },
    change_percent: { estimate: row.change_percent, low: row.change_low_percent, high: row.change_high_percent },
    finding,
  };
}

function spreadOf(row: MeasureRow): Spread {
  return { control: row.control_spread_ms, treatment: row.treatment_spread_ms, change: row.change_spread_ms };
}

function placeOf(row: MeasureRow): Pick<BrowserCell, Place | 'setups'> {
  const { browser, network, network_emulated, device, region, verification, target, arm } = row;
  const setups = { control: row.control_setup, treatment: row.treatment_setup };
  return { browser, network, network_emulated, device, region, verification, target, arm, setups };
}

function cellOf(rows: readonly MeasureRow[]): StoredBrowserCell {
  const find = (measure: PageMeasure, journey: string | null = null): MeasureRow =>
    rows.find((row) => row.measure === measure && row.journey === journey)!;
  const [tls, response, load] = [find('tls'), find('first_response'), find('load')];
  const journeys = [...new Set(rows.flatMap(({ journey }) => journey ?? []))].map((journey): JourneyChange => {
    const [tls, load] = [find('tls', journey), find('load', journey)];
    return { journey, pairs: load.pairs, tls: changeOf(tls), load: changeOf(load) };
  });
  return {
    ...placeOf(tls),
    pairs: tls.pairs,
    failed_visits: { control: tls.control_failed, treatment: tls.treatment_failed },
    tls: changeOf(tls),
    first_response: changeOf(response),
    load: changeOf(load),
    journeys,
    distributions: { tls: spreadOf(tls), first_response: spreadOf(response), load: spreadOf(load) },
  };
}

/** Cells that differ only in their network follow each other, the quickest network first. */
export function browserCellsOf(rows: readonly MeasureRow[]): StoredBrowserCell[] {
  const cells = [...Map.groupBy(rows, (row) => JSON.stringify(placeOf(row))).values()].map(cellOf);
  const series = Map.groupBy(cells, (cell) =>
    JSON.stringify([cell.arm, cell.setups, cell.target, cell.verification, cell.region, cell.browser, cell.device]),
  );
  const typicalMs = ({ distributions }: StoredBrowserCell): number => distributions.tls.control[9] ?? Number.MAX_VALUE;
  return [...series.values()].flatMap((group) => group.sort((a, b) => typicalMs(a) - typicalMs(b)));
}

/** Every arm against control, in each cell that probes have measured. It reads only public views. */
export async function readBrowserCells(
  store: Store,
  { from, to, region = '' }: Pick<Scope, 'from' | 'to' | 'region'> = {},
  signal?: AbortSignal,
): Promise<StoredBrowserCell[]> {
  const parameters = { from: sqlTime(from ?? 0), to: sqlTime(to ?? endOfTime), region };
  return browserCellsOf(await store.rows<MeasureRow>(readQuery('compare-browsers'), parameters, { signal }));
}
