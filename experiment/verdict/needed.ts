// What a stage has to show before the split may rise, and roughly how many more clients that takes.
import { measuringPercent } from '../../model/config/rollout.ts';
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { controlArm } from '../../model/record.ts';
import { percentIn, type Percents } from '../../model/split.ts';
import { type ByArm, type GuardrailName, guardrailNames } from '../../model/verdict.ts';
import { type Judged, type JudgedArm, judgeSegment, overallOf, tailKindOf } from '../../queries/comparison/compare.ts';
import { type ArmCell, type Evidence, pairsOf } from '../../queries/comparison/evidence.ts';
import { guardrails, type Question } from '../../queries/comparison/guardrails.ts';
import { overallLevels } from '../../queries/comparison/levels.ts';
import { lastWhere } from '../../queries/stats/bounds.ts';
import { stageWeights } from '../../queries/stats/clusters.ts';
import { pairedSize } from '../../queries/stats/sequence.ts';

/** A step that raises the split more than this many times is judged as if it started from that much closer. */
const longestStep = 5;
/** A wait for more clients than this has no end in sight. */
const mostClients = 1e11;

/**
 * By how many times `pace: risk` widens the margins for the step from `percent` to `nextPercent`. Harm of that size in
 * the arm is, over all visitors, harm of the size of the margin.
 */
function toleranceFor(percent: number, nextPercent: number): number {
  return nextPercent > measuringPercent ? 1 : 100 / Math.max(percent, nextPercent / longestStep);
}

/** The clients of each stage that has both arms. */
type Sizes = readonly ByArm<number>[];

const sizesIn = (cells: readonly ArmCell[], arm: string): Sizes =>
  pairsOf(cells, arm).map(({ control, treatment }) => ({ control: control.clients, treatment: treatment.clients }));

/** The clients that each arm is worth once the stages are weighted. */
function worth(sizes: Sizes): ByArm<number> {
  const weights = stageWeights(sizes);
  const of = (arm: keyof ByArm<number>): number =>
    1 / sizes.reduce((sum, stage, index) => sum + weights[index]! ** 2 / stage[arm], 0);
  return { control: of('control'), treatment: of('treatment') };
}

/** `sizes` with a further stage of `clients`, if its `percents` have both arms. */
function withStage(sizes: Sizes, percents: ByArm<number>, clients: number): Sizes {
  const stage = { control: (clients * percents.control) / 100, treatment: (clients * percents.treatment) / 100 };
  return pairedSize(stage.control, stage.treatment) > 0 ? [...sizes, stage] : sizes;
}

function questionAt({ levels }: Judged, tolerance: number, settings: VerdictSettings): Question {
  const { upper } = overallLevels(settings, 1, tolerance).guardrails;
  return { level: { ...levels.guardrails, upper }, margins: settings.margins, tolerance };
}

/** Whether a guardrail is expected to be decided once the stages have `sizes`, if their clients are like `basis`'s. */
type Forecast = (name: GuardrailName, sizes: Sizes, tolerance: number) => boolean;

function forecastFrom(judged: Judged, arm: string, settings: VerdictSettings): Forecast {
  const seen = sizesIn(judged.cells.outcomes, arm);
  const now = worth(seen);
  return (name, sizes, tolerance) => {
    if (seen.length === 0 || sizes.length === 0) return false;
    const then = worth(sizes);
    const growth = { control: then.control / now.control, treatment: then.treatment / now.treatment };
    const { kind } = guardrails[name].judge(judged.readings, { ...questionAt(judged, tolerance, settings), growth });
    return kind === 'within' || kind === 'harm';
  };
}

/** The fewest clients that are `enough`, to two significant digits; null if no number is. */
function fewest(enough: (clients: number) => boolean): number | null {
  if (enough(0)) return 0;
  if (!enough(mostClients)) return null;
  return roundUp(Math.exp(lastWhere(0, Math.log(mostClients), (log) => !enough(Math.exp(log)), 0.01)));
}

function roundUp(count: number): number {
  const unit = 10 ** Math.max(1, Math.floor(Math.log10(Math.max(1, count))) - 1);
  return Math.ceil(count / unit) * unit;
}

/**
 * The guardrails that are not settled. Each has a forecast of the further clients, in all arms together, that should
 * settle it, or null if that cannot be told. A forecast costs more than the decision, so it is made only on demand.
 */
export type Lacks = ReadonlyMap<GuardrailName, () => number | null>;

/** The guardrails that are not yet within `tolerance` times their margins, with forecasts for the split `percents`. */
export function clientsNeeded(
  { comparison: { arm }, overall }: JudgedArm,
  percents: Percents | undefined,
  settings: VerdictSettings,
  tolerance = 1,
): Lacks {
  const question = questionAt(overall, tolerance, settings);
  const open = guardrailNames.filter(
    (name) =>
      overall.segment.guardrails[name].kind !== 'within' &&
      guardrails[name].judge(overall.readings, question).kind !== 'within',
  );
  const split = { control: percentIn(percents ?? {}, controlArm), treatment: percentIn(percents ?? {}, arm) };
  const perClient = pairedSize(split.control, split.treatment) / 100;
  const [sizes, isDecided] = [sizesIn(overall.cells.outcomes, arm), forecastFrom(overall, arm, settings)];
  // The forecast may say none, since it takes an early difference for noise. That still has to wash out.
  const least = (0.25 * sizes.reduce((sum, stage) => sum + pairedSize(stage.control, stage.treatment), 0)) / perClient;
  const made = new Map<GuardrailName, number | null>();
  function forecast(name: GuardrailName): number | null {
    if (!made.has(name)) {
      const clients =
        perClient > 0 ? fewest((more) => isDecided(name, withStage(sizes, split, more), tolerance)) : null;
      made.set(name, clients === null ? null : Math.max(clients, roundUp(least)));
    }
    return made.get(name) ?? null;
  }
  return new Map(open.map((name) => [name, () => forecast(name)]));
}

/**
 * The gate of `pace: risk`: the guardrails that keep the arm from `nextPercent`, each with the clients that it needs.
 */
export function lackAt(
  judged: JudgedArm,
  nextPercent: number,
  percents: Percents | undefined,
  settings: VerdictSettings,
): Lacks {
  const tolerance = percents ? toleranceFor(percentIn(percents, judged.comparison.arm), nextPercent) : 1;
  return clientsNeeded(judged, percents, settings, tolerance);
}

export interface PlannedStage {
  readonly percent: number;
  /** What the stage will get anyway, in all arms together, by its minimum time and clients. */
  readonly leastClients?: number;
}

/**
 * For each of `stages`, the further clients in all arms that it needs before the split may leave it, if `arm` turns
 * out to be like control. It goes by control's visitors alone, so it works at 0%. Null where it cannot be told.
 */
export function clientsByStage(
  evidence: Pick<Evidence, 'timings' | 'outcomes'>,
  arm: string,
  stages: readonly PlannedStage[],
  pace: 'risk' | 'strict',
  settings: VerdictSettings,
): (number | null)[] {
  const mirrored = <T extends ArmCell>(cells: readonly T[]): T[] =>
    cells.flatMap((cell) => (cell.arm === controlArm ? [cell, { ...cell, arm }] : []));
  const cells = overallOf({ timings: mirrored(evidence.timings), outcomes: mirrored(evidence.outcomes) });
  const basis = judgeSegment(cells, arm, tailKindOf(cells, arm), overallLevels(settings, 1), settings);
  const isDecided = forecastFrom(basis, arm, settings);
  let sizes = sizesIn(overallOf(evidence).outcomes, arm);
  return stages.map(({ percent, leastClients = 0 }, index) => {
    const split = { control: 100 - percent, treatment: percent };
    const tolerance = pace === 'risk' ? toleranceFor(percent, stages[index + 1]?.percent ?? 100) : 1;
    const clients = fewest((more) =>
      guardrailNames.every((name) => isDecided(name, withStage(sizes, split, more), tolerance)),
    );
    sizes = withStage(sizes, split, Math.max(clients ?? 0, leastClients));
    return clients;
  });
}
