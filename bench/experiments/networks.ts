// Handshake times over emulated networks.
import { CheckError } from '../../model/errors.ts';
import type { NetworkProfile } from '../../probes/link/profiles.ts';
import { type Histogram, mergeHistograms, quantileOf } from '../load/histogram.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { difference, estimateOf, type Figure } from '../estimate.ts';
import type { Lab } from '../lab.ts';
import { describeLoadErrors, type Subject } from '../subject.ts';
import { type ClientKind, type LaneRun, lanesAllowed, openLanes } from './lanes.ts';

export interface NetworkRow {
  readonly network: string;
  readonly subject: string;
  readonly handshakes: number;
  readonly errors: number;
  readonly chain_bytes: number;
  /** Bytes that the server sent. */
  readonly handshake_bytes: number;
  /** Medians. */
  readonly handshake_us: Figure;
  readonly first_response_us: Figure;
  readonly handshake_p95_us: number | null;
  /** The first subject's median handshake less this one's. */
  readonly saved_us: Figure;
  readonly handshake_histogram: Histogram;
}

const day = 86_400_000;
type Rounds = readonly (readonly LaneRun[])[];
export const total = (rounds: Rounds, of: (run: LaneRun) => number): number => sum(rounds.flat().map(of));
export const byRound = (
  rounds: Rounds,
  of: (run: LaneRun) => Histogram,
  summary: (all: Histogram) => number | null,
): Figure => estimateOf(rounds.map((runs) => summary(mergeHistograms(runs.map(of)))));
const median = (histogram: Histogram): number | null => quantileOf(histogram, 0.5);

/** Passes on the runs' warnings, and throws if no fetch succeeded. */
export function checked(lab: Lab, label: string, runs: LaneRun[]): LaneRun[] {
  if (runs.every((run) => run.completed === 0))
    throw new CheckError(`no fetch with ${label} succeeded: ${describeLoadErrors(runs[0]!)}`);
  for (const warning of runs.flatMap((run) => run.warnings)) lab.warn(warning, label);
  return runs;
}

async function measureNetwork(
  lab: Lab,
  subjects: readonly Subject[],
  profile: NetworkProfile | undefined,
  handshakes: number,
  client: ClientKind,
): Promise<NetworkRow[]> {
  const network = profile?.name ?? 'real';
  const leastEach = client === 'node' ? 2 : 1;
  // On a slow network, rounds that are too small to fill the lanes would only add waiting.
  const filled = Math.floor(handshakes / (lanesAllowed(profile) * leastEach));
  const rounds = Math.min(lab.effort.rounds, Math.max(5, filled));
  const inRound = (round: number): number => Math.ceil((handshakes - round) / rounds);
  const lanes = await openLanes(lab, client, profile, { connections: inRound(0), leastEach });
  const planFor = ({ server }: Subject, connections: number) =>
    ({ connections, method: 'HEAD', path: server.pathFor(0), durationMs: day, timeoutMs: 60_000 }) as const;
  // Node's first handshake of each kind compiles code.
  if (client === 'node') for (const subject of subjects) await lanes.run(subject, planFor(subject, lanes.count));
  const run = async (subject: Subject, round: number): Promise<LaneRun[]> =>
    checked(lab, subject.label, await lanes.run(subject, planFor(subject, inRound(round))));
  const results = await lab.interleave(`${handshakes} handshakes on ${network}`, subjects, run, rounds);
  await lanes.check();
  const medians = results.map((rounds) => byRound(rounds, (run) => run.full_handshake_us, median));
  return results.map((rounds, index) => {
    const histogram = mergeHistograms(rounds.flat().map((run) => run.full_handshake_us));
    const count = total(rounds, (run) => run.full_handshakes);
    return {
      network,
      subject: subjects[index]!.label,
      handshakes: count,
      errors: total(rounds, (run) => run.connections - run.completed),
      chain_bytes: sum(subjects[index]!.negotiated.chain_bytes),
      handshake_bytes: total(rounds, (run) => run.full_handshake_bytes) / count,
      handshake_us: medians[index]!,
      first_response_us: byRound(rounds, (run) => run.first_response_us, median),
      handshake_p95_us: count >= 20 ? quantileOf(histogram, 0.95) : null,
      saved_us: index === 0 ? null : difference(medians[0], medians[index]),
      handshake_histogram: histogram,
    };
  });
}

/** Makes `handshakes` handshakes for each subject on each network. An undefined profile is the real network. */
export async function measureNetworks(
  lab: Lab,
  subjects: readonly Subject[],
  profiles: readonly (NetworkProfile | undefined)[],
  handshakes: number,
  client: ClientKind = 'generator',
): Promise<NetworkRow[]> {
  const rows: NetworkRow[] = [];
  for (const profile of profiles) {
    rows.push(...(await lab.scoped(() => measureNetwork(lab, subjects, profile, handshakes, client))));
  }
  return rows;
}
