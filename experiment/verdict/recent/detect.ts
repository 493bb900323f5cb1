// The change detector: whether an arm's newest clients fail more than they should, overall or in a segment.
import type { VerdictSettings } from '../../../model/config/verdict.ts';
import { controlArm } from '../../../model/record.ts';
import { percentIn, type Percents, samePercents } from '../../../model/split.ts';
import type { Dimension, Recent, RecentFinding } from '../../../model/verdict.ts';
import { recentAlpha } from '../../../queries/comparison/levels.ts';
import { histories, type RecentSample, type SampleCell } from './periods.ts';
import { harmTests, type Rise, risesIn, type Rules, troubleIn } from './signs.ts';
import { usualRates, type WatchedArm, windowsOf } from './windows.ts';

/** The error that the user accepts is spent over this many checks: one every 5 s for 30 days. */
const checksPerMonth = (30 * 86_400) / 5;
/** The evidence that raises a suspicion overall. Chance gives that at about one check in a thousand. */
const suspicion = 7;
const fewestSegments = 10;
const mostFindings = 20;
const kinds: readonly RecentFinding['kind'][] = ['harm', 'suspected', 'outage'];

export interface WatchedStage {
  readonly stage: number;
  /** Undefined until an edge has announced it. */
  readonly percents: Percents | undefined;
}

interface SegmentCells {
  readonly dimension: Dimension;
  readonly value: string;
  readonly recent: readonly SampleCell[];
  readonly past: readonly (readonly SampleCell[])[];
}

function segmentsOf({ recent, past, families }: RecentSample): SegmentCells[] {
  const dimensions: [Dimension, (cell: SampleCell) => string][] = [
    ['client_family', ({ fingerprint }) => families.get(fingerprint) ?? ''],
    ['fingerprint', ({ fingerprint }) => fingerprint],
    ['network', ({ network }) => network],
    ['edge', ({ edge }) => edge],
  ];
  return dimensions.flatMap(([dimension, valueOf]) => {
    const blocks = past.map((block) => Map.groupBy(block, valueOf));
    const isWhole = (own: readonly SampleCell[]): boolean =>
      own.length === recent.length && (dimension === 'edge' || dimension === 'network');
    return [...Map.groupBy(recent, valueOf)]
      .filter(([value, own]) => value !== '' && !isWhole(own))
      .map(([value, own]) => ({ dimension, value, recent: own, past: blocks.map((block) => block.get(value) ?? []) }));
  });
}

const clientsIn = (cells: readonly SampleCell[]): number => cells.reduce((sum, { clients }) => sum + clients, 0);

/** A segment in which hardly anyone was hurt can show nothing, so it is no test. */
function isWorthTesting({ recent }: SegmentCells): boolean {
  const hurt = recent.filter(({ outcomeCode, clients }) => outcomeCode > 0 && clients > 0);
  return clientsIn(hurt) >= 3 || hurt.some(({ historyCode }) => histories[historyCode] === 'lost');
}

/** `stages` are those that say something about what is served now, the oldest first. */
export function detect(sample: RecentSample, stages: readonly WatchedStage[], settings: VerdictSettings): Recent {
  const ids = new Set(stages.map(({ stage }) => stage));
  const watched = sample.recent.filter(({ stage, arm }) => ids.has(stage) && arm !== controlArm);
  // After a rollback no arm has clients, and the findings are still about those that had.
  const split = stages.findLast(({ percents }) => !percents || percentIn(percents, controlArm) < 100)?.percents;
  const arms = [...new Set(watched.map(({ arm }) => arm))].filter((arm) => !split || percentIn(split, arm) > 0);
  const paired = stages.filter(({ percents }) =>
    split && percents ? samePercents(split, percents) : percents === split,
  );
  const pairedStages = new Set(paired.map(({ stage }) => stage));

  const segments = segmentsOf(sample).filter(isWorthTesting);
  const usual = usualRates([...sample.past.flat(), ...sample.recent]);
  const harm = Math.log((2 * checksPerMonth * harmTests * arms.length) / recentAlpha(settings));
  const crowding = Math.log(Math.max(fewestSegments, segments.length));

  const found = arms.flatMap((arm) => {
    const subject: WatchedArm = { arm, stages: ids, pairedStages, usual };
    const controlRatio = split ? percentIn(split, controlArm) / percentIn(split, arm) : 1;
    const share = split ? percentIn(split, arm) / 100 : 0.5;
    const overall = windowsOf(sample.past, sample.recent, subject);
    const rules: Rules = { margins: settings.margins, harm, suspicion, controlRatio, share, overall };
    const forSegments: Rules = { ...rules, harm: harm + crowding, suspicion: suspicion + crowding };
    const placed = (dimension: Dimension, value: string | null, rises: readonly Rise[]) =>
      // The tests of one symptom mostly tell the same story.
      [...Map.groupBy(rises.toSorted(byWeight), ({ symptom }) => symptom).values()].map(([rise]) => ({
        ...rise!,
        arm,
        dimension,
        value,
      }));
    const rises = [
      ...placed('overall', null, risesIn(overall, rules)),
      ...segments.flatMap(({ dimension, value, past, recent }) =>
        placed(dimension, value, risesIn(windowsOf(past, recent, subject), forSegments)),
      ),
    ];
    const trouble = rises.length === 0 ? troubleIn(overall, rules) : undefined;
    return trouble ? placed('overall', null, [trouble]) : rises;
  });

  const findings = found
    .sort(byWeight)
    .slice(0, mostFindings)
    .map(
      ({ kind, arm, symptom, dimension, value, against, window, hurt, rescued, clients, expected }): RecentFinding => ({
        kind,
        arm,
        symptom,
        dimension,
        value,
        against,
        since: new Date(Math.max(0, sample.newestMs - window.lengthMs)).toISOString(),
        clients,
        affected_clients: hurt,
        rescued_clients: rescued,
        expected_percent: 100 * expected,
      }),
    );
  return { clean: findings.length === 0, clients: clientsIn(watched), findings };
}

function byWeight(a: Rise, b: Rise): number {
  return kinds.indexOf(a.kind) - kinds.indexOf(b.kind) || b.evidence - a.evidence;
}
