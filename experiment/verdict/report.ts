// The verdict: the findings and the move, put into words. Nothing is decided here.
import { controlArm } from '../../model/record.ts';
import type { Breakage, Segment, Verdict } from '../../model/verdict.ts';
import { ofArm } from '../../queries/comparison/evidence.ts';
import { isRetreat } from '../stages/stages.ts';
import { reportRollout } from './advice.ts';
import {
  type ArmFindings,
  assess,
  type Fault,
  type Findings,
  guardrailsIn,
  type Hold,
  type Observations,
} from './assess.ts';
import { larger, next } from './next.ts';
import { paceOf, timeFor } from './pace.ts';
import { hasMetNearlyAll, isOfRegulars } from './population.ts';
import { isAllControl } from './rollout-status.ts';
import * as words from './words.ts';

/** The most sentences of one kind. One broken family shows in many segments, and the JSON lists them all. */
const mostOfAKind = 4;

const activeIn = ({ arms }: Findings): ArmFindings[] => arms.filter(({ comparison }) => comparison.active);

const isCounted = (findings: Findings, { confirmed, arm }: Breakage): boolean =>
  confirmed && !findings.arms.some(({ comparison }) => comparison.arm === arm && !comparison.active);

type Place = Pick<Segment, 'dimension' | 'value'>;

const isAbout = (breakage: Breakage, { dimension, value }: Place): boolean =>
  dimension === 'fingerprint'
    ? breakage.fingerprints.includes(value!)
    : dimension === 'client_family' && value === breakage.client_family;

/** Each harm once: one broken client also shows as its family, its fingerprint, and every segment that holds it. */
export function harmSentences(findings: Findings): string[] {
  const active = activeIn(findings);
  const recent = findings.recent.findings.filter(({ kind }) => kind === 'harm');
  if (recent.length === 0 && active.every(({ harm }) => harm.length === 0)) return [];
  const named = findings.breakages.filter((one) => isCounted(findings, one)).slice(0, mostOfAKind);
  const namedIn = (arm: string, symptom: string): Breakage[] =>
    named.filter((one) => one.arm === arm && one.symptom === symptom);

  const overAllStages = active.flatMap(({ harm, comparison: { arm, overall } }) =>
    harm.flatMap((one) => {
      const { name, guardrail, segment } = one;
      const whole = overall.guardrails[name];
      const isAsAll =
        segment !== overall && whole.kind === 'harm' && guardrail.change.estimate <= whole.change.estimate;
      const isSaid = isAsAll || namedIn(arm, name).some((breakage) => isAbout(breakage, segment));
      return isSaid ? [] : words.guardrailSentence(one, arm);
    }),
  );
  const lately = recent.filter((finding) => {
    const own = namedIn(finding.arm, finding.symptom);
    return finding.dimension === 'fingerprint' || finding.dimension === 'client_family'
      ? !own.some((breakage) => isAbout(breakage, finding))
      : own.length === 0 ||
          finding.affected_clients > own.reduce((sum, one) => sum + one.treatment.affected_clients, 0);
  });
  return [named.map(words.breakageSentence), overAllStages, lately.map(words.findingSentence)].flatMap((sentences) =>
    sentences.slice(0, mostOfAKind),
  );
}

function holdSentences({ holds, withdrawal, freshness }: Findings, staleAfterMs: number): string[] {
  const sentencesOf = (hold: Hold): string | string[] => {
    switch (hold.kind) {
      case 'recent':
        return holds.indexOf(hold) < mostOfAKind ? words.findingSentence(hold.finding) : [];
      case 'stale':
        return words.staleSentences(freshness, staleAfterMs);
      case 'unannounced':
        return 'No edge has announced the current split, so it cannot be checked.';
      case 'restarting':
        return 'The edge on this machine is starting, or has new certificates, and the store has yet to hear what it serves.';
      case 'unsettled':
        return hold.how;
      case 'unread':
        return words.unreadSentence(hold.what, hold.cause);
    }
  };
  return [...new Set([...(withdrawal ? [words.withdrawalSentence(withdrawal)] : []), ...holds.flatMap(sentencesOf)])];
}

const faultSentence = (fault: Fault): string =>
  fault.kind === 'split' ? words.mismatchSentence(fault.stage) : words.borrowedSentence(fault);

function lackSentences({ comparison, lacks, isPaired }: ArmFindings, { percents }: Findings): string[] {
  const { arm, overall, clients } = comparison;
  const seen = `${arm} has had ${words.count(clients.treatment)} and control ${words.count(clients.control)}`;
  const each = [...lacks].map(([name, forecast]) => {
    const more = forecast();
    const guardrail = overall.guardrails[name];
    const state =
      guardrail.kind === 'no_answer'
        ? `${words.guardrailTitles[name]} in ${arm}: ${guardrail.reason}.`
        : words.guardrailSentence({ name, guardrail, segment: overall }, arm);
    return more === null ? state : `${state} That takes about ${words.count(more)} more clients at this split.`;
  });
  const empty = lacks.size > 0 && percents && [controlArm, arm].find((name) => ofArm(percents, name) === 0);
  return [
    ...(isPaired ? each : [`No stage has clients in both arms yet: ${seen}.`]),
    ...(empty ? [`With ${empty} at 0%, waiting adds no evidence: set a split that has both arms.`] : []),
  ];
}

/** The first sentence of an `advance`, or of a hold that stands in the way of one. */
function safetySentence(findings: Findings, usual: string): string {
  const waived = new Set(activeIn(findings).flatMap((arm) => arm.waived));
  if (waived.size === 0) return usual;
  const titles = [...waived].map((name) => words.guardrailTitles[name].toLowerCase()).join(', ');
  return `${words.regularsSentence(findings.population!)} No harm has shown, though they are too few to settle ${titles}.`;
}

function reasonsOf(findings: Findings, holds: readonly string[], experiment: string): string[] {
  const { decision, withdrawal, stages, percents } = findings;
  const [active, harm, faults] = [activeIn(findings), harmSentences(findings), findings.faults.map(faultSentence)];
  if (decision === 'rollback') return harm.length > 0 ? [...harm, ...faults] : [...holds, ...withdrawal!.reasons];
  if (decision === 'invalid') return [...faults, ...holds];
  if (decision === 'advance') {
    return [
      safetySentence(findings, 'Every guardrail is shown to be within its margin.'),
      ...active.flatMap(({ comparison }) => words.gainSentence(comparison) ?? []),
      ...active.flatMap(({ comparison: { arm, overall } }) =>
        guardrailsIn('within', [overall]).map((one) => words.guardrailSentence(one, arm)),
      ),
    ];
  }
  if (withdrawal) return [...holds];
  if (stages.length === 0) return [...holds, `There is no data for experiment ${experiment} yet.`];
  if (active.length === 0 || isAllControl(percents))
    return [...holds, 'Every client is in control, so there is nothing to compare.'];
  const lacking = active.flatMap((arm) => lackSentences(arm, findings));
  const otherwise = safetySentence(findings, 'On the data so far, every guardrail is within its margin.');
  return [...holds, ...(lacking.length > 0 ? lacking : [otherwise])];
}

function notesOn(findings: Findings): string[] {
  const { arms, stages, breakages, freshness } = findings;
  const percents = stages.at(-1)?.percents;
  return [
    ...breakages
      .filter((one) => !isCounted(findings, one))
      .slice(0, mostOfAKind)
      .map(words.breakageSentence),
    arms.some(({ comparison }) => comparison.tail_handshakes === 'all') &&
      'The edge could not tell resumed handshakes from full ones, so all handshakes are compared.',
    ...arms.map(
      ({ comparison: { arm, active } }) => !active && `Arm ${arm} is at 0% now, and has no say in the decision.`,
    ),
    !!percents &&
      ofArm(percents, controlArm) === 0 &&
      'The current stage has no control, so harm shows by second chances, and against what the same kinds did earlier.',
    stages.slice(0, -1).some(({ split }) => split === 'unknown') &&
      'No edge announced the split of an earlier stage, so that one is unchecked.',
    ...freshness.edges
      .filter(({ state }) => state === 'retired')
      .slice(0, mostOfAKind)
      .map(({ edge, age_ms: ms }) => `Edge ${edge} last reported ${words.age(ms)} ago, and is taken as retired.`),
  ].filter((note) => note !== false);
}

/** `notes` are further ones, about what the arms serve. */
export function verdictOf(observed: Observations, notes: readonly string[] = []): Verdict {
  const findings = assess(observed);
  const { decision, status, population, withdrawal } = findings;
  const move = next(findings, status.plan);

  const { evidence, settings } = observed;
  const holds = holdSentences(findings, settings.stale_after);
  const reasons = reasonsOf(findings, holds, evidence.experiment);
  const pace = paceOf(findings, move, observed, decision === 'wait' ? holds : reasons);
  const lacks = activeIn(findings).flatMap((arm) => [...arm.lacks.values()]);
  const isLacking = decision === 'wait' && !withdrawal && !isAllControl(findings.percents) && lacks.length > 0;
  const needed = isLacking ? lacks.map((forecast) => forecast()).reduce(larger) : null;
  const waitMs = isOfRegulars(population) ? null : timeFor(needed, pace.clients_per_day);
  const inTime =
    waitMs &&
    `At this site's ${words.count(pace.clients_per_day!)} new clients a day, the full margins take about ${words.age(waitMs)} at this split.`;
  const isUnderWay =
    (move.kind === 'wait' || move.kind === 'advance') && pace.next_percent !== null && activeIn(findings).length > 0;
  const step = pace.reasons[0] ?? `The step to ${pace.next_percent}% may be taken.`;
  const isExcused = move.kind === 'advance' && decision !== 'advance' && isUnderWay && hasMetNearlyAll(population);
  return {
    decision,
    reasons: [...(isExcused ? [words.regularsSentence(population!)] : []), ...reasons, ...(inTime ? [inTime] : [])],
    notes: [
      ...notesOn(findings),
      ...notes,
      ...(isUnderWay && pace.rule === 'risk' ? [`${step} Steps follow rollout.pace: risk.`] : []),
    ],
    holds,
    rollout: reportRollout(findings, move, pace),
    aborted: isRetreat(status.inForce),
    recent: findings.recent,
    experiment: evidence.experiment,
    time: new Date(evidence.nowMs).toISOString(),
    since: evidence.sinceMs === undefined ? null : new Date(evidence.sinceMs).toISOString(),
    more_clients_needed: needed,
    more_time_needed_ms: waitMs,
    pace,
    comparisons: findings.arms.map(({ comparison }) => comparison),
    who_breaks: findings.breakages,
    stages: findings.stages,
    freshness: findings.freshness,
  };
}
