import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expectationOf, inspect, namesInUse } from '../../../certs/check-config.ts';
import { summarise } from '../../../certs/summary.ts';
import type { CertificateSummary } from '../../../model/status.ts';
import type { Config } from '../../../model/config/index.ts';
import { layoutOf } from '../../../model/layout.ts';
import { type Answer, ask } from '../../../queries/dashboard.ts';
import { namedQuery, readQuery } from '../../../queries/named.ts';
import { dayMs, parametersOf, stepFor } from '../../../queries/scope.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { readStatus } from '../../../infra/host/status.ts';
import type { View } from './view.ts';

/** The file, if an agent on this machine took it and still keeps it. A remote agent chooses the name. */
export function screenshotFile(config: Config, name: string | null): string | undefined {
  if (!name || !/^[\w-]{1,64}\.jpg$/.test(name)) return undefined;
  const file = join(layoutOf(config.data_dir).probes, 'screenshots', name);
  return existsSync(file) ? file : undefined;
}

export interface AvailabilityRow {
  readonly region: string | null;
  readonly journey: string | null;
  readonly visits: number;
  readonly failed: number;
  readonly percent: number;
  readonly percent_low: number;
  readonly percent_high: number;
  readonly last_visit: string;
}

export interface VisitsRow extends Pick<AvailabilityRow, 'region' | 'journey' | 'visits' | 'failed'> {
  readonly start: string;
  readonly load_p50_ms: number | null;
}

export interface FailedPage extends Pick<AvailabilityRow, 'region' | 'journey'> {
  readonly time: string;
  readonly browser: string | null;
  readonly arm: string | null;
  readonly page_index: number | null;
  readonly url: string | null;
  readonly error: string | null;
  readonly screenshot: string | null;
}

export interface ProbesData {
  readonly now: string;
  readonly step_ms: number;
  readonly availability: Answer<AvailabilityRow>;
  readonly visits: Answer<VisitsRow>;
  readonly failures: Answer<FailedPage>;
}

export const probes: View<ProbesData | null> = async ({ admin, config }, filters, signal) => {
  const now = Date.now();
  const scope = scopeOf(config, { ...filters, from: filters.from === 'all' ? undefined : filters.from || '24h' }, now);
  const [extent] = await admin.rows<{ first: string | null; last: string; visits: number }>(
    `SELECT minOrNull(time) AS first, max(time) AS last, uniq(visit_id) AS visits FROM page_loads
     WHERE source = 'probe' AND time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}`,
    parametersOf(scope),
    { signal },
  );
  if (!extent?.first) return null;
  const spanMs = Date.parse(extent.last) - Date.parse(extent.first);
  const stepMs = Math.min(dayMs, stepFor(spanMs, Math.min(48, Math.max(6, extent.visits / 6))));
  const values = parametersOf({ ...scope, stepMs });
  const [availability, visits, failures] = await Promise.all([
    ask<AvailabilityRow>(admin, namedQuery('probe-availability').sql, values, signal),
    ask<VisitsRow>(admin, readQuery('dashboard/visits'), values, signal),
    ask<FailedPage>(admin, readQuery('dashboard/failed-pages'), values, signal),
  ]);
  const rows = failures.rows.map((row) =>
    screenshotFile(config, row.screenshot) ? row : { ...row, screenshot: null },
  );
  return { now: new Date(now).toISOString(), step_ms: stepMs, availability, visits, failures: { ...failures, rows } };
};

export interface CertificateRow {
  readonly name: string;
  readonly arms: readonly string[];
  /** `edge`: what the running edge serves. `file`: what the config's file holds. */
  readonly origin: 'edge' | 'file';
  /** Null if the file cannot be read here. */
  readonly summary: Pick<
    CertificateSummary,
    'key_type' | 'names' | 'issuer' | 'not_before' | 'not_after' | 'chain_bytes'
  > | null;
}

export const certificates: View<{ now: string; rows: CertificateRow[] }> = async ({ config, env }) => {
  const now = new Date();
  // After a bad renewal the edge keeps the old certificate, so the file is not what visitors get.
  const edge = (await readStatus(config))?.edge;
  const rows = namesInUse(config).map((name): CertificateRow => {
    const served = edge?.certificates.find((certificate) => certificate.name === name);
    const bundle = served ? undefined : inspect(config.certificates[name]!, env, expectationOf(config, now)).bundle;
    const found = served ?? (bundle && summarise(bundle));
    const arms = Object.entries(config.experiment.arms).filter(([, arm]) => arm.certificates.includes(name));
    const about = { name, arms: arms.map(([arm]) => arm), origin: served ? 'edge' : 'file' } as const;
    if (!found) return { ...about, summary: null };
    const { key_type, names, issuer, not_before, not_after, chain_bytes } = found;
    return { ...about, summary: { key_type, names, issuer, not_before, not_after, chain_bytes } };
  });
  return { now: now.toISOString(), rows };
};
