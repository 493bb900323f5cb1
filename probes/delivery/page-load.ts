import type { RecordedRequest, RecordedStep } from '../../model/visit.ts';
import type { Reporter } from './check-record.ts';
import { attributesOf, errorTypeOf, resourceLogsOf, serverOf, traceIdOf, unixNanos } from './otlp.ts';

/** A row of `page_loads`. What is unknown is null or left out. */
export interface PageLoad extends Reporter {
  /** Milliseconds since 1970. */
  readonly time_ms: number;
  readonly source: 'probe' | 'beacon';
  /** A UUID. */
  readonly visit_id: string;
  readonly ok: boolean;
  readonly region?: string | null;
  readonly journey?: string | null;
  readonly page_index?: number | null;
  readonly browser?: string | null;
  readonly browser_version?: string | null;
  readonly network?: string | null;
  readonly network_emulated?: boolean;
  readonly device?: string | null;
  readonly device_emulated?: boolean;
  readonly verification?: string | null;
  readonly arm?: string | null;
  /** The probe entered by the arm's own port. */
  readonly arm_chosen?: boolean;
  readonly connection_id?: string | null;
  readonly intended_resumed?: boolean | null;
  readonly connect_us?: number | null;
  readonly tls_us?: number | null;
  readonly first_response_us?: number | null;
  readonly load_us?: number | null;
  readonly error?: string | null;
  readonly target?: string | null;
  readonly url?: string | null;
  /** Forwarded, and not stored. */
  readonly method?: string | null | undefined;
  readonly status?: number | null;
  readonly screenshot?: string | null;
  readonly pair_id?: string | null;
  readonly arm_setup?: string | null;
  readonly lcp_us?: number | null;
  readonly cls?: number | null;
  readonly retried?: boolean | null;
  readonly failed_step?: string | null;
  /** These three describe the whole visit. They are set on the page that failed, or else on the last. */
  readonly steps?: readonly RecordedStep[];
  readonly requests?: readonly RecordedRequest[];
  /** Base64. */
  readonly screenshot_jpeg?: string;
}

const standardNames: Readonly<Record<string, string>> = {
  browser: 'user_agent.name',
  browser_version: 'user_agent.version',
  url: 'url.full',
  method: 'http.request.method',
  status: 'http.response.status_code',
};

function logRecord({ time_ms, source, steps, requests, ...fields }: PageLoad): object {
  const all = { ...fields, steps: steps && JSON.stringify(steps), requests: requests && JSON.stringify(requests) };
  const named = Object.entries(all).map(([field, value]) => [
    standardNames[field] ?? `firstflight.${field}`,
    typeof value === 'number' && field !== 'cls' ? Math.round(value) : value,
  ]);
  const isProbe = source === 'probe';
  return {
    timeUnixNano: unixNanos(time_ms),
    eventName: 'firstflight.page_load',
    ...(isProbe && { traceId: traceIdOf(fields.visit_id) }),
    attributes: attributesOf({
      ...Object.fromEntries(named),
      ...serverOf(fields.url ?? fields.target),
      'error.type': fields.ok ? null : errorTypeOf(fields.error ?? ''),
      'user_agent.synthetic.type': isProbe ? 'test' : null,
    }),
  };
}

/** The JSON body of a POST to an OTLP/HTTP receiver's /v1/logs. */
export function encodePageLoads(pages: readonly PageLoad[]): string {
  const resourceLogs = [...Map.groupBy(pages, (page) => page.source)].map(([source, group]) =>
    resourceLogsOf(source, group.map(logRecord)),
  );
  return JSON.stringify({ resourceLogs });
}
