// The change detector's sample, taken from a simulated site in memory. tests/integration/experiment/harm-simulation.test.ts
// holds it to the same counts as sample.sql.
import { detect } from '../../../experiment/verdict/recent/detect.ts';
import { fates, type RecentSample, type SampleCell, sliceOf } from '../../../experiment/verdict/recent/periods.ts';
import { blocksOf, recordsPerBlock, recordsPerLook } from '../../../experiment/verdict/recent/sample.ts';
import { defaults } from '../simulation.ts';
import { edgeNames, families, networks } from '../visitors.ts';
import { countBefore, fingerprintOf, fingerprints, type LivedSite } from './site.ts';

const names = new Map(families.slice(0, -1).map(({ ja4, name }) => [ja4, name]));
const spareMs = 10_000;

export function samplerOf(site: LivedSite, most = recordsPerLook.verdict) {
  const { visits, times, outcomes } = site;
  const owners = Int32Array.from(visits, ({ client }) => client.index);
  const kinds = Int32Array.from(visits, (visit) => {
    const { stage, treated, client } = visit;
    return (((stage * 2 + +treated) * 2 + client.edge) * 8 + client.network) * 8 + fingerprintOf(visit);
  });
  // By client.
  const [servedMs, lastMs] = [new Float64Array(site.clients), new Float64Array(site.clients)];
  const [hurtIn, servedIn] = [new Int8Array(site.clients), new Int8Array(site.clients)];

  function cellsOf(first: number, end: number, isSliced: boolean): SampleCell[] {
    for (let at = first; at < end; at++) {
      servedMs[owners[at]] = 0;
      hurtIn[owners[at]] = servedIn[owners[at]] = -1;
    }
    for (let at = first; at < end; at++) {
      lastMs[owners[at]] = times[at];
      if (outcomes[at] === 0) servedMs[owners[at]] = times[at];
    }
    const cells: SampleCell[] = [];
    const slices: number[][][] = [];
    function count(at: number, slice: number) {
      let counts = (slices[slice] ??= [])[kinds[at]];
      if (!counts) {
        const { stage, treated, client } = visits[at];
        counts = slices[slice][kinds[at]] = fates.map(() => 0);
        const [edge, network] = [edgeNames[client.edge], networks[client.network]];
        const [arm, fingerprint] = [treated ? 'treatment' : 'control', fingerprints[kinds[at] % 8]];
        cells.push({ slice, stage, arm, edge, network, fingerprint, counts });
      }
      counts[outcomes[at]]++;
    }
    const sliceAt = (at: number) => (isSliced ? sliceOf(times[end - 1] - times[at]) : 0);
    for (let at = first; at < end; at++) {
      const client = owners[at];
      if (outcomes[at] > 0 && hurtIn[client] < 0 && times[at] > servedMs[client] + spareMs)
        count(at, (hurtIn[client] = sliceAt(at)));
    }
    for (let at = first; at < end; at++) {
      const client = owners[at];
      if (outcomes[at] > 0 || (times[at] < servedMs[client] && lastMs[client] <= servedMs[client] + spareMs)) continue;
      const slice = sliceAt(at);
      if (slice !== servedIn[client] && slice !== hurtIn[client]) count(at, (servedIn[client] = slice));
    }
    return cells;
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
