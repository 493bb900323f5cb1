// The check before every raise, by `rollout set` and by `rollout auto`. Lack of evidence is no objection.
import { CheckError, messageOf } from '../../../model/errors.ts';
import { printable } from '../../../model/text.ts';
import type { Verdict } from '../../../model/verdict.ts';
import { localStages } from '../../stages/split-file.ts';
import { rollbackInAttempt } from '../../stages/stages.ts';
import { harmIn } from '../../verdict/assess.ts';
import { guardrailSentence } from '../../verdict/words.ts';
import { certificateObjections } from './certificates.ts';
import type { RaiseContext, RaiseObjection } from './objection.ts';
import { trafficObjections } from './traffic.ts';

export interface Raise {
  readonly arm: string;
  /** It begins a new attempt, so the harm in this one is set aside. */
  readonly fresh?: boolean | undefined;
  /** Undefined if none could be had. */
  readonly verdict?: (Pick<Verdict, 'decision' | 'reasons'> & Partial<Pick<Verdict, 'comparisons'>>) | undefined;
  /** Whether `--force` covers this objection. Left out, it was not given. */
  readonly force?: ((objection: RaiseObjection) => boolean) | undefined;
}

export class RaiseRefusedError extends CheckError {
  readonly reasons: readonly string[];

  constructor(arm: string, objections: readonly RaiseObjection[]) {
    const reasons = objections.map(({ reason }) => printable(reason));
    super(
      [`${arm} was not raised, and nothing was changed:`, ...reasons].join('\n  '),
      objections.every(({ forceable }) => forceable)
        ? 'To raise it all the same, add --force.'
        : '--force serves no chain that is out of date, or that Envoy cannot be given.',
    );
    this.reasons = reasons;
  }
}

/** Harm in this attempt. A rollback counts as harm even without the store, or once its rows have expired. */
function harmObjections({ config }: RaiseContext, { arm, fresh, verdict }: Raise): RaiseObjection[] {
  if (fresh) return [];
  const rollback = rollbackInAttempt(localStages(config));
  const [harm] = [
    ...(rollback ? [`It was rolled back at ${rollback.time}. ${rollback.reasons[0] ?? ''}`.trim()] : []),
    ...(verdict?.decision === 'rollback' ? verdict.reasons : []),
    // An arm that is at 0 while others go on has no say in the decision.
    ...(verdict?.comparisons?.filter((comparison) => comparison.arm === arm).flatMap(harmIn) ?? []).map((found) =>
      guardrailSentence(found, arm),
    ),
  ];
  if (harm === undefined) return [];
  const reason = `Harm was found in this attempt. ${harm} Deal with the cause, then begin a new attempt with --fresh.`;
  return [{ id: `harm ${arm}`, reason, forceable: true }];
}

async function visitorsObjections(context: RaiseContext, arm: string): Promise<RaiseObjection[]> {
  const unchecked = (why: string): RaiseObjection[] => {
    context.say(`The visitors so far were not checked for clients that would break: ${why}`);
    return [];
  };
  if (!context.store) return unchecked('the store does not answer.');
  return trafficObjections(context, context.store, arm).catch((error: unknown) => unchecked(messageOf(error)));
}

async function samenessObjections(context: RaiseContext, arm: string): Promise<RaiseObjection[]> {
  const finding = await context.lackOfDifference?.(arm);
  const remedy = 'Change the certificates or the tls of one of them, or configure them alike for an A/A test.';
  return finding ? [{ id: `no_difference ${arm}`, reason: `${finding} ${remedy}`, forceable: true }] : [];
}

/** Throws a RaiseRefusedError, or gives the objections that were forced. It changes nothing. */
export async function checkRaise(context: RaiseContext, raise: Raise): Promise<RaiseObjection[]> {
  const [certificates, visitors, sameness] = await Promise.all([
    certificateObjections(context, raise.arm),
    visitorsObjections(context, raise.arm),
    samenessObjections(context, raise.arm),
  ]);
  const objections = [...certificates, ...harmObjections(context, raise), ...visitors, ...sameness];
  const unforced = objections.filter((objection) => !(objection.forceable && raise.force?.(objection)));
  if (unforced.length > 0) throw new RaiseRefusedError(raise.arm, unforced);
  return objections;
}

/** For the history and the webhook. */
export const describeForced = ({ reason }: RaiseObjection): string => `Forced past an objection: ${reason}`;
