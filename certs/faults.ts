// What `certs check` fails for, arm by arm. A fault keeps an arm from getting visitors.
import { controlArm } from '../model/record.ts';
import type { CertificateFault } from '../model/status.ts';
import { type CertificatePlan, checkArm } from './check-arms.ts';
import type { Inspection } from './check-config.ts';
import { issuanceOf } from './issuance.ts';
import { describeProblem, isFatal, type Problem, type ProblemCode } from './problem.ts';
import type { Bundle } from './read.ts';

export interface Fault extends CertificateFault {
  readonly problem: Problem;
  /** The fault is in one of control's certificates, so going back to control would not avoid it. */
  readonly isControls: boolean;
}

const outOfDate: readonly ProblemCode[] = ['expired', 'not_yet_valid'];
const refusedByClients: readonly ProblemCode[] = ['missing_intermediate', 'not_for_servers'];

/** Whether `--force` may serve a chain that has this problem. */
export const isForceable = (problem: Problem): boolean => !isFatal(problem) || refusedByClients.includes(problem.code);

/** Whether Envoy can be given an arm that has this problem, if only for the arm's probe port. */
export const isLoadable = (problem: Problem): boolean => isForceable(problem) || outOfDate.includes(problem.code);

const fails = ({ severity }: Problem): boolean => severity !== 'warning';

function faultOf(arm: string, problem: Problem, bundle: Bundle | undefined, isControls: boolean): Fault {
  // A routine renewal keeps the digest, and another authority's chain has another.
  const chain = bundle ? issuanceOf(bundle.sent.map(({ raw }) => raw)).digest.slice(0, 12) : 'none';
  const id = `certificate ${arm} ${problem.code} ${chain}`;
  return { arm, id, reason: describeProblem(problem), forceable: isForceable(problem), problem, isControls };
}

/**
 * Every arm's faults, with each arm compared only to control. `inspections` has each certificate in use, by its name.
 */
export function faultsOf(plan: CertificatePlan, inspections: ReadonlyMap<string, Inspection>): Fault[] {
  const { arms } = plan.experiment;
  const bundles = new Map(
    [...inspections].flatMap(([name, { bundle, problems }]) =>
      bundle && problems.every(isLoadable) ? [[name, bundle] as const] : [],
    ),
  );
  return Object.entries(arms).flatMap(([arm, { certificates }]) => {
    const inFiles = certificates.flatMap((name) => {
      const { bundle, problems } = inspections.get(name)!;
      const isControls = arms[controlArm]!.certificates.includes(name);
      return problems.filter(fails).map((problem) => faultOf(arm, problem, bundle, isControls));
    });
    const bundleAt = (file: string): Bundle | undefined =>
      certificates.map((name) => bundles.get(name)).find((bundle) => bundle?.chainFile === file);
    const inArm = checkArm(plan, arm, bundles)
      .filter(fails)
      .map((problem) => faultOf(arm, problem, bundleAt(problem.file), arm === controlArm));
    return [...inFiles, ...inArm];
  });
}

/**
 * The faults that take an arm's clients away. `forced` has the ids that the stage in force overrides. Control is where
 * clients go back to, so its own faults count only if they are fatal.
 */
export function blocking(faults: readonly Fault[], forced: readonly string[]): Fault[] {
  return faults.filter(({ id, forceable, isControls, problem }) =>
    isControls ? isFatal(problem) : !(forceable && forced.includes(id)),
  );
}

/** The faults that block a raise, as `status` and heartbeats give them. Control's are left out. */
export function ownFaults(faults: readonly Fault[]): CertificateFault[] {
  return faults.flatMap(({ arm, id, reason, forceable, isControls }) =>
    isControls ? [] : { arm, id, reason, forceable },
  );
}
