import { existsSync } from 'node:fs';
import type { Config } from '../../../model/config/index.ts';
import type { RecordedRequest, RecordedStep } from '../../../model/visit.ts';
import { type Answer, ask } from '../../../queries/dashboard.ts';
import { namedQuery, readQuery } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { dayMs, parametersOf, type Scope, stepFor } from '../../../queries/scope.ts';
import { isScreenshotName, screenshotPath } from './screenshots.ts';
import { type FilterChoices, choicesOf, type View, type ViewContext, type ViewFilters } from './view.ts';

/** What is monitored: one journey on one site, from one region. */
export interface Watched {
  readonly target: string | null;
  readonly region: string | null;
  readonly journey: string | null;
}

export interface AvailabilityRow extends Watched {
  readonly visits: number;
  readonly failed: number;
  readonly percent_low: number;
  readonly percent_high: number;
  readonly too_small: boolean;
}

export interface VisitsRow extends Watched, Pick<AvailabilityRow, 'visits' | 'failed'> {
  readonly start: string;
  readonly load_p50_ms: number | null;
}

/** The failed visits that share an error. The address, steps and requests are those of the latest. */
export interface FailureKind extends Watched {
  readonly error: string | null;
  readonly visits: number;
  readonly retried_visits: number;
  readonly first: string;
  readonly last: string;
  readonly browsers: readonly string[];
  readonly arms: readonly string[];
  readonly visit: string;
  readonly last_url: string | null;
  /** How many kinds the range has, shown or not. */
  readonly kinds: number;
  readonly screenshot: string | null;
  readonly steps: readonly RecordedStep[];
  readonly requests: readonly RecordedRequest[];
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
const keyOf = ({ target, region, journey, error }: Watched & { error: string | null }): string =>
  JSON.stringify([target, region, journey, error]);
const valuesOf = (scope: Scope, { target = '', journey = '' }: ViewFilters): Values => ({
  ...parametersOf(scope),
  target,
  journey,
});

/** Rows from a clock that is far ahead must not stand for the present. */
const clockSlackMs = 300_000;

function rangeOf(config: Config, filters: ViewFilters): Scope & { to: Date } {
  const scope = scopeOf(config, {
    ...filters,
    from: filters.from === 'all' ? undefined : filters.from || (filters.to ? undefined : '24h'),
  });
  const to = scope.to ?? new Date(Date.now() + clockSlackMs);
  return { ...scope, to, from: scope.from ?? (filters.from ? undefined : new Date(to.getTime() - dayMs)) };
}

/** An agent wrote this JSON, so it may be anything. */
function listIn<Item>(json: string | undefined, isItem: (item: Item) => boolean): Item[] {
  try {
    return (JSON.parse(json || '[]') as Item[]).filter(isItem).slice(-500);
  } catch {
    return [];
  }
}

async function failuresOf(
  { admin, config }: ViewContext,
  values: Values,
  signal?: AbortSignal,
): Promise<Answer<FailureKind>> {
  const kinds = await ask<FailureKind>(admin, readQuery('dashboard/failed-pages'), values, signal);
  type Details = FailureKind &
    Record<'last_steps' | 'last_requests', string> &
    Record<'kept_picture' | 'sent_picture', string | null>;
  const errors = kinds.rows.map(({ error }) => error ?? '');
  const details =
    errors.length > 0
      ? await admin.rows<Details>(readQuery('dashboard/failed-visits'), { ...values, errors }, { signal })
      : [];
  const byKey = new Map(details.map((row) => [keyOf(row), row]));
  const rows = kinds.rows.map((kind) => {
    const { last_steps, last_requests, kept_picture: kept, sent_picture: sent = null } = byKey.get(keyOf(kind)) ?? {};
    return {
      ...kind,
      screenshot: kept && isScreenshotName(kept) && existsSync(screenshotPath(config.data_dir, kept)) ? kept : sent,
      steps: listIn<RecordedStep>(last_steps, ({ time_ms, duration_us }) => Number.isFinite(time_ms + duration_us)),
      requests: listIn<RecordedRequest>(
        last_requests,
        ({ time_ms, url }) => Number.isFinite(time_ms) && typeof url === 'string',
      ),
    };
  });
  return { ...kinds, rows };
}

export const probes: View<ProbesData | null> = async (context, filters, signal) => {
  const { admin, config } = context;
  const scope = rangeOf(config, filters);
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
    failuresOf(context, values, signal),
  ]);
  const rows = availability.rows.filter((row) =>
    (['target', 'journey'] as const).every((key) => !filters[key] || row[key] === filters[key]),
  );
  const range = { from: new Date(scope.from ?? extent.first).toISOString(), to: new Date(toMs).toISOString() };
  return { ...range, step_ms: stepMs, availability: { ...availability, rows }, visits, failures };
};

export interface JourneyState extends Watched {
  /** `idle`: nothing recent, and nothing is expected, as after a single run. */
  readonly state: 'failing' | 'silent' | 'passing' | 'idle';
  readonly last_visit: string | null;
  /** The browsers and arms whose latest visit failed. */
  readonly failing: readonly Series[];
}

interface Series {
  readonly browser: string | null;
  readonly arm: string | null;
  readonly last: string;
  readonly failed_in_a_row: number;
  readonly error: string | null;
}

/** A region that has been silent for longer is forgotten, unless `monitor.regions` names it. */
const rememberedMs = 7 * dayMs;
/** The time after which FirstflightRegionSilent fires. An agent with long pauses gets three of those instead. */
const silentAfterMs = 900_000;

/** How each site, region and journey stands at the end of the range, the worst first. */
export const probesNow: View<{ at: string; is_now: boolean; rows: JourneyState[] }> = async (
  { admin, config },
  filters,
  signal,
) => {
  const scope = rangeOf(config, filters);
  const atMs = Math.min(Date.now(), scope.to.getTime());
  const values = valuesOf({ ...scope, from: new Date(Math.max(0, atMs - rememberedMs)) }, filters);
  type Latest = Watched & { last_visit: string; has_agent: boolean; usual_gap_s: number; series: Series[] };
  const latest = await admin.rows<Latest>(readQuery('dashboard/probes-now'), values, { signal });
  const { regions } = config.monitor;
  const seen = latest.map(({ target, region, journey, last_visit, has_agent, usual_gap_s, series }): JourneyState => {
    const isRecent = (time: string): boolean =>
      atMs - Date.parse(time) <= Math.max(silentAfterMs, 3000 * usual_gap_s * Number(has_agent));
    const failing = series.filter(({ last, failed_in_a_row }) => failed_in_a_row > 0 && isRecent(last));
    const isExpected = regions ? regions.includes(region ?? '') : has_agent;
    const state = !isRecent(last_visit) ? (isExpected ? 'silent' : 'idle') : failing.length > 0 ? 'failing' : 'passing';
    return { target, region, journey, state, last_visit, failing };
  });
  const unseen = (filters.target || filters.journey ? [] : (regions ?? []))
    .filter((region) => (filters.region || region) === region && !seen.some((row) => row.region === region))
    .map((region): JourneyState => ({
      target: null,
      region,
      journey: null,
      state: 'silent',
      last_visit: null,
      failing: [],
    }));
  const order = ['failing', 'silent', 'passing', 'idle'];
  const rows = [...seen, ...unseen].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  return { at: new Date(atMs).toISOString(), is_now: scope.to.getTime() >= Date.now(), rows };
};

export const probeChoices: View<FilterChoices> = async ({ admin }, _filters, signal) =>
  choicesOf(await admin.rows(readQuery('dashboard/probe-choices'), {}, { signal }));
