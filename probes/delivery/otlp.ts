// OTLP's JSON encoding of values.

export type AttributeValue = string | number | boolean | null | undefined;

function anyValue(value: string | number | boolean): object {
  if (typeof value === 'number') return Number.isInteger(value) ? { intValue: String(value) } : { doubleValue: value };
  return typeof value === 'string' ? { stringValue: value.toWellFormed() } : { boolValue: value };
}

/** The values as OTLP attributes. Null and undefined ones are left out. */
export function attributesOf(values: Readonly<Record<string, AttributeValue>>): object[] {
  return Object.entries(values).flatMap(([key, value]) =>
    value === null || value === undefined ? [] : [{ key, value: anyValue(value) }],
  );
}

/** The log records of one service, as an element of `resourceLogs`. */
export function resourceLogsOf(service: string, logRecords: readonly object[]): object {
  const resource = { attributes: attributesOf({ 'service.name': `firstflight.${service}` }) };
  return { resource, scopeLogs: [{ scope: { name: 'firstflight' }, logRecords }] };
}

export const unixNanos = (timeMs: number): string => `${Math.round(timeMs * 1000)}000`;

/** A visit's id is its trace's too. */
export const traceIdOf = (visitId: string): string => visitId.replaceAll('-', '');

export function serverOf(url: string | null | undefined): Record<string, AttributeValue> {
  const { hostname, port, protocol } = URL.parse(url ?? '') ?? {};
  if (!hostname) return {};
  const usualPort = protocol === 'http:' ? 80 : 443;
  return { 'server.address': hostname.replace(/^\[|\]$/g, ''), 'server.port': Number(port || usualPort) };
}

/**
 * The `error.type` attribute, which must have few values: an HTTP status, a browser's own code, `timeout` or `_OTHER`.
 */
export function errorTypeOf(error: string): string {
  const [, status, code] =
    /HTTP (?:status )?(\d{3})\b|\b((?:net::ERR|(?:NS|SEC|SSL|MOZILLA_PKIX)_ERROR)_[A-Z\d_]+)/.exec(error) ?? [];
  return (
    status ?? code ?? (/timed out|timeout|deadline|(within|after|for) [\d.]+ s\b/i.test(error) ? 'timeout' : '_OTHER')
  );
}
