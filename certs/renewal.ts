// Whether a certificate's files, as they are now, may take the place of what the edge has.
import { controlArm } from '../model/record.ts';
import type { Environment } from '../model/secret.ts';
import type { CertificatePlan } from './check-arms.ts';
import { expectationOf, inspect, type Inspection } from './check-config.ts';
import { blocking, faultsOf, isForceable, isLoadable } from './faults.ts';
import { servedAlgorithm } from './key-types.ts';
import { describeProblem, isFatal, type Problem } from './problem.ts';
import type { Bundle } from './read.ts';
import { describeTrust, isLessTrusted } from './trust.ts';

export interface RenewalContext {
  readonly plan: CertificatePlan;
  readonly env: Environment;
  /** What the edge has now, for each certificate that an arm uses. */
  readonly held: ReadonlyMap<string, Inspection>;
  /** The ids of the faults that the stage in force overrides. */
  readonly forced: readonly string[];
  /** Whether this is a reload. Only that makes a new Envoy config, which a key of another algorithm needs. */
  readonly isReload: boolean;
}

export interface Renewal extends Inspection {
  /** Why it is not taken. */
  readonly refusal: string | undefined;
}

const ifMeant = 'If that is meant, restart up, or give the files another path and reload.';

const isControls = ({ experiment }: CertificatePlan, name: string): boolean =>
  experiment.arms[controlArm]!.certificates.includes(name);

/** Whether the edge may go on serving it. */
export const isServable = ({ bundle, problems }: Inspection): boolean =>
  bundle !== undefined && problems.every(isForceable);

export function judgeRenewal(name: string, context: RenewalContext): Renewal {
  const { plan, env, held } = context;
  const old = held.get(name)!;
  const next = inspect(plan.certificates[name]!, env, expectationOf(plan, new Date(), old.bundle));
  // Envoy Gateway renews its own certificates, and Envoy has this one already.
  if (next.bundle?.hasSecret && isControls(plan, name)) return { ...next, refusal: undefined };
  // If the old certificate cannot be served, the new one need only pass the checks of a start, where a treatment's bad
  // chain is still loaded for its probe port.
  const isUnfit = (problem: Problem): boolean => (isControls(plan, name) ? isFatal(problem) : !isLoadable(problem));
  const isNew = ({ code, severity }: Problem): boolean =>
    severity !== 'warning' && !old.problems.some((known) => known.code === code && known.severity === severity);
  const refusal =
    next.problems
      .filter(isServable(old) ? isNew : isUnfit)
      .map(describeProblem)
      .join(' ') ||
    (old.bundle && !context.isReload && changeOfAlgorithm(old.bundle, next.bundle!)) ||
    (isServable(old) && harmToArms(name, next, context)) ||
    undefined;
  return { ...next, refusal };
}

/**
 * Refuses a renewal with another key algorithm. certbot's default changed from RSA to ECDSA, which would quietly turn
 * control into a second treatment.
 */
function changeOfAlgorithm(old: Bundle, next: Bundle): string | undefined {
  if (servedAlgorithm(next.keyType) === servedAlgorithm(old.keyType)) return undefined;
  const change = `the key changed from ${old.keyType} to ${next.keyType}`;
  const remedy = next.hasSecret ? 'Change its algorithm in the config, and attach again,' : 'Run firstflight reload';
  return `${next.chainFile}: ${change}, which would change the experiment. ${remedy} if that is meant.`;
}

/**
 * Refuses a renewal that would make control less trusted, or take an arm's clients away. Control's renewal is accepted
 * even if a treatment then falls short of it, since control must stay fit to go back to.
 */
function harmToArms(name: string, next: Inspection, { plan, held, forced }: RenewalContext): string | undefined {
  const [old, bundle] = [held.get(name)!.bundle!, next.bundle!];
  if (isControls(plan, name) && isLessTrusted(bundle, old)) {
    const change = `it is ${describeTrust(bundle)}, and the old one is ${describeTrust(old)}`;
    return `${bundle.chainFile}: it is less trusted than the one that is served: ${change}. ${ifMeant}`;
  }
  const withheld = new Set(blocking(faultsOf(plan, held), forced).map(({ arm }) => arm));
  const reasons = blocking(faultsOf(plan, new Map([...held, [name, next]])), forced)
    .filter(({ arm }) => !withheld.has(arm) && (arm === controlArm || !isControls(plan, name)))
    .map(({ reason }) => reason);
  return reasons.length > 0 ? `${[...new Set(reasons)].join(' ')} ${ifMeant}` : undefined;
}
