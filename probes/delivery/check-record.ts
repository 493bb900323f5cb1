import { attributesOf, resourceLogsOf, serverOf, unixNanos } from './otlp.ts';

/** Who made a record. An agent gives its name and period, and a single run its id. */
export interface Reporter {
  readonly agent?: string | null | undefined;
  /** About how long until the agent reports the same thing again. */
  readonly period_s?: number | null | undefined;
  readonly run_id?: string | null | undefined;
}

/** A row of `certificate_checks`: one kind of key at one site. What is unknown is null or left out. */
export interface CheckRecord extends Reporter {
  /** Milliseconds since 1970, like the other two times. */
  readonly time_ms: number;
  /** A UUID. */
  readonly check_id: string;
  readonly region: string;
  readonly target: string;
  readonly arm: string | null;
  readonly address: string | null;
  readonly key: string;
  readonly result: 'ok' | 'failed' | 'not_offered';
  readonly problem: string | null;
  readonly warning: string | null;
  readonly duration_us: number;
  /** The rest is known only if a handshake completed. */
  readonly tls_us?: number | null;
  readonly tls_version?: string | null;
  readonly cipher?: string | null;
  readonly key_exchange?: string | null;
  readonly key_type?: string | null;
  /** JSON: the certificates as sent, leaf first. */
  readonly chain?: string | null;
  /** These three are of the first certificate to expire on the path that browsers use. */
  readonly expiring_subject?: string | null;
  readonly valid_from_ms?: number | null;
  readonly expires_ms?: number | null;
}

const standardNames: Readonly<Record<string, string>> = {
  tls_version: 'tls.protocol.version',
  cipher: 'tls.cipher',
  key_exchange: 'tls.curve',
};

function logRecord({ time_ms, ...fields }: CheckRecord): object {
  const named = Object.entries(fields).map(([field, value]) => [standardNames[field] ?? `firstflight.${field}`, value]);
  return {
    timeUnixNano: unixNanos(time_ms),
    eventName: 'firstflight.certificate_check',
    attributes: attributesOf({
      ...Object.fromEntries(named),
      ...serverOf(fields.target),
      'tls.established': Boolean(fields.chain),
      'tls.protocol.name': fields.tls_version && 'tls',
      'error.type': fields.result !== 'failed' ? null : fields.chain ? 'certificate' : 'handshake',
    }),
  };
}

/** The JSON body of a POST to an OTLP/HTTP receiver's /v1/logs. */
export function encodeChecks(checks: readonly CheckRecord[]): string {
  return JSON.stringify({ resourceLogs: [resourceLogsOf('check', checks.map(logRecord))] });
}
