// The two trials of the product's decision: a month in which nothing is wrong, and a break after a long healthy past.
import { assess, type Findings, judgeArms } from '../../../experiment/verdict/assess.ts';
import { next } from '../../../experiment/verdict/next.ts';
import { recordsPerCheck } from '../../../experiment/verdict/recent/sample.ts';
import { undecided } from '../../../experiment/verdict/rollout-status.ts';
import { assessRecent } from '../../../experiment/verdict/watch.ts';
import { type Judged, judgeSegment } from '../../../queries/comparison/compare.ts';
import { recordsPerSpan } from '../../../queries/rollups/plan.ts';
import { claimsDifference, defaults as settings } from '../simulation.ts';
import { samplerOf } from './sampler.ts';
import { type Break, countBefore, type Life, liveOut, type LivedSite } from './site.ts';
import { rollupsOf } from './spans.ts';

export const startMs = Date.UTC(2026, 0, 1);
const { plan } = undecided;
const days = (percent: number, count: number) => ({ percent, minutes: 1440 * count });

export const monthOf = (visitsPerDay: number, population?: number): Life => ({
  stages: [days(5, 3), days(50, 17), days(95, 5), days(100, 5)],
  visitsPerMinute: visitsPerDay / 1440,
  population,
  outages: 4,
  scans: 8,
  hasRelease: true,
});

/** `judgeSegment`, which keeps a segment's result for as long as its arguments are the same. */
function cachedJudge(): typeof judgeSegment {
  const last = new Map<string, { inputs: unknown[]; judged: Judged }>();
  return (cells, arm, tailKind, levels, own) => {
    const key = `${cells.dimension} ${cells.value}`;
    const inputs = [arm, tailKind, levels.speed.alpha, ...cells.timings, ...cells.outcomes, ...(cells.byNetwork ?? [])];
    const known = last.get(key)?.inputs;
    if (known?.length !== inputs.length || known.some((input, at) => input !== inputs[at]))
      last.set(key, { inputs, judged: judgeSegment(cells, arm, tailKind, levels, own) });
    return last.get(key).judged;
  };
}

/**
 * The product's checks at its default intervals, from the visit `from` on: the guard's quick one every 10 s, and the
 * whole verdict every minute. A check after which no record has come has the same input as the one before it, and is
 * the only kind that is left out. `end` is the number of visits so far.
 */
function* checksOf(site: LivedSite, from = 0): Generator<{ end: number; isWhole: boolean; findings: Findings }> {
  const { times } = site;
  const quick = samplerOf(site, recordsPerCheck.guard);
  const whole = times.length > recordsPerCheck.guard ? samplerOf(site, recordsPerCheck.verdict) : quick;
  const [rollups, judge] = [rollupsOf(site, recordsPerSpan), cachedJudge()];
  const isLastIn = (periodMs: number, end: number) =>
    Math.floor(times[end] / periodMs) !== Math.floor(times[end - 1] / periodMs);
  for (let end = from + 1; end <= times.length; end++) {
    if (!isLastIn(plan.guard_interval, end)) continue;
    let recent = quick.recentAt(end);
    yield { end, isWhole: false, findings: assessRecent({ settings, recent }) };
    if (!isLastIn(plan.interval, end)) continue;
    // Until there are more records than a quick check reads, both kinds have the same sample.
    if (end > recordsPerCheck.guard) recent = whole.recentAt(end);
    rollups.build(plan.interval * (Math.floor(times[end - 1] / plan.interval) + 1));
    const evidence = rollups.evidence();
    yield {
      end,
      isWhole: true,
      findings: assess({ settings, evidence, arms: judgeArms(evidence, settings, judge), recent }),
    };
  }
}

const rollsBack = (findings: Findings) => next(findings, plan).kind === 'rollback';

/** A healthy site. It ends at a rollback, whose findings it gives. `longestHoldMs` is of holds for recent failures. */
export function runHealthy(life: Life, seed: number) {
  const site = liveOut(life, seed, startMs);
  const seen = { quickChecks: 0, verdicts: 0, claim: false, invalid: false, longestHoldMs: 0 };
  let heldSinceMs: number | undefined;
  for (const { end, isWhole, findings } of checksOf(site)) {
    seen[isWhole ? 'verdicts' : 'quickChecks']++;
    if (rollsBack(findings)) return { ...seen, rollback: findings };
    if (!isWhole) continue;
    const { decision, arms, holds } = findings;
    seen.claim ||= claimsDifference({ decision, comparisons: arms.map(({ comparison }) => comparison) });
    seen.invalid ||= decision === 'invalid';
    const nowMs = site.times[end - 1];
    seen.longestHoldMs = Math.max(seen.longestHoldMs, nowMs - (heldSinceMs ?? nowMs));
    heldSinceMs = holds.some(({ kind }) => kind === 'recent') ? (heldSinceMs ?? nowMs) : undefined;
  }
  return { ...seen, rollback: undefined };
}

export interface Trial extends Omit<Break, 'fromMinute'>, Pick<Life, 'visitsPerMinute' | 'population'> {
  readonly percent: number;
  /** It is given up once more than so many clients are hurt. */
  readonly most: number;
}

/**
 * Breaks treatment after a healthy past, and takes every check from then on. Gives the clients that were hurt, how many
 * of them tried again and how many of those never got in, and what the last check made of it.
 */
export function runBreak({ percent, visitsPerMinute, population, most, ...how }: Trial, seed: number) {
  const minutesFor = (visits: number) => Math.ceil(visits / visitsPerMinute);
  const past = minutesFor(how.share && !population ? 12_000 : 6000);
  // A closed population may run out of victims. The trial then goes on until their second chances have lapsed.
  const ahead = population ? 90 : minutesFor((3 * most * 100) / percent / (how.share ? 0.6 * how.share : 1));
  const stages = [
    { percent: 50, minutes: past },
    { percent, minutes: past + ahead },
  ];
  const broken = { ...how, fromMinute: 2 * past };
  const site = liveOut({ stages, visitsPerMinute, population, outages: 0, scans: 0, broken }, seed, startMs);
  const hurt = new Set<number>();
  let at = countBefore(site, startMs + 60_000 * broken.fromMinute);
  let outcome: 'rollback' | 'hold' | 'none' = 'none';
  for (const { end, findings } of checksOf(site, at)) {
    for (; at < end; at++) if (site.visits[at].isVictim) hurt.add(site.visits[at].client.index);
    if (hurt.size > most) break;
    outcome = rollsBack(findings) ? 'rollback' : findings.recent.clean ? 'none' : 'hold';
    if (outcome === 'rollback') break;
  }
  const retries = Map.groupBy(
    site.retries.filter(({ client }) => hurt.has(client)),
    ({ client }) => client,
  );
  const lockedOut = [...retries.values()].filter((own) => !own[0].gotIn).length;
  return { outcome, hurt: hurt.size, retried: retries.size, lockedOut };
}
