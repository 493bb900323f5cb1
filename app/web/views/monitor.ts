import type { Config } from '../../../model/config/index.ts';
import { clockSlackMs } from '../../../probes/monitor/latest.ts';
import { type Answer, ask } from '../../../queries/dashboard.ts';
import { namedQuery, readQuery } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { dayMs, parametersOf, type Scope, stepFor } from '../../../queries/scope.ts';
import { failedVisits, type FailureKind, type JourneyKey } from './failed-visits.ts';
import { type FilterChoices, choicesOf, type View, type ViewFilters } from './view.ts';

export interface AvailabilityRow extends JourneyKey {
  readonly visits: number;
  readonly failed: number;
  readonly percent_low: number;
  readonly percent_high: number;
  readonly too_small: boolean;
}

export interface VisitsRow extends JourneyKey, Pick<AvailabilityRow, 'visits' | 'failed'> {
  readonly start: string;
  readonly load_p50_ms: number | null;
}

export interface ProbesData {
  readonly from: string;
  readonly to: string;
  readonly step_ms: number;
  readonly availability: Answer<AvailabilityRow>;
  readonly visits: Answer<VisitsRow>;
  readonly failures: Answer<FailureKind>;
}

type Values = Record<string, string | number>;
const valuesOf = (scope: Scope, { target = '', journey = '' }: ViewFilters): Values => ({
  ...parametersOf(scope),
  target,
  journey,
});

export function probeRangeOf(config: Config, filters: ViewFilters): Scope & { to: Date } {
  const scope = scopeOf(config, {
    ...filters,
    from: filters.from === 'all' ? undefined : filters.from || (filters.to ? undefined : '24h'),
  });
  const to = scope.to ?? new Date(Date.now() + clockSlackMs);
  return { ...scope, to, from: scope.from ?? (filters.from ? undefined : new Date(to.getTime() - dayMs)) };
}

export const probes: View<ProbesData | null> = async (context, filters, signal) => {
  const { admin, config } = context;
  const scope = probeRangeOf(config, filters);
  type Extent = { first: string | null; last: string; visits: number };
  const [extent] = await admin.rows<Extent>(readQuery('dashboard/probe-extent'), valuesOf(scope, filters), { signal });
  if (!extent?.first) return null;
  // The axis runs to the end of the range, so that a region that has fallen silent shows as a gap.
  const toMs = Math.max(Date.parse(extent.last), Math.min(Date.now(), scope.to.getTime()));
  const stepMs = Math.min(
    dayMs,
    stepFor(toMs - Date.parse(extent.first), Math.min(48, Math.max(12, extent.visits / 6))),
  );
  const values = valuesOf({ ...scope, stepMs }, filters);
  const [availability, visits, failures] = await Promise.all([
    ask<AvailabilityRow>(admin, namedQuery('probe-availability').sql, values, signal),
    ask<VisitsRow>(admin, readQuery('dashboard/visits'), values, signal),
    failedVisits(context, values, signal),
  ]);
  const rows = availability.rows.filter((row) =>
    (['target', 'journey'] as const).every((key) => !filters[key] || row[key] === filters[key]),
  );
  const range = { from: new Date(scope.from ?? extent.first).toISOString(), to: new Date(toMs).toISOString() };
  return { ...range, step_ms: stepMs, availability: { ...availability, rows }, visits, failures };
};

export const probeChoices: View<FilterChoices> = async ({ admin }, _filters, signal) =>
  choicesOf(await admin.rows(readQuery('dashboard/probe-choices'), {}, { signal }));
