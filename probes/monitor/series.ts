// Which series of results are still arriving. A series is one thing that one agent repeats: a journey in one browser,
// network, device and arm, or the check of one key. The page and the metrics both go by this.

export interface Series {
  readonly region: string | null;
  /** The labels that stay the same when an agent restarts or a journey is renamed, such as the site and the browser. */
  readonly place: string;
  /** The journey, or the kind of key. */
  readonly subject: string | null;
  /** New at each start of an agent. Null for single runs, and in rows of agents that gave none. */
  readonly agent: string | null;
  readonly isRun: boolean;
  readonly firstMs: number;
  readonly lastMs: number;
  readonly periodMs: number;
}

/**
 * `current`: its latest result is recent. `silent`: the next one is overdue. `ended`: no next one is expected, as after
 * a single run, or once its agent was started again without it.
 */
export type Arrival = 'current' | 'silent' | 'ended';

const [minuteMs, dayMs] = [60_000, 86_400_000];
/** How long a single run's result counts as current. */
export const runCurrentMs = 15 * minuteMs;

/**
 * How long after its last result a series is overdue. Visits come in random order, so two can be over two periods
 * apart. The rest allows for delivery.
 */
const overdueAfterMs = ({ isRun, periodMs }: Series): number => (isRun ? runCurrentMs : 3 * periodMs + 30_000);

/**
 * Estimates the period of rows that state none: the mean of the latest gaps, each capped so that an outage counts for
 * little.
 */
export function estimatePeriodMs(timesMs: readonly number[]): number {
  const gaps = timesMs.slice(1).map((time, index) => Math.abs(time - timesMs[index]!));
  if (gaps.length < 3) return Math.max(5 * minuteMs, ...gaps);
  const longest = Math.max(15 * minuteMs, gaps.toSorted((a, b) => a - b)[(gaps.length - 1) >> 1]!);
  return Math.max(minuteMs, gaps.reduce((sum, gap) => sum + Math.min(gap, longest), 0) / gaps.length);
}

/** Whether `next` began as `old` stopped. In a rolling update, a new agent briefly runs beside a long-lived one. */
function follows(next: Series, old: Series, isOverdue: boolean): boolean {
  if (next.firstMs > old.lastMs) return true;
  const slackMs = overdueAfterMs(old);
  return isOverdue && next.lastMs > old.lastMs && next.firstMs > Math.max(old.lastMs - slackMs, old.firstMs + slackMs);
}

/**
 * Finds the series that a restart of their agent has ended: `same` if a new series has the same subject, and `other` if
 * the subject was dropped or renamed. Each new series replaces at most one old one, so the restart of one agent does
 * not hide the death of another.
 */
function findReplaced(series: readonly Series[], isOverdue: (one: Series) => boolean): Map<Series, 'same' | 'other'> {
  const replaced = new Map<Series, 'same' | 'other'>();
  const taken = new Set<Series>();
  const latestFirst = series.toSorted((a, b) => b.lastMs - a.lastMs);
  const byPlace = Map.groupBy(
    series.toSorted((a, b) => a.firstMs - b.firstMs),
    ({ region, place }) => JSON.stringify([region, place]),
  );
  const match = (kind: 'same' | 'other'): void => {
    for (const old of latestFirst.filter((one) => !replaced.has(one))) {
      const [overdue, isSame] = [isOverdue(old), kind === 'same'];
      const isOthers = (one: Series): boolean => one.agent === null || one.agent !== old.agent;
      const next = byPlace
        .get(JSON.stringify([old.region, old.place]))!
        .find(
          (one) =>
            follows(one, old, overdue) && !taken.has(one) && (one.subject === old.subject) === isSame && isOthers(one),
        );
      if (!next) continue;
      taken.add(next);
      replaced.set(old, kind);
    }
    const restarted = new Set([...replaced.keys()].flatMap(({ agent }) => agent ?? []));
    for (const one of series) if (!replaced.has(one) && restarted.has(one.agent!)) replaced.set(one, 'other');
  };
  match('same');
  match('other');
  return replaced;
}

/**
 * Gives each series its `arrival` as of `atMs`, and leaves out those that were replaced or are long gone. `regions` is
 * `monitor.regions`: if it is set, only series in those regions can be `silent`.
 */
export function judgeArrivals<One extends Series>(
  series: readonly One[],
  atMs: number,
  regions: readonly string[] | undefined,
): (One & { readonly arrival: Arrival })[] {
  const isOverdue = (one: Series): boolean => atMs - one.lastMs > overdueAfterMs(one);
  const ofAgents = series.filter(({ isRun }) => !isRun);
  const replaced = findReplaced(ofAgents, isOverdue);
  // An agent that still reports was not restarted, whatever began between two of its visits.
  const alive = new Set(ofAgents.filter((one) => !isOverdue(one)).flatMap(({ agent }) => agent ?? []));
  const reporting = new Set(ofAgents.filter((one) => !isOverdue(one)).map(({ region }) => region));
  return series.flatMap((one): (One & { arrival: Arrival })[] => {
    if (!isOverdue(one)) return [{ ...one, arrival: 'current' }];
    const successor = alive.has(one.agent!) ? undefined : replaced.get(one);
    const isForgotten = atMs - one.lastMs > dayMs && reporting.has(one.region) && !alive.has(one.agent!);
    if (successor === 'same' || isForgotten) return [];
    const isExpected = !one.isRun && !successor && (regions?.includes(one.region ?? '') ?? true);
    return [{ ...one, arrival: isExpected ? 'silent' : 'ended' }];
  });
}
