// The change detector's sample, taken from a simulated site in memory. tests/integration/experiment/harm-simulation.test.ts
// holds it to the same counts as sample.sql.
import { detect } from '../../../experiment/verdict/recent/detect.ts';
import {
  histories,
  type History,
  outcomes,
  reachMsOf,
  type RecentSample,
  type SampleCell,
  sliceOf,
} from '../../../experiment/verdict/recent/periods.ts';
import { blocksOf, recordsPerBlock, recordsPerCheck } from '../../../experiment/verdict/recent/sample.ts';
import { defaults } from '../simulation.ts';
import { edgeNames, families, networks } from '../visitors.ts';
import { countBefore, fingerprints, type LivedSite } from './site.ts';

const names = new Map(families.slice(0, -1).map(({ ja4, name }) => [ja4, name]));
const ciphers = fingerprints.map((ja4) => fingerprints.findIndex((other) => other.slice(11, 23) === ja4.slice(11, 23)));
const [served, hungUp, silent] = (['served', 'hung_up', 'silent'] as const).map((name) => outcomes.indexOf(name));
const spareMs = 10_000;

/** One client's minute. `weight` is above 0 where that is a device's present state, and higher for a worse one. */
interface Entry {
  readonly at: number;
  readonly history: number;
  readonly weight: number;
}

export function samplerOf(site: LivedSite, most = recordsPerCheck.verdict) {
  const { visits, times } = site;
  const codes = Uint8Array.from(visits, ({ outcome }) => outcomes.indexOf(outcome));
  const kinds = Int32Array.from(
    visits,
    ({ stage, treated, client, fingerprint }, at) =>
      (((((stage * 2 + +treated) * 2 + client.edge) * 8 + client.network) * 8 + fingerprint) * 8 + codes[at]) * 8,
  );
  const byClient: number[][] = Array.from({ length: site.clients }, () => []);
  visits.forEach(({ client }, at) => byClient[client.index].push(at));
  const isServed = (at: number) => codes[at] === served && !visits[at].secondChance;

  function entriesOfDevice(all: number[]): Entry[] {
    const requests = all.filter(isServed).map((at) => times[at]);
    const servedMs = requests.at(-1) ?? 0;
    let passed = 0;
    const attempts = all.filter((at) => {
      while (requests[passed] <= times[at]) passed++;
      const isDoubtful = !visits[at].secondChance && (codes[at] === hungUp || codes[at] === silent);
      return !isDoubtful || passed === 0 || times[at] > requests[passed - 1] + spareMs;
    });
    const own = attempts.filter((at) => !visits[at].secondChance);
    const failures = own.filter((at) => times[at] > servedMs);
    const chances = attempts.filter((at) => visits[at].secondChance && times[at] > servedMs);
    const rescue = chances.find((at) => codes[at] === served);
    const latestMs = failures.length > 0 ? times[failures[0]] : servedMs;
    function historyOf(at: number): History {
      const usual = requests[0] < times[at] - spareMs ? 'regular' : 'stranger';
      if (times[at] <= servedMs) return usual;
      if (chances.length > 0 && (rescue === undefined || ![served, silent].includes(codes[chances[0]])))
        return 'unhelped';
      const lastMs = times[failures.at(-1)!];
      const keepsFailing =
        chances.length > 0 ? lastMs > times[rescue] : failures.length >= 3 && lastMs > times[at] + 60_000;
      return usual === 'regular' && keepsFailing ? 'lost' : chances.length > 0 ? 'rescued' : usual;
    }
    return own
      .filter((at) => times[at] <= latestMs)
      .map((at) => {
        const history = histories.indexOf(historyOf(at));
        return { at, history, weight: times[at] < latestMs ? 0 : times[at] > servedMs ? 2 + history : 1 };
      });
  }

  /** The entry at which the client counts comes first. */
  function entriesOfClient(all: number[]): Entry[] {
    const minutes = new Set<number>();
    return [...Map.groupBy(all, (at) => ciphers[visits[at].fingerprint]).values()]
      .flatMap(entriesOfDevice)
      .sort((a, b) => b.weight - a.weight || times[b.at] - times[a.at] || codes[a.at] - codes[b.at])
      .filter(({ at }) => minutes.size < minutes.add(Math.floor(times[at] / 60_000)).size);
  }

  /** By visit: its place in `kinds` with its history, or -1 if it does not count; and whether its client counts there. */
  const [keys, isLatest] = [new Int32Array(visits.length).fill(-1), new Uint8Array(visits.length)];
  const range = { first: 0, end: 0 };
  /** Works out again only the clients that the range has gained or lost a connection of. */
  function moveTo(first: number, end: number) {
    const touched = new Set<number>();
    const isApart = first >= range.end || end <= range.first;
    for (const [a, b] of isApart
      ? [[first, end]]
      : [
          [first, range.first],
          [end, range.end],
        ])
      for (let at = Math.min(a, b); at < Math.max(a, b); at++) touched.add(visits[at].client.index);
    for (const client of touched) {
      const all = byClient[client].filter((at) => first <= at && at < end);
      for (const at of all) keys[at] = -1;
      entriesOfClient(all).forEach(
        ({ at, history }, turn) => ([keys[at], isLatest[at]] = [kinds[at] + history, +!turn]),
      );
    }
    Object.assign(range, { first, end });
  }

  const found: { visits: number; clients: number; slice: number }[] = new Array((site.stages.length + 1) * 4 * 8 ** 4);
  function cellsOf(first: number, end: number, isSliced: boolean): SampleCell[] {
    moveTo(first, end);
    const cells = [];
    const sizes = fingerprints.map(() => 0);
    for (let at = first, slice = 0, sliceEndsMs = 0; at < end; at++) {
      if (keys[at] < 0) continue;
      if (isSliced && times[at] >= sliceEndsMs) {
        slice = sliceOf(times[end - 1] - times[at]);
        sliceEndsMs = times[end - 1] - reachMsOf(slice - 1) - 1;
      }
      let cell = found[keys[at]];
      if (cell?.slice !== slice) {
        const { stage, treated, client, fingerprint } = visits[at];
        const [arm, edge, network] = [
          treated ? 'treatment' : 'control',
          edgeNames[client.edge],
          networks[client.network],
        ];
        const codesOf = { outcomeCode: codes[at], historyCode: keys[at] % 8 };
        cell = found[keys[at]] = {
          slice,
          stage,
          arm,
          edge,
          network,
          fingerprint: fingerprints[fingerprint],
          ...codesOf,
          visits: 0,
          clients: 0,
        } as SampleCell;
        cells.push([cell, keys[at], fingerprint]);
      }
      cell.visits++;
      cell.clients += isLatest[at];
      sizes[(keys[at] >> 6) % 8]++;
    }
    return cells.map(([cell, key, fingerprint]) => {
      found[key] = undefined;
      return sizes[fingerprint] >= 3 ? cell : { ...cell, fingerprint: '' };
    });
  }

  const minuteOf = (at: number) => times[at] - (times[at] % 60_000);
  const blocks = new Map<string, SampleCell[]>();
  /** When the first `end` visits have come. */
  function sampleAt(end: number): RecentSample {
    const first = Math.max(0, end - most);
    const past = blocksOf(minuteOf(0), minuteOf(first)).map(({ fromMs, toMs }) => {
      const from = countBefore(site, fromMs);
      const to = Math.min(from + recordsPerBlock, countBefore(site, toMs));
      if (!blocks.has(`${from} ${to}`)) blocks.set(`${from} ${to}`, cellsOf(from, to, false));
      return blocks.get(`${from} ${to}`)!;
    });
    return { newestMs: times[end - 1], recent: cellsOf(first, end, true), past, families: names };
  }
  const recentAt = (end: number) => detect(sampleAt(end), site.stages.slice(0, visits[end - 1].stage), defaults);
  return { sampleAt, recentAt };
}
