// The two trials of the whole verdict: a month in which nothing is wrong, and a break after a long healthy past.
import { judgeArms } from '../../../experiment/verdict/assess.ts';
import { recordsPerCheck } from '../../../experiment/verdict/recent/sample.ts';
import type { Recent } from '../../../model/verdict.ts';
import { checkStages } from '../../../queries/comparison/checks.ts';
import { isHarmed } from '../../../queries/comparison/compare.ts';
import type { Evidence } from '../../../queries/comparison/evidence.ts';
import { recordsPerSpan } from '../../../queries/rollups/plan.ts';
import { changesIn, defaults } from '../simulation.ts';
import { samplerOf } from './sampler.ts';
import { type Break, countBefore, type Life, liveOut, type LivedSite } from './site.ts';
import { rollupsOf } from './spans.ts';

export const startMs = Date.UTC(2026, 0, 1);
const days = (percent: number, count: number) => ({ percent, minutes: 1440 * count });
export const month: Life = {
  stages: [days(5, 3), days(50, 17), days(95, 5), days(100, 5)],
  visitsPerMinute: 0.5,
  outages: 4,
  scans: 8,
  hasRelease: true,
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

/** The guard's checks between two visits, 10 s apart. It skips those at which nothing has arrived, and so does this. */
function* guardLooks(site: LivedSite, from = 0) {
  for (let at = from; at < site.times.length; at++)
    if (Math.floor(site.times[at + 1] / 10_000) !== Math.floor(site.times[at] / 10_000)) yield at + 1;
}

/**
 * The change detector. With `isEveryLook` it runs at each of the guard's checks. Otherwise it runs only at those at which
 * the newest 100 visits or the newest minute hold six failures of treatment that it has not seen, and after every 500 visits.
 */
function watchRecent(site: LivedSite, isEveryLook: boolean) {
  const { recentAt } = samplerOf(site);
  const seen = { looks: 0, harm: undefined as Recent | undefined };
  const failures = site.visits.flatMap(({ treated, outcome, hopeless }, at) =>
    treated && !hopeless && outcome !== 'served' && outcome !== 'stalled' && outcome !== 'silent' ? at : [],
  );
  let [looked, newest] = [0, -1];
  for (const end of guardLooks(site)) {
    while (failures[newest + 1] < end) newest++;
    const sixth = failures[newest - 5];
    const isDue = sixth >= looked && (sixth > end - 100 || site.times[sixth] > site.times[end - 1] - 60_000);
    if (!isEveryLook && !isDue && end < looked + 500) continue;
    const recent = recentAt((looked = end));
    seen.looks++;
    if (hasHarm(recent)) return { ...seen, harm: recent };
  }
  return seen;
}

/** Every look takes minutes for one month, so unless `isEveryLook`, those that are unlikely to find anything are skipped. */
export function runAa(life: Life, seed: number, isEveryLook = false) {
  const site = liveOut(life, seed, startMs);
  return { averages: watchAverages(site, isEveryLook), recent: watchRecent(site, isEveryLook), clients: site.clients };
}

export interface Trial extends Omit<Break, 'fromMinute'>, Pick<Life, 'visitsPerMinute' | 'population'> {
  readonly percent: number;
  /** It is given up once so many are hurt. */
  readonly most: number;
}

/**
 * Breaks treatment after a healthy past, and takes every check of the guard's from then on. Gives the clients hurt until
 * it finds harm, or Infinity.
 */
export function runBreak({ percent, visitsPerMinute, population, most, ...how }: Trial, seed: number) {
  const minutesFor = (visits: number) => Math.ceil(visits / visitsPerMinute);
  const [past, ahead] = [
    minutesFor(how.share && !population ? 12_000 : 6000),
    minutesFor((3 * most * 100) / percent / (how.share ? 0.6 * how.share : 1)),
  ];
  const stages = [
    { percent: 50, minutes: past },
    { percent, minutes: past + ahead + (population ? 90 : 0) },
  ];
  const broken = { ...how, fromMinute: 2 * past };
  const site = liveOut({ stages, visitsPerMinute, population, outages: 0, scans: 0, broken }, seed, startMs);
  const { recentAt } = samplerOf(site, recordsPerCheck.guard);
  const hurt = new Set<number>();
  let at = countBefore(site, startMs + 60_000 * broken.fromMinute);
  for (const end of guardLooks(site, at)) {
    for (; at < end; at++) if (site.visits[at].isVictim) hurt.add(site.visits[at].client.index);
    if (hurt.size > most) break;
    // Harm takes five clients, so no earlier check can find it.
    if (hurt.size >= 5 && hasHarm(recentAt(end))) return hurt.size;
  }
  return Infinity;
}
