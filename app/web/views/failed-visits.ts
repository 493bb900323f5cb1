// Failed visits, grouped by their error, each group with one visit as its example.
import { existsSync } from 'node:fs';
import type { RecordedRequest, RecordedStep } from '../../../model/visit.ts';
import { type Answer, ask } from '../../../queries/dashboard.ts';
import { readQuery } from '../../../queries/named.ts';
import { isScreenshotName, screenshotPath } from './screenshots.ts';
import type { ViewContext } from './view.ts';

/** What is monitored: one journey on one site, from one region. */
export interface JourneyKey {
  readonly target: string | null;
  readonly region: string | null;
  readonly journey: string | null;
}

/** How a journey is walked. */
export type Conditions = Readonly<Record<'browser' | 'network' | 'device' | 'arm', string | null>>;

interface FailureGroup extends JourneyKey {
  /** The error, less the parts of addresses that may differ from visit to visit. */
  readonly error_kind: string;
  readonly visits: number;
  readonly retried_visits: number;
  readonly first: string;
  readonly last: string;
  readonly browsers: readonly string[];
  readonly arms: readonly string[];
  /** How many kinds the range has, shown or not. */
  readonly kinds: number;
}

/** The details of one visit that had the error. */
interface ExampleVisit extends Conditions {
  readonly visit: string;
  readonly error: string | null;
  readonly time: string;
  readonly last_url: string | null;
  readonly screenshot: string | null;
  readonly steps: readonly RecordedStep[];
  readonly requests: readonly RecordedRequest[];
}

export type FailureKind = FailureGroup & ExampleVisit;

interface VisitRow
  extends JourneyKey, Conditions, Record<'error_kind' | 'visit' | 'time' | 'steps' | 'requests', string> {
  readonly error: string | null;
  readonly url: string | null;
  readonly kept_picture: string | null;
  readonly has_sent_picture: boolean;
}

/**
 * How much older than the latest visit an example may be. While an error lasts, an agent sends a picture every ten
 * minutes, and an older one may no longer show what is wrong.
 */
const oldestExampleMs = 900_000;

const keyOf = ({ target, region, journey, error_kind }: FailureGroup | VisitRow): string =>
  JSON.stringify([target, region, journey, error_kind]);

/** The valid items of a JSON list, or none if it is malformed: an agent wrote it, so it may be anything. */
function listIn<Item>(json: string, isItem: (item: Item) => boolean): Item[] {
  try {
    return (JSON.parse(json || '[]') as Item[]).filter(isItem).slice(-500);
  } catch {
    return [];
  }
}

function pictureOf({ visit, kept_picture: kept, has_sent_picture }: VisitRow, dataDir: string): string | null {
  if (kept && isScreenshotName(kept) && existsSync(screenshotPath(dataDir, kept))) return kept;
  return has_sent_picture ? `${visit}.jpg` : null;
}

/** The visit to show: the latest, unless it has no picture and one shortly before it has. */
function exampleOf(latestFirst: readonly VisitRow[], dataDir: string): ExampleVisit {
  const latest = latestFirst[0]!;
  const isRecent = ({ time }: VisitRow): boolean => Date.parse(latest.time) - Date.parse(time) <= oldestExampleMs;
  const row = latestFirst.find((one) => isRecent(one) && pictureOf(one, dataDir)) ?? latest;
  const { visit, error, time, browser, network, device, arm, url } = row;
  return {
    ...{ visit, error, time, browser, network, device, arm },
    last_url: url,
    screenshot: pictureOf(row, dataDir),
    steps: listIn<RecordedStep>(row.steps, ({ time_ms, duration_us }) => Number.isFinite(time_ms + duration_us)),
    requests: listIn<RecordedRequest>(
      row.requests,
      ({ time_ms, url }) => Number.isFinite(time_ms) && typeof url === 'string',
    ),
  };
}

export async function failedVisits(
  { admin, config }: ViewContext,
  values: Record<string, string | number>,
  signal?: AbortSignal,
): Promise<Answer<FailureKind>> {
  const groups = await ask<FailureGroup>(admin, readQuery('dashboard/failed-pages'), values, signal);
  const errors = groups.rows.map(({ error_kind }) => error_kind);
  if (errors.length === 0) return { ...groups, rows: [] };
  const visits = await admin.rows<VisitRow>(readQuery('dashboard/failed-visits'), { ...values, errors }, { signal });
  const byGroup = Map.groupBy(visits, keyOf);
  const rows = groups.rows.flatMap((group) => {
    const own = byGroup.get(keyOf(group));
    return own ? { ...group, ...exampleOf(own, config.data_dir) } : [];
  });
  return { ...groups, rows };
}
