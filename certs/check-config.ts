// Whether a config's certificates make a sound experiment.
import type { CertificateSource } from '../model/config/certificates.ts';
import type { Environment } from '../model/secret.ts';
import { type CertificatePlan, checkArms } from './check-arms.ts';
import { checkBundle, type Expectation } from './check.ts';
import { covers } from './path.ts';
import { type Problem, UnreadableError } from './problem.ts';
import { type Bundle, readBundle } from './read.ts';

export interface Inspection {
  /** Undefined if the files could not be read. */
  readonly bundle: Bundle | undefined;
  readonly problems: Problem[];
}

export function inspect(source: CertificateSource, env: Environment, expectation: Expectation): Inspection {
  try {
    const bundle = readBundle(source, env);
    return { bundle, problems: checkBundle(bundle, expectation) };
  } catch (error) {
    if (error instanceof UnreadableError) return { bundle: undefined, problems: [error.problem] };
    throw error;
  }
}

/**
 * What a certificate must cover: one of the config's names or, as a renewal of `served`, all those that `served`
 * covers.
 */
export function expectationOf({ hostname, aliases }: CertificatePlan, now: Date, served?: Bundle): Expectation {
  const hostnames = [hostname, ...aliases].filter((name) => !served || covers(served.names, name));
  return { hostnames, anyHostname: !served, now, needsKey: true };
}

export function namesInUse({ experiment }: CertificatePlan): string[] {
  return [...new Set(Object.values(experiment.arms).flatMap((arm) => arm.certificates))];
}

/** Reads and checks each of the named certificates by itself. */
export function inspectEach(
  plan: CertificatePlan,
  names: readonly string[],
  env: Environment,
  now: Date,
): Map<string, Inspection> {
  return new Map(names.map((name) => [name, inspect(plan.certificates[name]!, env, expectationOf(plan, now))]));
}

/** Reads and checks the named certificates, then the arms that use them. */
export function inspectPlan(
  plan: CertificatePlan,
  names: readonly string[],
  env: Environment,
  now: Date,
): { bundles: Map<string, Bundle>; problems: Problem[]; inspections: Map<string, Inspection> } {
  const inspections = inspectEach(plan, names, env, now);
  const bundles = new Map([...inspections].flatMap(([name, { bundle }]) => (bundle ? [[name, bundle] as const] : [])));
  const problems = [...inspections.values()].flatMap((inspection) => inspection.problems);
  return { bundles, problems: [...problems, ...checkArms(plan, bundles)], inspections };
}
