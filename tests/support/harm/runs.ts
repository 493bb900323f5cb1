// The two trials of the whole verdict: a month in which nothing is wrong, and a break after a long healthy past.
import { judgeArms } from '../../../experiment/verdict/decide.ts';
import { type Fate, fates } from '../../../experiment/verdict/recent/periods.ts';
import type { Recent } from '../../../model/verdict.ts';
import { checkStages } from '../../../queries/comparison/checks.ts';
import { isHarmed } from '../../../queries/comparison/compare.ts';
import type { Evidence } from '../../../queries/comparison/evidence.ts';
import { recordsPerSpan } from '../../../queries/rollups/plan.ts';
import { changesIn, defaults } from '../simulation.ts';
import { randomSource } from '../visitors.ts';
import { samplerOf } from './sampler.ts';
import { countBefore, fingerprintOf, fingerprints, isVisitor, type Life, liveOut, type LivedSite } from './site.ts';
import { rollupsOf } from './spans.ts';

export const startMs = Date.UTC(2026, 0, 1);
const days = (percent: number, count: number) => ({ percent, minutes: 1440 * count });
export const month: Life = {
  stages: [days(5, 3), days(50, 17), days(95, 5), days(100, 5)],
  visitsPerMinute: 0.5,
  outages: 4,
  scans: 8,
};

const hasHarm = ({ findings }: Recent) => findings.some(({ kind }) => kind === 'harm');

/** `nearness` is how far any latency interval has come: 0 with its estimate at no effect, and over 1 without zero. */
function judge(evidence: Evidence) {
  const segments = judgeArms(evidence, defaults).flatMap((arm) =>
    [arm.overall, ...arm.segments].map((one) => one.segment),
  );
  const ways = segments
    .flatMap((segment) => [segment.speed, ...changesIn(segment)])
    .flatMap((change) => (change.kind === 'measured' ? change.change_ms : []))
    .map(({ estimate, low, high }) => estimate / (estimate - (estimate > 0 ? low : high)) || 0);
  return { nearness: Math.max(0, ...ways), harm: segments.some(isHarmed) };
}

/** The averages over all stages, at each minute in which an interval could have come to a finding. */
function watchAverages(site: LivedSite, isEveryMinute: boolean) {
  const rollups = rollupsOf(site, recordsPerSpan);
  const seen = { looks: 0, claim: false, harm: false, invalid: false };
  let [weight, due] = [0, 10];
  for (const [at, { ms, stage }] of site.visits.entries()) {
    const share = site.stages[stage - 1].percents.treatment / 100;
    weight += share * (1 - share);
    const minuteEnds = ms - (ms % 60_000) + 60_000;
    const isLast = at === site.visits.length - 1;
    if (site.times[at + 1] < minuteEnds || (weight < due && !isLast && !isEveryMinute)) continue;
    rollups.build(minuteEnds);
    const evidence = rollups.evidence();
    const { nearness, harm } = judge(evidence);
    seen.looks++;
    seen.claim ||= nearness > 1;
    seen.harm ||= harm;
    seen.invalid ||= checkStages(evidence).some(({ split }) => split === 'mismatch');
    if (seen.claim || seen.harm) break;
    // Intervals reach over 4 standard errors, and an estimate moves by the root of the data's growth. So one that
    // comes to a finding before the next look has to move by three times that.
    due = weight * (1 + Math.min(1, ((4 * (1 - nearness)) / 3) ** 2));
  }
  return seen;
}

/** By fate, about the share of a healthy site's clients. */
const usual = [0, 0.002, 0.0005, 0.002, 0.007, 0.03];
/** Harm takes evidence of over 20, and as much as this may gather between two looks. */
const evidencePerLook = 5;

/** The change detector, at each minute in which the failures of treatment have given it something to go on. */
function watchRecent(site: LivedSite, isEveryMinute: boolean) {
  const { recentAt } = samplerOf(site);
  const seen = { looks: 0, harm: undefined as Recent | undefined };
  // Page's CUSUM for a fourfold rise, for each fate of each fingerprint.
  const sums = fingerprints.map(() => usual.map(() => 0));
  let [isDue, lookedMs] = [false, startMs];
  for (const [at, visit] of site.visits.entries()) {
    const own = sums[fingerprintOf(visit)];
    for (let fate = 1; fate < usual.length && visit.treated && !visit.hopeless; fate++) {
      const isSpare = visit.silent && site.visits[at - 1]?.client === visit.client;
      const step = site.outcomes[at] === fate && !isSpare ? Math.log(4) : -3 * usual[fate];
      isDue ||= (own[fate] = Math.max(0, own[fate] + step)) >= evidencePerLook;
    }
    if (Math.floor(site.times[at + 1] / 60_000) === Math.floor(visit.ms / 60_000)) continue;
    if (!isDue && !isEveryMinute && visit.ms < lookedMs + 7 * 86_400_000) continue;
    const recent = recentAt(at + 1);
    seen.looks++;
    if (hasHarm(recent)) return { ...seen, harm: recent };
    [isDue, lookedMs] = [false, visit.ms];
    for (const sum of sums) sum.fill(0);
  }
  return seen;
}

/** A look every minute takes minutes for one month, so unless `isEveryMinute`, those that can find nothing are skipped. */
export function runAa(life: Life, seed: number, isEveryMinute = false) {
  const site = liveOut(life, seed, startMs);
  return {
    averages: watchAverages(site, isEveryMinute),
    recent: watchRecent(site, isEveryMinute),
    clients: site.clients,
  };
}

export interface Break {
  readonly stage: number;
  readonly fate: Fate;
  /** Of the clients with Chrome's JA4. Left out, every visitor in treatment breaks. */
  readonly share?: number;
  /** It is looked at each time that so many more have been hurt, and given up at `most`. */
  readonly step: number;
  readonly most: number;
}

/** Breaks treatment somewhere in the first half of a stage, and yields the clients hurt and the detector's word at each look. */
export function* breakAt(site: LivedSite, sampler: ReturnType<typeof samplerOf>, how: Break, seed: number) {
  const random = randomSource(seed);
  const { fromMs, toMs } = site.stages[how.stage - 1];
  const [first, end] = [countBefore(site, fromMs + (random() * (toMs - fromMs)) / 2), countBefore(site, toMs)];
  const [healthy, salt, hurt] = [site.outcomes.slice(first, end), random(), new Set<number>()];
  try {
    for (let at = first; at < end && hurt.size < how.most; at++) {
      const visit = site.visits[at];
      const isChosen = !how.share || (visit.family === 0 && (visit.client.hash / 2 ** 30 + salt) % 1 < how.share);
      if (!visit.treated || !isVisitor(visit) || !isChosen) continue;
      site.outcomes[at] = fates.indexOf(how.fate);
      const isNew = !hurt.has(visit.client.index);
      if (isNew && hurt.add(visit.client.index).size % how.step === 0)
        yield { hurt: hurt.size, recent: sampler.recentAt(at + 1) };
    }
  } finally {
    site.outcomes.set(healthy, first);
  }
}
