// Reads what the script sends. Anyone can send it, and browsers mark what they did not measure in several ways.
import { z } from 'zod';
import type { PageLoad } from '../delivery/page-load.ts';

/** Milliseconds from the start of the navigation. Safari has given small negative ones. */
const stamp = z.number().min(-60_000).max(3_600_000).optional();

// Other keys are dropped, not refused: browsers keep an older or newer script in their cache.
const reportSchema = z.object({
  fetchStart: stamp,
  workerStart: stamp,
  connectStart: stamp,
  secureConnectionStart: stamp,
  connectEnd: stamp,
  responseStart: stamp.nonoptional(),
  loadEventStart: stamp,
  transferSize: z.number().min(0).optional(),
  responseStatus: z.int().min(0).max(999).optional(),
  connection: z.guid().optional(),
});

type Report = z.output<typeof reportSchema>;
export type Timings = Required<Pick<PageLoad, 'connection_id' | 'tls_us' | 'first_response_us' | 'load_us' | 'status'>>;

const positiveUs = (ms: number): number | null => (Math.round(ms * 1000) > 0 ? Math.round(ms * 1000) : null);

/**
 * A handshake is known only if the page waited for all of it, which shows as some TCP time before it.
 * - On a reused or preconnected connection, the three stamps are equal.
 * - If a preconnect was still in its handshake, Chromium moves both starts up to the request: only a part is left.
 * - Safari gives 0 for secureConnectionStart.
 */
function tlsUsOf({
  connectStart = 0,
  secureConnectionStart = 0,
  connectEnd = 0,
  responseStart,
}: Report): number | null {
  const isWhole = connectStart > 0 && secureConnectionStart > connectStart && connectEnd <= responseStart;
  return isWhole ? positiveUs(connectEnd - secureConnectionStart) : null;
}

/** The timings in a report, or undefined if `body` is no report. */
export function readReport(body: string): Timings | undefined {
  let report: Report;
  try {
    report = reportSchema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
  const { transferSize = 0, workerStart = 0, responseStart, loadEventStart = 0, responseStatus = 0 } = report;
  // A page from the cache or a service worker carries the Server-Timing of an earlier connection.
  const isFromNetwork = transferSize > 0 && workerStart <= 0;
  return {
    connection_id: (isFromNetwork && report.connection?.toLowerCase()) || null,
    tls_us: isFromNetwork ? tlsUsOf(report) : null,
    first_response_us: positiveUs(responseStart),
    load_us: loadEventStart >= responseStart ? positiveUs(loadEventStart) : null,
    status: responseStatus >= 100 ? responseStatus : null,
  };
}
