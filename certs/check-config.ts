// Whether a config's certificates make a sound experiment.
import type { CertificateSource } from '../model/config/certificates.ts';
import type { Environment } from '../model/secret.ts';
import { checkBundle, type Expectation, listNames } from './check.ts';
import { servedAlgorithm } from './key-types.ts';
import { covers } from './path.ts';
import { type Problem, UnreadableError } from './problem.ts';
import { type Bundle, readBundle } from './read.ts';

type Arms = Readonly<Record<string, { readonly certificates: readonly string[] }>>;

/** The part of the config that concerns certificates. */
export interface CertificatePlan {
  readonly hostname: string;
  readonly aliases: readonly string[];
  readonly certificates: Readonly<Record<string, CertificateSource>>;
  readonly experiment: { readonly arms: Arms };
}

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

export function expectationOf({ hostname, aliases }: CertificatePlan, now: Date): Expectation {
  return { hostnames: [hostname, ...aliases], now, needsKey: true };
}

export function namesInUse({ experiment }: CertificatePlan): string[] {
  return [...new Set(Object.values(experiment.arms).flatMap((arm) => arm.certificates))];
}

/** Reads and checks the named certificates, then the arms that use them. */
export function inspectPlan(
  plan: CertificatePlan,
  names: readonly string[],
  env: Environment,
  now: Date,
): { bundles: Map<string, Bundle>; problems: Problem[] } {
  const bundles = new Map<string, Bundle>();
  const problems: Problem[] = [];
  for (const name of names) {
    const inspection = inspect(plan.certificates[name]!, env, expectationOf(plan, now));
    if (inspection.bundle) bundles.set(name, inspection.bundle);
    problems.push(...inspection.problems);
  }
  return { bundles, problems: [...problems, ...checkArms(plan.experiment.arms, bundles)] };
}

interface Arm {
  readonly name: string;
  readonly bundles: readonly Bundle[];
}

/** Arms with a certificate that is not in `bundles` are left out. */
export function checkArms(arms: Arms, bundles: ReadonlyMap<string, Bundle>): Problem[] {
  const known = Object.entries(arms)
    .filter(([, arm]) => arm.certificates.every((name) => bundles.has(name)))
    .map(([name, arm]) => ({ name, bundles: arm.certificates.map((certificate) => bundles.get(certificate)!) }));
  return known.flatMap((arm) => [...duplicateKeyTypes(arm), ...unevenNames(arm, known)]);
}

function duplicateKeyTypes({ name, bundles }: Arm): Problem[] {
  return bundles.flatMap((bundle, index): Problem[] => {
    const algorithm = servedAlgorithm(bundle.keyType);
    const first = bundles.slice(0, index).find(({ keyType }) => algorithm && servedAlgorithm(keyType) === algorithm);
    if (!first) return [];
    return [
      {
        code: 'duplicate_key_type',
        severity: 'fatal',
        file: bundle.chainFile,
        message: `arm ${name} has two certificates of one key type (${algorithm}): this one and ${first.chainFile}`,
        hint: 'Envoy would send only the first. To compare them, give each an arm.',
      },
    ];
  });
}

function unevenNames(arm: Arm, arms: readonly Arm[]): Problem[] {
  const namesIn = ({ bundles }: Arm): string[] => [...new Set(bundles.flatMap(({ names }) => names))];
  const lacking = (have: readonly string[], want: readonly string[]): string[] =>
    want.filter((name) => !covers(have, name));
  const between = arms.flatMap((other): Problem[] => {
    const missing = lacking(namesIn(arm), namesIn(other));
    if (missing.length === 0) return [];
    const holder = other.bundles.find(({ names }) => names.includes(missing[0]!))!;
    return [
      {
        code: 'arms_differ',
        // A name that only a treatment covers breaks nothing that works today, but it does skew the comparison.
        severity: arm.name === 'control' ? 'error' : 'fatal',
        file: arm.bundles[0]!.chainFile,
        message: `the arms cover different names: ${arm.name} lacks ${listNames(missing)}, which ${other.name} has from ${holder.chainFile}`,
        hint: `Visitors to those names would fail in ${arm.name} only.`,
      },
    ];
  });
  if (between.length > 0) return between;
  // The arm as a whole has the names, but Envoy chooses among the certificates that match the one asked for.
  return arm.bundles.flatMap(({ names, chainFile }): Problem[] => {
    const missing = lacking(names, namesIn(arm));
    if (missing.length === 0) return [];
    const message = `the certificates of arm ${arm.name} cover different names: this one lacks ${listNames(missing)}`;
    const hint = 'Visitors to those names never get it, which skews the comparison.';
    return [{ code: 'arms_differ', severity: 'error', file: chainFile, message, hint }];
  });
}
