import type { HTTPResponse } from 'puppeteer-core';

export interface ConnectionFacts {
  readonly connect_us: number | null;
  readonly tls_us: number | null;
  readonly connection_id: string | null;
  readonly arm: string | null;
  /** What the edge said about the TLS session. */
  readonly resumed: boolean | null;
}

export const unknownConnection: ConnectionFacts = {
  connect_us: null,
  tls_us: null,
  connection_id: null,
  arm: null,
  resumed: null,
};

/** Chromium marks a phase that did not happen with -1, Firefox with 0 or with equal stamps. */
export function spanUs(startMs: number | undefined, endMs: number | undefined): number | null {
  if (startMs === undefined || endMs === undefined || startMs <= 0) return null;
  const micros = Math.round((endMs - startMs) * 1000);
  return micros > 0 ? micros : null;
}

/** The description of one metric of a Server-Timing header. The edge appends its own, so the last one counts. */
export function serverTiming(header: string | undefined, metric: string): string | null {
  const matches = (header ?? '').matchAll(new RegExp(`(?:^|[,\\n])\\s*${metric};\\s*desc="?([\\w.-]+)`, 'g'));
  return [...matches].at(-1)?.[1] ?? null;
}

/**
 * The connection's times, from the browser's network events, and the edge's Server-Timing. Navigation Timing has the
 * same stamps, but only for the last request of a redirect chain, which reuses the connection: after a login it would
 * show no handshake.
 */
export function connectionFacts(response: HTTPResponse | null): ConnectionFacts {
  // A cached response carries the header of an earlier connection.
  if (!response || response.fromCache() || response.fromServiceWorker()) return unknownConnection;
  const timing = response.timing();
  const header = response.headers()['server-timing'];
  const resumed = serverTiming(header, 'ff-resumed');
  return {
    connect_us: spanUs(timing?.connectStart, timing?.sslStart),
    tls_us: spanUs(timing?.sslStart, timing?.connectEnd),
    connection_id: serverTiming(header, 'ff-connection'),
    arm: serverTiming(header, 'ff-arm'),
    resumed: resumed === 'true' ? true : resumed === 'false' ? false : null,
  };
}
