// One segment's handshake times in an arm against control: `speed`, and the plain quantiles.
import { controlArm } from '../../model/record.ts';
import {
  type ByArm,
  type Change,
  type HandshakeKind,
  type Changes,
  type NoAnswer,
  quantiles,
  type Segment,
} from '../../model/verdict.ts';
import { sum } from '../stats/clusters.ts';
import { netScale, timeScale } from '../stats/histogram.ts';
import { adjustedChange, quantileChange, quantileEvidence, type Quantiles } from '../stats/latency.ts';
import type { Level } from '../stats/sequence.ts';
import { clientsIn, pairsOf, type TimingsCell, unpaired } from './evidence.ts';
import type { Levels } from './levels.ts';

/** A kind of handshake is missing where no stage has it in both arms. */
export type Times = Readonly<Partial<Record<TimingsCell['handshakes'], Quantiles>>>;

/** The least share of handshakes with net times, which rollups of format 0 lack. Below it, the plain times say more. */
const leastNetShare = 0.05;

/** The quantiles of each kind of handshake. Several segments are each compared within themselves, as stages are. */
export function timesOf(timings: readonly TimingsCell[], arm: string): Times {
  const of = (kind: TimingsCell['handshakes']): Quantiles | undefined => {
    const own = timings.filter(({ handshakes }) => handshakes === kind);
    const pairs = [...Map.groupBy(own, ({ value }) => value).values()].flatMap((cells) => pairsOf(cells, arm));
    return pairs.length > 0 ? quantileEvidence(pairs, kind === 'net' ? netScale : timeScale) : undefined;
  };
  const [all, full, net] = [of('all'), of('full'), of('net')];
  const sizeOf = ({ p50 }: Quantiles): number => Math.min(p50.control.inTail, p50.treatment.inTail);
  return { all, full, net: full && net && sizeOf(net) >= leastNetShare * sizeOf(full) ? net : undefined };
}

/** One segment's clients with such a handshake, each once in every stage that has both arms, or in any stage if none has. */
export function timedClients(timings: readonly TimingsCell[], arm: string, kind: HandshakeKind): ByArm<number> {
  const cells = timings.filter(({ handshakes }) => handshakes === kind);
  const pairs = pairsOf(cells, arm);
  const inArm = (name: string): number => sum(cells.flatMap((cell) => (cell.arm === name ? cell.clients : [])));
  return pairs.length > 0 ? clientsIn(pairs) : { control: inArm(controlArm), treatment: inArm(arm) };
}

/** The full handshakes that make the p95: those of the farthest network classes that hold a twentieth between them. */
export function farthestOf(byNetwork: readonly TimingsCell[], arm: string): Times {
  const cells = byNetwork.filter(({ handshakes }) => handshakes !== 'all');
  // A class is named after its least round trip. The unknown one comes last.
  const distance = ({ value }: TimingsCell): number => (value ? parseInt(value) : -1);
  const countFrom = (least: number): number =>
    cells.reduce(
      (count, cell) => count + (cell.handshakes === 'full' && distance(cell) >= least ? sum(cell.totals) : 0),
      0,
    );
  const enough = (1 - quantiles.p95) * countFrom(-1);
  const nearest = Math.max(...[...new Set(cells.map(distance))].filter((least) => countFrom(least) >= enough));
  return timesOf(
    cells.filter((cell) => distance(cell) >= nearest),
    arm,
  );
}

function changesOf(evidence: Quantiles | undefined, level: Level, absent: NoAnswer): Changes {
  if (!evidence) return { p50: absent, p95: absent, p99: absent };
  const { p50, p95, p99 } = evidence;
  return { p50: quantileChange(p50, level), p95: quantileChange(p95, level), p99: quantileChange(p99, level) };
}

/** A segment's `speed` and `latency`. `noFull` is the answer where there are no full handshakes to compare. */
export function latencyOf(
  { all, full, net }: Times,
  levels: Levels,
  noFull = unpaired,
): Pick<Segment, 'speed' | 'latency'> {
  const speed: Change = full ? adjustedChange(full.p50, (net ?? full).p50, levels.speed) : noFull;
  return {
    speed,
    latency: { full: changesOf(full, levels.changes, noFull), all: changesOf(all, levels.changes, unpaired) },
  };
}
