import { type Answer, ask } from '../../../queries/dashboard.ts';
import { readQuery } from '../../../queries/named.ts';
import { readStatus } from '../../../infra/host/status.ts';
import type { EdgeStatus, StackStatus } from '../../../model/status.ts';
import type { View } from './view.ts';

/** What the `up` on this machine says. A role that it does not run is missing. */
export interface LocalStatus extends Pick<
  StackStatus,
  'healthy' | 'problems' | 'warnings' | 'processes' | 'collector'
> {
  readonly edge: Partial<Pick<EdgeStatus, 'resumption_check'>>;
}

function localOf({ healthy, problems, warnings, processes, collector, edge }: StackStatus): LocalStatus {
  return { healthy, problems, warnings, processes, collector, edge: { resumption_check: edge?.resumption_check } };
}

export interface EdgeRow {
  readonly edge: string;
  readonly last_seen: string;
  readonly age_ms: number;
  readonly stopped: boolean;
  readonly split: string;
  readonly module: boolean;
}

export interface HealthData {
  readonly now: string;
  readonly local: LocalStatus | null;
  readonly stale_after_ms: number;
  /** Null while the store is away, when this page matters most. */
  readonly stored: {
    readonly edges: Answer<EdgeRow>;
    readonly deliveries: Answer<{ start: string; records: number; lag_s: number }>;
    readonly drops: Answer<{ origin: string; cause: string; times: number; records: number | null; last: string }>;
  } | null;
}

export const health: View<HealthData> = async ({ admin, config }, _filters, signal) => {
  const answer = <Row>(name: string): Promise<Answer<Row>> => ask(admin, readQuery(`dashboard/${name}`), {}, signal);
  const readStored = async (): Promise<HealthData['stored']> => ({
    edges: await answer('edges'),
    deliveries: await answer('deliveries'),
    drops: await answer('drops'),
  });
  const isUp = await admin.rows('SELECT 1', {}, { signal }).then(
    () => true,
    () => false,
  );
  const [status, stored] = await Promise.all([readStatus(config), isUp ? readStored() : null]);
  return {
    now: new Date().toISOString(),
    local: status ? localOf(status) : null,
    stale_after_ms: config.verdict.stale_after,
    stored,
  };
};
