// A slow client on LTE, against a server that is idle or under load.
import { networkProfiles } from '../../probes/link/profiles.ts';
import type { Figure } from '../estimate.ts';
import type { Lab } from '../lab.ts';
import { meanOf } from '../load/histogram.ts';
import { generate, mostConnections, type Subject } from '../subject.ts';
import { type LaneRun, openLanes } from './lanes.ts';
import { byRound, checked, total } from './networks.ts';
import { measureThroughput } from './throughput.ts';

export interface SlowClientRow {
  readonly subject: string;
  readonly slowdown: number;
  /** Other clients' fetches a second. */
  readonly background_rate: number;
  readonly fetches: number;
  readonly reuse_measured: number;
  /** Means. */
  readonly full_handshake_us: Figure;
  readonly fetch_us: Figure;
}

/**
 * Symantec's mobile test: 90 K at 68% reuse over LTE, while desktops fetch 200 K with no reuse. A run takes seconds
 * however short the others are, so its rounds have a limit.
 */
const mobile = { pageBytes: 90 * 1024, reuse: 0.68, backgroundBytes: 200 * 1024, mostRounds: 12 };
/** The desktops' load, as a share of the weakest subject's peak, so that every subject can bear it. */
const backgroundShare = 0.5;

async function underLoad<T>(lab: Lab, subject: Subject, rate: number, work: () => Promise<T>): Promise<T> {
  if (rate === 0) return work();
  const stop = new AbortController();
  const plan = { connections: mostConnections, durationMs: 600_000, rate, arrivals: 'poisson' } as const;
  const path = subject.server.pathFor(mobile.backgroundBytes);
  const background = generate(lab, subject, { ...plan, path }, { signal: stop.signal });
  const [result, { warnings }] = await Promise.all([work().finally(() => stop.abort()), background]);
  for (const warning of warnings) lab.warn(warning, `Background load on ${subject.label}`);
  return result;
}

export function measureSlowClient(
  lab: Lab,
  subjects: readonly Subject[],
  { slowdown, loaded }: { slowdown: number; loaded: boolean },
): Promise<SlowClientRow[]> {
  return lab.scoped(async () => {
    const peaks = loaded
      ? await measureThroughput(lab, subjects, [{ pageBytes: mobile.backgroundBytes, reuse: 0 }])
      : [];
    const weakest = Math.min(...peaks.map((peak) => peak.fetches_per_s!.estimate));
    const rates = loaded ? [0, Math.ceil(weakest * backgroundShare)] : [0];
    // The fewest connections in a lane. With 3, two resume; exactly 68% takes 25.
    const leastEach = lab.effort.runMs < 1000 ? 3 : 25;
    const lanes = await openLanes(lab, 'generator', networkProfiles.lte, { connections: 6 * leastEach, leastEach });
    const cases = rates.flatMap((rate) => subjects.map((subject) => ({ subject, rate })));
    const run = ({ subject, rate }: (typeof cases)[number]): Promise<LaneRun[]> => {
      const path = subject.server.pathFor(mobile.pageBytes);
      const plan = { connections: lanes.count * leastEach, reuse: mobile.reuse, slowdown, path, durationMs: 300_000 };
      return underLoad(lab, subject, rate, async () => checked(lab, subject.label, await lanes.run(subject, plan)));
    };
    const results = await lab.interleave(
      'Slow client on lte',
      cases,
      run,
      Math.min(lab.effort.rounds, mobile.mostRounds),
    );
    await lanes.check();
    return results.map((rounds, index) => ({
      subject: cases[index]!.subject.label,
      slowdown,
      background_rate: cases[index]!.rate,
      fetches: total(rounds, (run) => run.completed),
      reuse_measured: total(rounds, (run) => run.resumed_handshakes) / total(rounds, (run) => run.connections),
      full_handshake_us: byRound(rounds, (run) => run.full_handshake_us, meanOf),
      fetch_us: byRound(rounds, (run) => run.fetch_us, meanOf),
    }));
  });
}
