// From rounds of visits to the cells of the table. queries/compare-browsers.sql applies the same rules to stored rows.
import { controlArm } from '../../model/record.ts';
import type { ByArm, Change } from '../../model/verdict.ts';
import type { BrowserCell, JourneyChange } from '../../queries/browsers/cell.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { leastPairs, pairedChange } from '../../queries/stats/paired.ts';
import type { RecordedPage } from '../browser/recorder.ts';

export type TimedPage = Pick<RecordedPage, 'tls_us' | 'first_response_us' | 'load_us'>;

export interface TimedVisit {
  readonly pages: readonly TimedPage[];
  readonly error: string | undefined;
}

/** One journey, walked once in each arm. */
export interface Round {
  readonly journey: string;
  readonly visits: ReadonlyMap<string, TimedVisit>;
}

interface Pair extends ByArm<TimedVisit> {
  readonly journey: string;
}

export type Measures = Pick<BrowserCell, 'pairs' | 'failed_visits' | 'tls' | 'first_response' | 'load' | 'journeys'>;

/** After this many failed pairs in a row, more of them would tell nothing new. */
const failuresToGiveUp = 5;

function pairsOf(rounds: readonly Round[], arm: string): Pair[] {
  return rounds.flatMap(({ journey, visits }) => {
    const [control, treatment] = [visits.get(controlArm), visits.get(arm)];
    return control && treatment ? [{ journey, control, treatment }] : [];
  });
}

const succeeded = ({ control, treatment }: Pair): boolean =>
  control.error === undefined && treatment.error === undefined;

function changeIn(
  pairs: readonly Pair[],
  microsOf: (pages: readonly TimedPage[]) => number | null | undefined,
): Change {
  const times = pairs.flatMap((pair) => {
    const [control, treatment] = [microsOf(pair.control.pages), microsOf(pair.treatment.pages)];
    return control && treatment ? [{ control: control / 1000, treatment: treatment / 1000 }] : [];
  });
  return pairedChange(times);
}

function wholeJourney(journey: string, pairs: readonly Pair[]): JourneyChange {
  const alike = pairs.filter(({ control, treatment }) => control.pages.length === treatment.pages.length);
  return {
    journey,
    pairs: pairs.length,
    // A page that made no handshake spent no time on one, whereas a missing load time is unknown.
    tls: changeIn(alike, (pages) => sum(pages.map(({ tls_us }) => tls_us ?? 0))),
    load: changeIn(alike, (pages) => sum(pages.map(({ load_us }) => load_us ?? NaN))),
  };
}

export function measuresOf(rounds: readonly Round[], arm: string): Measures {
  const all = pairsOf(rounds, arm);
  const good = all.filter(succeeded);
  const failedIn = (side: keyof ByArm<unknown>): number => all.filter((pair) => pair[side].error !== undefined).length;
  const long = Map.groupBy(
    all.filter(({ treatment }) => treatment.pages.length > 1),
    ({ journey }) => journey,
  );
  return {
    pairs: good.length,
    failed_visits: { control: failedIn('control'), treatment: failedIn('treatment') },
    tls: changeIn(good, ([first]) => first?.tls_us),
    first_response: changeIn(good, ([first]) => first?.first_response_us),
    load: changeIn(good, ([first]) => first?.load_us),
    journeys: [...long.keys()].sort().map((journey) => wholeJourney(journey, long.get(journey)!.filter(succeeded))),
  };
}

/** Half the width of the interval in ms, or infinity while there is none. */
export function precisionOf(change: Change): number {
  return change.kind === 'measured' ? (change.change_ms.high - change.change_ms.low) / 2 : Infinity;
}

/** Whether an arm needs more pairs of a journey, has enough, or keeps failing in it. */
export function stateOf(
  rounds: readonly Round[],
  arm: string,
  journey: string,
  precisionMs: number,
): 'open' | 'precise' | 'failing' {
  const all = pairsOf(rounds, arm);
  const own = all.filter((pair) => pair.journey === journey);
  if (own.length >= failuresToGiveUp && !own.slice(-failuresToGiveUp).some(succeeded)) return 'failing';
  if (own.filter(succeeded).length < leastPairs) return 'open';
  return precisionOf(changeIn(all.filter(succeeded), ([first]) => first?.tls_us)) <= precisionMs ? 'precise' : 'open';
}
