// The share of its time for which a cell works, and does not wait on the network. It decides who may run beside it.
import { sum } from '../../queries/stats/clusters.ts';
import type { VisitResult } from '../agent/prober.ts';
import type { DeviceProfile } from '../link/device.ts';

/** A page waits for at least TCP, TLS, its HTML and what that names. */
const roundTripsPerPage = 4;
/** About what it takes a browser to open a window, draw a page and close the window. */
const workPerVisitMs = 500;
/** About what a browser that loads a page does between two round trips. */
const workPerRoundTripMs = 25;
/** Of a core, for the process that drives a browser. A device's limit does not cover it. */
const driverShare = 0.1;

/** Before the first visit. */
export function expectedShare(rttMs: number): number {
  return workPerVisitMs / (workPerVisitMs + roundTripsPerPage * rttMs);
}

/** Undefined if no visit was made. */
export function measuredShare(visits: readonly Pick<VisitResult, 'durationMs' | 'pages'>[]): number | undefined {
  const waits = visits.flatMap(({ pages }) =>
    pages.map(({ connect_us, load_us }) => {
      // The TCP handshake takes one round trip, on a real network too.
      const rttMs = (connect_us ?? 0) / 1000;
      return (((load_us ?? 0) / 1000) * rttMs) / (rttMs + workPerRoundTripMs);
    }),
  );
  const allMs = sum(visits.map(({ durationMs }) => durationMs));
  return allMs > 0 ? Math.max(0.05, 1 - sum(waits) / allMs) : undefined;
}

/** A slow device is held to part of a core, so it leaves the rest to others even while it works. */
export function shareOn(device: DeviceProfile | undefined, share: number): number {
  return device ? share * (device.cpuPercent / 100 + driverShare) : share;
}
