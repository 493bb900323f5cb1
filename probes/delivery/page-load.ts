/** A row of `page_loads`. What is unknown is null or left out. */
export interface PageLoad {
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
  readonly connection_id?: string | null;
  readonly intended_resumed?: boolean | null;
  readonly connect_us?: number | null;
  readonly tls_us?: number | null;
  readonly first_response_us?: number | null;
  readonly load_us?: number | null;
  readonly error?: string | null;
  readonly target?: string | null;
  readonly url?: string | null;
  readonly status?: number | null;
  readonly screenshot?: string | null;
  readonly pair_id?: string | null;
  readonly arm_setup?: string | null;
}

const standardNames: Readonly<Record<string, string>> = {
  browser: 'user_agent.name',
  browser_version: 'user_agent.version',
  url: 'url.full',
  status: 'http.response.status_code',
};

function attribute(key: string, value: string | number | boolean): object {
  if (typeof value === 'number') return { key, value: { intValue: String(Math.round(value)) } };
  return { key, value: typeof value === 'string' ? { stringValue: value.toWellFormed() } : { boolValue: value } };
}

function logRecord({ time_ms, source, ...fields }: PageLoad): object {
  const attributes = Object.entries(fields).flatMap(([field, value]) =>
    value === null || value === undefined ? [] : [attribute(standardNames[field] ?? `firstflight.${field}`, value)],
  );
  if (source === 'probe') attributes.push(attribute('user_agent.synthetic.type', 'test'));
  return { timeUnixNano: `${Math.round(time_ms * 1000)}000`, eventName: 'firstflight.page_load', attributes };
}

/** The JSON body of a POST to an OTLP/HTTP receiver's /v1/logs. */
export function encodePageLoads(pages: readonly PageLoad[]): string {
  const resourceLogs = [...Map.groupBy(pages, (page) => page.source)].map(([source, group]) => ({
    resource: { attributes: [attribute('service.name', `firstflight.${source}`)] },
    scopeLogs: [{ scope: { name: 'firstflight' }, logRecords: group.map(logRecord) }],
  }));
  return JSON.stringify({ resourceLogs });
}
