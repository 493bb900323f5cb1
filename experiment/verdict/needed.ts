// Roughly how much more data ends a wait.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import { controlArm } from '../../model/record.ts';
import type { Percents } from '../../model/split.ts';
import { type GuardrailName, guardrailNames, type Interval } from '../../model/verdict.ts';
import { difference, lastWhere } from '../../queries/stats/bounds.ts';
import { quantileBounds, tailShortfall } from '../../queries/stats/latency.ts';
import { rateChange } from '../../queries/stats/rates.ts';
import { pairedSize } from '../../queries/stats/sequence.ts';
import { type Judged, type JudgedArm, tailMarginMs } from '../../queries/comparison/compare.ts';
import { ofArm, pairsOf, type Symptom } from '../../queries/comparison/evidence.ts';

const mostGrowth = 1e7;

/** The least multiple of today's data at which `settled` holds; infinite if none in reach. */
function growthUntil(settled: (growth: number) => boolean): number {
  if (!settled(mostGrowth)) return Infinity;
  return Math.exp(lastWhere(0, Math.log(mostGrowth), (log) => !settled(Math.exp(log))));
}

const holdsZero = ({ low, high }: Interval): boolean => low <= 0 && high >= 0;

// An early estimate is mostly noise, so both forecasts assume no difference until one is shown.
function rateGrowth({ rates, levels }: Judged, symptom: Symptom, margin: number): number {
  let { control, treatment } = rates![symptom];
  if (holdsZero(rateChange({ control, treatment }, levels.rates))) {
    const share = (control.share * control.size + treatment.share * treatment.size) / (control.size + treatment.size);
    [control, treatment] = [
      { ...control, share },
      { ...treatment, share },
    ];
  }
  return growthUntil((growth) => {
    const { low, high } = rateChange({ control, treatment }, levels.rates, growth);
    return 100 * high < margin || 100 * low > margin;
  });
}

function tailGrowth({ tail, levels }: Judged, settings: VerdictSettings): number {
  if (!tail) return Infinity;
  const now = quantileBounds(tail, levels.tail);
  const larger = tail.control.size > tail.treatment.size ? tail.control : tail.treatment;
  const expected =
    tailShortfall(tail) > 1 || holdsZero(difference(now.treatment, now.control))
      ? {
          ...tail,
          control: { ...tail.control, shares: larger.shares },
          treatment: { ...tail.treatment, shares: larger.shares },
        }
      : tail;
  const growth = growthUntil((growth) => {
    const { control, treatment } = quantileBounds(expected, levels.tail, growth);
    const [{ low, high }, margin] = [difference(treatment, control), tailMarginMs(settings, control.estimate)];
    return high < margin || low > margin;
  });
  return Math.max(growth, tailShortfall(tail));
}

/** Up to two significant digits. */
function roundUp(count: number): number {
  const unit = 10 ** Math.max(1, Math.floor(Math.log10(Math.max(1, count))) - 1);
  return Math.ceil(count / unit) * unit;
}

/** For each guardrail that is not yet within its margin: more clients in all arms at `percents`, if that can be told. */
export function clientsNeeded(
  { comparison: { arm }, overall }: JudgedArm,
  percents: Percents | undefined,
  settings: VerdictSettings,
): Map<GuardrailName, number | null> {
  const pairs = pairsOf(overall.cells.outcomes, arm);
  const have = pairs.reduce((sum, { control, treatment }) => sum + pairedSize(control.clients, treatment.clients), 0);
  const perClient = percents ? pairedSize(ofArm(percents, controlArm), ofArm(percents, arm)) / 100 : 0;
  const open = guardrailNames.filter((name) => overall.segment.guardrails[name].kind !== 'within');
  return new Map(
    open.map((name) => {
      if (have === 0 || perClient === 0) return [name, null];
      const growth =
        name === 'tail_latency' ? tailGrowth(overall, settings) : rateGrowth(overall, name, settings.margins[name]);
      // Being still undecided, it takes at least somewhat more than the forecast may say.
      return [name, growth === Infinity ? null : roundUp((Math.max(growth - 1, 0.25) * have) / perClient)];
    }),
  );
}
