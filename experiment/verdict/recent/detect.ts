// The change detector: whether an arm's newest clients fail more than they should, overall or in a segment.
import type { VerdictSettings } from '../../../model/config/verdict.ts';
import { controlArm } from '../../../model/record.ts';
import { percentIn, type Percents, samePercents } from '../../../model/split.ts';
import type { Dimension, Recent, RecentFinding } from '../../../model/verdict.ts';
import { recentAlpha } from '../../../queries/comparison/levels.ts';
import { countOf, placeOf, placesOf } from './counts.ts';
import { usualRates } from './past.ts';
import { histories, outcomes, type RecentSample, type SampleCell } from './periods.ts';
import { harmTests, type Rise, risesIn, type Rules, troubleIn } from './signs.ts';
import { type WatchedCell, windowsOf } from './windows.ts';

/** The error that the user accepts is spent over this many checks: one every 5 s for 30 days. */
const checksPerMonth = (30 * 86_400) / 5;
/** The evidence that raises a suspicion overall. Chance gives that at about one check in a thousand. */
const suspicion = 7;
const fewestSegments = 10;
const mostFindings = 20;
const rescued = placesOf(outcomes.slice(1), ['rescued']);
const kinds: readonly RecentFinding['kind'][] = ['harm', 'suspected', 'outage'];

export interface WatchedStage {
  readonly stage: number;
  /** Undefined until an edge has announced it. */
  readonly percents: Percents | undefined;
}

type Cell = WatchedCell & Pick<SampleCell, 'edge' | 'network' | 'historyCode'>;
type Lists = { readonly past: Cell[][]; readonly recent: Cell[][] };

interface Segment extends Lists {
  readonly dimension: Dimension;
  readonly value: string;
}

/**
 * The sample's cells by period, as they stand to `arm`. `stages` has the current ones, each with whether it is paired.
 */
function periodsOf({ past, recent }: RecentSample, arm: string, stages: ReadonlyMap<number, boolean>): Lists {
  const watched = (cell: SampleCell): Cell => {
    const { slice, fingerprint, edge, network, outcomeCode, historyCode, visits, clients } = cell;
    const side = cell.arm === arm ? 'arm' : cell.arm === controlArm ? 'control' : 'other';
    const place = placeOf(outcomeCode, historyCode);
    const isPaired = stages.get(cell.stage);
    const isCurrent = isPaired !== undefined;
    return {
      slice,
      fingerprint,
      edge,
      network,
      outcomeCode,
      historyCode,
      place,
      visits,
      clients,
      side,
      isCurrent,
      isPaired: !!isPaired,
    };
  };
  const slices: Cell[][] = [];
  for (const cell of recent) (slices[cell.slice] ??= []).push(watched(cell));
  return { past: past.map((block) => block.map(watched)), recent: slices.filter(Boolean).reverse() };
}

/** For each value that the recent cells have, the periods in which it has cells. */
function splitBy(all: Lists, valueOf: (cell: Cell) => string): Map<string, Lists> {
  const parts = new Map<string, Lists & { period?: Cell[]; cells: Cell[] }>();
  for (const when of ['recent', 'past'] as const) {
    for (const period of all[when]) {
      for (const cell of period) {
        const value = valueOf(cell);
        let own = parts.get(value);
        if (!own && when === 'past') continue;
        if (!own) parts.set(value, (own = { past: [], recent: [], period: [], cells: [] }));
        if (own.period !== period) own[when].push((own.cells = []));
        own.period = period;
        own.cells.push(cell);
      }
    }
  }
  return parts;
}

function segmentsOf(all: Lists, families: RecentSample['families']): Segment[] {
  const dimensions: [Dimension, (cell: Cell) => string][] = [
    ['client_family', ({ fingerprint }) => families.get(fingerprint) ?? ''],
    ['fingerprint', ({ fingerprint }) => fingerprint],
    ['network', ({ network }) => network],
    ['edge', ({ edge }) => edge],
  ];
  return dimensions.flatMap(([dimension, valueOf]) => {
    const parts = splitBy(all, valueOf);
    // A site's only edge or network would repeat the overall test.
    if (parts.size === 1 && (dimension === 'edge' || dimension === 'network')) return [];
    return [...parts].flatMap(([value, { past, recent }]) => (value === '' ? [] : { dimension, value, past, recent }));
  });
}

/** A segment in which hardly anyone was hurt can show nothing, so it does not count as a test. */
function isWorthTesting({ recent }: Segment): boolean {
  let hurt = 0;
  for (const cells of recent) {
    for (const { outcomeCode, historyCode, clients } of cells) {
      if (outcomeCode === 0 || clients === 0) continue;
      if ((hurt += clients) >= 3 || histories[historyCode] === 'lost') return true;
    }
  }
  return false;
}

/** Tests each arm, overall and in each segment. `stages` are those that served what is served now, the oldest first. */
export function detect(sample: RecentSample, stages: readonly WatchedStage[], settings: VerdictSettings): Recent {
  // After a rollback no arm has clients, and the findings are still about those that had.
  const split = stages.findLast(({ percents }) => !percents || percentIn(percents, controlArm) < 100)?.percents;
  const hasSplit = ({ percents }: WatchedStage): boolean =>
    split && percents ? samePercents(split, percents) : percents === split;
  const isPaired = new Map(stages.map((own) => [own.stage, hasSplit(own)]));
  const watched = sample.recent.filter(({ stage, arm }) => arm !== controlArm && isPaired.has(stage));
  const arms = [...new Set(watched.map(({ arm }) => arm))].filter((arm) => !split || percentIn(split, arm) > 0);
  const usual = usualRates([...sample.past, sample.recent]);
  const harm = Math.log((2 * checksPerMonth * harmTests * arms.length) / recentAlpha(settings));

  const found = arms.flatMap((arm) => {
    const all = periodsOf(sample, arm, isPaired);
    const segments = segmentsOf(all, sample.families).filter(isWorthTesting);
    const crowding = Math.log(Math.max(fewestSegments, segments.length));
    const controlRatio = split ? percentIn(split, controlArm) / percentIn(split, arm) : 1;
    const share = split ? percentIn(split, arm) / 100 : 0.5;
    const overall = windowsOf(all, usual);
    const rules: Rules = { margins: settings.margins, harm, suspicion, controlRatio, share, overall };
    const forSegments: Rules = { ...rules, harm: harm + crowding, suspicion: suspicion + crowding };
    const placed = (dimension: Dimension, value: string | null, rises: readonly Rise[]) =>
      // Only the strongest rise of each symptom is kept, since the tests of one symptom overlap.
      [...Map.groupBy(rises.toSorted(byWeight), ({ symptom }) => symptom).values()].map(([rise]) => ({
        ...rise!,
        arm,
        dimension,
        value,
      }));
    const rises = [
      ...placed('overall', null, risesIn(overall, rules)),
      ...segments.flatMap((own) => placed(own.dimension, own.value, risesIn(windowsOf(own, usual), forSegments))),
    ];
    const trouble = rises.length === 0 ? troubleIn(overall, rules) : undefined;
    return trouble ? placed('overall', null, [trouble]) : rises;
  });

  const findings = found
    .sort(byWeight)
    .slice(0, mostFindings)
    .map(
      ({ kind, arm, symptom, dimension, value, against, window, hurt, counts, places, expected }): RecentFinding => ({
        kind,
        arm,
        symptom,
        dimension,
        value,
        against,
        since: new Date(Math.max(0, sample.newestMs - window.lengthMs)).toISOString(),
        clients: countOf(counts),
        affected_clients: hurt,
        rescued_clients: countOf(
          counts,
          places.filter((place) => rescued.includes(place)),
        ),
        expected_percent: 100 * expected,
      }),
    );
  return { clean: findings.length === 0, clients: watched.reduce((sum, { clients }) => sum + clients, 0), findings };
}

function byWeight(a: Rise, b: Rise): number {
  return kinds.indexOf(a.kind) - kinds.indexOf(b.kind) || b.evidence - a.evidence;
}
