// Whether certificates that are sound one by one also make sound arms.
import type { CertificateSource } from '../model/config/certificates.ts';
import { controlArm } from '../model/record.ts';
import { describeObjection, keyObjections } from './browsers.ts';
import { coversHostnames, listNames } from './check.ts';
import { servedAlgorithm } from './key-types.ts';
import { covers } from './path.ts';
import type { Problem } from './problem.ts';
import type { Bundle } from './read.ts';
import { describeTrust, isLessTrusted } from './trust.ts';

/** The part of the config that concerns certificates. */
export interface CertificatePlan {
  readonly hostname: string;
  readonly aliases: readonly string[];
  readonly certificates: Readonly<Record<string, CertificateSource>>;
  readonly experiment: { readonly arms: Readonly<Record<string, { readonly certificates: readonly string[] }>> };
}

interface Arm {
  readonly name: string;
  readonly bundles: readonly Bundle[];
  /** The config's names. */
  readonly hostnames: readonly string[];
}

/** The arms whose certificates are all in `bundles`. */
function armsOf(plan: CertificatePlan, bundles: ReadonlyMap<string, Bundle>): Arm[] {
  const hostnames = [plan.hostname, ...plan.aliases];
  return Object.entries(plan.experiment.arms)
    .filter(([, { certificates }]) => certificates.every((name) => bundles.has(name)))
    .map(([name, { certificates }]) => ({ name, hostnames, bundles: certificates.map((one) => bundles.get(one)!) }));
}

function problemsOf(arm: Arm, others: readonly Arm[]): Problem[] {
  const between = namesOfOtherArms(arm, others);
  const control = others.find(({ name }) => name === controlArm);
  return [
    ...uncoveredNames(arm),
    ...duplicateKeyTypes(arm),
    ...(between.length > 0 ? between : unevenNames(arm)),
    ...hiddenEcdsa(arm),
    ...noBrowsers(arm),
    ...(control ? lessTrusted(arm, control) : []),
  ];
}

/** The problems of all arms. One with a certificate that is not in `bundles` is left out. */
export function checkArms(plan: CertificatePlan, bundles: ReadonlyMap<string, Bundle>): Problem[] {
  const arms = armsOf(plan, bundles);
  const problems = arms.flatMap((arm) => problemsOf(arm, arms));
  // Arms share certificates, and so their problems.
  return [...new Map(problems.map((problem) => [problem.file + problem.message, problem])).values()];
}

/** One arm's part of `checkArms`, compared with no arm but control. */
export function checkArm(plan: CertificatePlan, name: string, bundles: ReadonlyMap<string, Bundle>): Problem[] {
  const arms = armsOf(plan, bundles);
  const control = arms.filter((arm) => arm.name === controlArm);
  return arms.filter((arm) => arm.name === name).flatMap((arm) => problemsOf(arm, control));
}

const algorithmOf = ({ keyType }: Bundle): string | undefined => servedAlgorithm(keyType);
const namesIn = (bundles: readonly Bundle[]): string[] => [...new Set(bundles.flatMap(({ names }) => names))];
const lacking = (have: readonly string[], want: readonly string[]): string[] =>
  want.filter((name) => !covers(have, name));

/** The arm's certificates for the same site as `bundle`, itself included: those that share one of the config's names. */
function siteOf(bundle: Bundle, { bundles, hostnames }: Arm): Bundle[] {
  const own = hostnames.filter((host) => covers(bundle.names, host));
  return bundles.filter((other) => other === bundle || own.some((host) => covers(other.names, host)));
}

/**
 * Names that one of the arm's key algorithms does not cover. The arm would then serve different things on different
 * names.
 */
function uncoveredNames({ bundles, hostnames }: Arm): Problem[] {
  return [...Map.groupBy(bundles, algorithmOf).values()].flatMap((alike) => {
    const missing = lacking(namesIn(alike), hostnames);
    // A certificate that covers none has been reported on its own.
    return missing.length < hostnames.length ? coversHostnames(alike[0]!, { hostnames: missing }) : [];
  });
}

/** The config's names for which Envoy would take this one among those of its kind: an exact name beats a wildcard. */
function namesWon(bundle: Bundle, { bundles, hostnames }: Arm): string[] {
  const exact = namesIn(bundles.filter((other) => algorithmOf(other) === algorithmOf(bundle)));
  return hostnames.filter((host) => (exact.includes(host) ? bundle.names.includes(host) : covers(bundle.names, host)));
}

/**
 * Whether two certificates compete for a name. One site may have a certificate of its own, beside a wildcard for the
 * rest.
 */
function areRivals(a: Bundle, b: Bundle, arm: Arm): boolean {
  const [ofA, ofB] = [namesWon(a, arm), namesWon(b, arm)];
  return ofA.length === 0 || ofB.length === 0 || ofA.some((host) => ofB.includes(host));
}

function duplicateKeyTypes(arm: Arm): Problem[] {
  return arm.bundles.flatMap((bundle): Problem[] => {
    const algorithm = algorithmOf(bundle);
    const first = siteOf(bundle, arm).find(
      (other) => algorithmOf(other) === algorithm && areRivals(bundle, other, arm),
    )!;
    if (!algorithm || first === bundle) return [];
    const message = `arm ${arm.name} has two certificates of one key type (${algorithm}) for one name: this one and ${first.chainFile}`;
    const hint = 'Envoy would send only one. To compare them, give each an arm.';
    return [{ code: 'duplicate_key_type', severity: 'fatal', file: bundle.chainFile, message, hint }];
  });
}

function namesOfOtherArms(arm: Arm, arms: readonly Arm[]): Problem[] {
  return arms.flatMap((other): Problem[] => {
    const missing = lacking(namesIn(arm.bundles), namesIn(other.bundles));
    if (missing.length === 0) return [];
    const covering = other.bundles.find(({ names }) => names.includes(missing[0]!))!;
    return [
      {
        code: 'arms_differ',
        // A name that only a treatment covers breaks nothing that works today, but it does skew the comparison.
        severity: arm.name === controlArm ? 'error' : 'fatal',
        file: arm.bundles[0]!.chainFile,
        message: `the arms cover different names: ${arm.name} lacks ${listNames(missing)}, which ${other.name} has from ${covering.chainFile}`,
        hint: `Visitors to those names would fail in ${arm.name} only.`,
      },
    ];
  });
}

/** Names that only some of a site's certificates cover. Envoy chooses among those that match the name asked for. */
function unevenNames(arm: Arm): Problem[] {
  return arm.bundles.flatMap((bundle): Problem[] => {
    const alike = arm.bundles.filter((other) => algorithmOf(other) === algorithmOf(bundle));
    const missing = lacking(namesIn(alike), namesIn(siteOf(bundle, arm)));
    if (missing.length === 0) return [];
    const message = `the certificates of arm ${arm.name} cover different names: this one lacks ${listNames(missing)}`;
    const hint = 'Visitors to those names never get it, which skews the comparison.';
    return [{ code: 'arms_differ', severity: 'error', file: bundle.chainFile, message, hint }];
  });
}

/**
 * ECDSA wildcards that an RSA certificate hides. Envoy tries wildcards only if no certificate with the exact name suits
 * the client, and RSA suits them all.
 */
function hiddenEcdsa({ name, bundles, hostnames }: Arm): Problem[] {
  const ecdsa = bundles.filter((bundle) => algorithmOf(bundle) === 'ECDSA');
  const named = namesIn(bundles).filter((one) => !namesIn(ecdsa).includes(one));
  return ecdsa.flatMap(({ names, chainFile }): Problem[] => {
    const hidden = named.filter((one) => covers(names, one));
    if (hidden.length === 0) return [];
    return [
      {
        code: 'ecdsa_hidden',
        severity: hidden.some((one) => covers(hostnames, one)) ? 'error' : 'warning',
        file: chainFile,
        message: `arm ${name} will not serve this ECDSA certificate for ${listNames(hidden)}: it has only a wildcard, and Envoy prefers the arm's other certificate, which has the exact name`,
        hint: 'Have both issued for the same names.',
      },
    ];
  });
}

/**
 * Chains that are less trusted than control's. A ClientHello does not say which roots a client has, so Envoy would send
 * them to clients that refuse them.
 */
function lessTrusted({ bundles }: Arm, control: Arm): Problem[] {
  return bundles.flatMap((bundle): Problem[] => {
    if (control.bundles.includes(bundle)) return [];
    const better = siteOf(bundle, control).find((other) => isLessTrusted(bundle, other));
    if (!better) return [];
    const message = `it is less trusted than control's: it is ${describeTrust(bundle)}, and ${better.chainFile} is ${describeTrust(better)}`;
    const hint = 'Name one from an authority that your visitors trust.';
    return [{ code: 'less_trusted', severity: 'error', file: bundle.chainFile, message, hint }];
  });
}

function noBrowsers({ name, bundles }: Arm): Problem[] {
  const objections = bundles.map(({ keyType }) => (servedAlgorithm(keyType) ? keyObjections(keyType)[0] : undefined));
  if (objections.includes(undefined)) return [];
  const message = `${describeObjection(objections[0]!)}, and arm ${name} has no other certificate for browsers`;
  return [{ code: 'key_not_for_browsers', severity: 'error', file: bundles[0]!.chainFile, message }];
}
