// A move as advice to a person: what is so now, and the one next step.
import type { Pace } from '../../model/pace.ts';
import { controlArm } from '../../model/record.ts';
import { describePercents, percentIn } from '../../model/split.ts';
import type { RolloutReport, RolloutState } from '../../model/verdict.ts';
import type { Findings } from './assess.ts';
import { type Move, stepOf } from './next.ts';
import { hasMetNearlyAll } from './population.ts';
import { isAllControl } from './rollout-status.ts';
import { regularsSentence, withdrawalSentence } from './words.ts';

type Step = RolloutReport['next'];
type Advice = readonly [state: RolloutState, summary: string, next: Step];

const step = (command: string | null, why: string): Step => ({ command: command && `firstflight ${command}`, why });

/** The check before a raise refuses an arm after a rollback, or after harm in that arm, until a new attempt begins. */
const needsNewAttempt = ({ status, arms }: Findings): boolean =>
  status.hasRollback || arms.some(({ comparison, harm }) => comparison.arm === status.arm && harm.length > 0);

/** A command that takes the moving arm to `percent`, or else the one that makes room for that. */
function raise(findings: Findings, command: string, percent: number, why: string): Step {
  const { status, percents = {} } = findings;
  const room = percentIn(percents, controlArm) + percentIn(percents, status.arm);
  const other = Object.keys(percents).find((arm) => arm !== controlArm && arm !== status.arm && percents[arm]! > 0);
  if (other && percent > room + 0.005)
    return step(`rollout set 0 --arm ${other}`, `To reach ${percent}%, ${status.arm} needs the clients of ${other}.`);
  const arm = status.namesArm ? ` --arm ${status.arm}` : '';
  return needsNewAttempt(findings) && !command.endsWith('--fresh')
    ? step(`rollout ${command} --fresh${arm}`, `A raise takes a new attempt, since this one has shown harm. ${why}`)
    : step(`rollout ${command}${arm}`, why);
}

/** `rollout auto`, which goes to the plan's last stage. */
const walk = (findings: Findings, why: string, options = ''): Step =>
  raise(findings, `auto${options}`, findings.status.plan.stages.at(-1)!.percent, why);

/** What usually mends the harm that was found. */
function remedyOf({ breakages, arms, recent }: Findings): string {
  const worst = breakages.find(({ confirmed }) => confirmed);
  const symptom = worst?.symptom ?? recent.findings.find(({ kind }) => kind === 'harm')?.symptom;
  const guardrail = symptom ?? arms.flatMap(({ harm }) => harm)[0]?.name;
  const exclude = 'or list their networks in experiment.exclude.';
  if (guardrail === undefined) return 'Deal with the cause.';
  if (guardrail === 'tail_latency')
    return 'Serve a shorter chain or a faster key, or widen verdict.margins.tail_latency.';
  if (guardrail === 'no_request')
    return `Those clients probably pin control's key. Have them accept the new one, ${exclude}`;
  return !worst?.failure_reason || /certificate|hung up/.test(worst.failure_reason)
    ? `Those clients probably lack the new chain's root. Serve a chain that leads to a root that they have, ${exclude}`
    : `Give the arm a certificate and TLS settings that those clients can use, ${exclude}`;
}

/** The way on after harm. The remedy is for the arm that did it, which need not be the one that the plan moves. */
function afterHarm(findings: Findings): Step {
  const { arms, recent, status } = findings;
  const blamed = new Set([
    ...arms.flatMap(({ comparison, harm }) => (comparison.active && harm.length > 0 ? comparison.arm : [])),
    ...recent.findings.flatMap(({ kind, arm }) => (kind === 'harm' ? arm : [])),
  ]);
  const why =
    blamed.size === 0 || blamed.has(status.arm)
      ? `${remedyOf(findings)} Then this begins a new attempt.`
      : `The harm was in ${[...blamed].join(' and ')}. ${remedyOf(findings)} Meanwhile this begins a new attempt for ${status.arm} alone.`;
  return walk(findings, why, ' --fresh');
}

function onCompletion(findings: Findings, at: string): Advice {
  const { arm, hasGuard, plan } = findings.status;
  // A controller ends with the rollout, so only the guard counts from here on.
  if (!hasGuard) {
    const summary = `The rollout is complete, at ${at}, and nothing would roll back a bad renewal.`;
    return ['unguarded', summary, step('reload', 'Set rollout.guard: true in the config, and apply it with this.')];
  }
  const summary = `The rollout is complete, at ${at}.`;
  if (stepOf(findings, plan).percent < 100) {
    const why = `Hold the rest back until ${arm}'s certificate has been renewed once, and rare clients have been by. Then this moves everyone.`;
    return ['complete', summary, raise(findings, 'set 100', 100, why)];
  }
  const why =
    "The guard goes on watching, so keep renewing control's certificate, which a rollback serves. To do without " +
    `firstflight, this writes an Envoy config with what ${arm} serves.`;
  return ['complete', summary, step(`detach --keep ${arm} --out envoy-${arm}.yaml`, why)];
}

function onHold(findings: Findings, at: string): Advice {
  const { decision, holds, percents, stages, status } = findings;
  if (decision === 'invalid') {
    const why = 'Mend what the reasons name, and then begin a new attempt with this.';
    const { percent } = stepOf(findings, status.plan);
    // A second controller would be refused, and the one that runs goes on from a stage that is set.
    const restart = status.hasController
      ? raise(findings, `set ${percent} --fresh`, percent, why)
      : walk(findings, why, ' --fresh');
    return ['invalid', 'The arms cannot be compared.', restart];
  }
  if (isAllControl(percents) || (!percents && stages.length === 0))
    return [
      'not_started',
      'The rollout has not started.',
      step('status', 'Records must be arriving from every edge first.'),
    ];
  const summary = `The rollout is held at ${at}.`;
  if (!holds.every(({ kind }) => kind === 'recent'))
    return ['waiting', summary, step('status', 'See to the reasons for the hold.')];
  const meanwhile = status.hasGuard
    ? 'If they turn out to be harm, the guard rolls back.'
    : 'Nothing rolls back by itself.';
  return [
    'waiting',
    summary,
    step('query failures', `The hold ends when the failures do. ${meanwhile} This lists them.`),
  ];
}

function adviceOn(findings: Findings, move: Move, pace: Pace): Advice {
  const { decision, percents, status, withdrawal } = findings;
  const at = percents ? describePercents(percents) : 'an unknown split';
  const { percent, nextPercent } = stepOf(findings, status.plan);
  const isCompared = findings.arms.some(({ comparison, isPaired }) => comparison.arm === status.arm && isPaired);
  if (percent === 100 && !isCompared && ['wait', 'complete'].includes(move.kind) && !status.hasController) {
    const why = 'Only a stage with clients in both arms can show that it is safe.';
    const summary = `The rollout is at ${at}, and nothing has been compared with control.`;
    return ['waiting', summary, step(`rollout set 50${status.namesArm ? ` --arm ${status.arm}` : ''}`, why)];
  }
  switch (move.kind) {
    case 'withdrawn': {
      const again = walk(findings, 'When you are ready, this begins a new attempt.', ' --fresh');
      const state = withdrawal!.cause === 'rollback' ? 'rolled_back' : 'aborted';
      return [state, withdrawalSentence(withdrawal!), decision === 'rollback' ? afterHarm(findings) : again];
    }
    case 'rollback':
      if (!isAllControl(percents))
        return [
          'harmed',
          `Visitors are being harmed at ${at}.`,
          step('rollout abort', 'This puts everyone in control.'),
        ];
      return ['aborted', 'Every client is back in control, after harm.', afterHarm(findings)];
    case 'hold':
      return onHold(findings, at);
    case 'complete':
      return onCompletion(findings, at);
  }
  if (percent === 0) {
    const summary =
      isAllControl(percents) || !percents
        ? 'The rollout has not started.'
        : `The rollout of ${status.arm} has not started.`;
    return status.hasController
      ? ['not_started', summary, step(null, 'The controller is about to take the first stage.')]
      : ['not_started', summary, walk(findings, 'This starts it, and raises the split stage by stage.')];
  }
  // The stage's minimums bind only a controller.
  const isShown = move.kind === 'advance' || (move.isReported && move.open.length === 0);
  if (isShown && nextPercent !== undefined) {
    const summary = `It is safe to go on from ${at}${decision === 'advance' ? '' : ` to ${nextPercent}%`}.`;
    const why = `This takes the next stage.${pace.ready ? '' : ' A controller would wait for its minimums.'}`;
    return status.hasController
      ? ['advancing', summary, step(null, `The controller goes to ${nextPercent}% once this stage has had its time.`)]
      : ['advancing', summary, raise(findings, `set ${nextPercent}`, nextPercent, why)];
  }
  const summary = isShown
    ? `The rollout is in its last stage, at ${at}.`
    : `The rollout is gathering evidence at ${at}.`;
  if (status.hasController) return ['waiting', summary, step(null, 'The controller goes on by itself.')];
  const why = status.hasGuard
    ? 'This waits for each stage to pass, and takes the next.'
    : 'Nothing would roll back on harm now. This does, and advances.';
  const own = walk(findings, why);
  // Another arm is not given up for a stage that this one has yet to earn.
  const isBlocked = !own.command!.includes('rollout auto');
  return ['waiting', summary, isBlocked ? step(null, 'Wait for more clients.') : own];
}

function groundsOf(findings: Findings): string {
  const { percent } = stepOf(findings, findings.status.plan);
  if (percent === 0) return 'The first stage needs no evidence, only fresh data.';
  if (hasMetNearlyAll(findings.population)) return regularsSentence(findings.population!);
  return `Harm that would matter at ${percent}% is ruled out.`;
}

/** The step in place of a command that would be refused, or would act on another experiment. */
const whileImmovable = {
  other_experiment: step(null, 'The rollout commands move only the experiment that the config names.'),
  no_arm: step('reload', 'Add an arm besides control to experiment.arms, and apply it with this.'),
};

export function reportRollout(findings: Findings, move: Move, pace: Pace): RolloutReport {
  const { percents, status } = findings;
  const [state, summary, next] = adviceOn(findings, move, pace);
  const kind = move.kind === 'hold' && !move.isUrgent ? 'pause' : move.kind;
  return {
    state,
    summary,
    arm: status.arm,
    move: kind,
    grounds: move.kind === 'advance' ? groundsOf(findings) : null,
    percents: percents ?? null,
    guarded: status.hasGuard || status.hasController,
    next: status.immovable ? whileImmovable[status.immovable] : next,
  };
}
