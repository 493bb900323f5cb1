// Whether one chain and key are fit to serve.
import type { X509Certificate } from 'node:crypto';
import { bestPath, describeObjection, isForServers, keyObjections, objectionsTo } from './browsers.ts';
import { mustStaple } from './extensions.ts';
import { keyTypeOf, servedAlgorithm } from './key-types.ts';
import { covers, isInDate, isSelfSigned, issuedBy, type Path, pathsFrom, shortName } from './path.ts';
import type { Problem, ProblemCode } from './problem.ts';
import type { Bundle } from './read.ts';
import { publicRoots } from './roots.ts';

export interface Expectation {
  readonly hostnames: readonly string[];
  /** Whether covering one of them is enough, as where each of several sites has its own certificates. */
  readonly anyHostname?: boolean;
  readonly now: Date;
  /** Whether a chain without its key is a mistake, as it is in a config. */
  readonly needsKey: boolean;
}

type Check = (bundle: Bundle, expectation: Expectation) => Problem[];

const dayMs = 86_400_000;
/** The DER of id-ecPublicKey followed by a SEQUENCE, where a curve's name belongs. */
const explicitCurve = Buffer.from('06072a8648ce3d020130', 'hex');

const problem =
  (severity: Problem['severity']) =>
  (code: ProblemCode, file: string, message: string, hint?: string): Problem[] => [
    { code, severity, file, message, hint },
  ];
const [fatal, error, warning] = [problem('fatal'), problem('error'), problem('warning')];

const keyMatches: Check = ({ key, keyFile, keyType, leaf, chainFile, hasSecret }, { needsKey }) => {
  if (!key && hasSecret) return [];
  if (!key && needsKey) return fatal('unreadable', keyFile, 'it holds no private key', 'Name the key file under key.');
  if (!key) return warning('key_not_checked', keyFile, 'it holds no private key, so the key was not checked');
  if (leaf.checkPrivateKey(key)) return [];
  const message = `this ${keyTypeOf(key)} key does not match the ${keyType} certificate in ${chainFile}`;
  return fatal('key_mismatch', keyFile, message);
};

const envoyAccepts: Check = ({ keyType, leaf, chainFile }) => {
  const allowed = 'It takes RSA from 2048 bits, ECDSA on P-256, P-384 or P-521, Ed25519 and ML-DSA-44.';
  if (!servedAlgorithm(keyType)) return fatal('key_refused', chainFile, `Envoy refuses ${keyType} keys`, allowed);
  if (leaf.raw.includes(explicitCurve)) {
    const message = 'Envoy refuses a key that spells out its curve parameters';
    return fatal('key_refused', chainFile, message, 'Make the key with a named curve, and have it certified again.');
  }
  if (!mustStaple(leaf)) return [];
  const message = 'the certificate demands OCSP stapling, which the edge does not do';
  return fatal('must_staple', chainFile, message, 'Have it issued without Must-Staple.');
};

/** What browsers would refuse. Most of it is not fatal, so control may go on serving: other clients may accept it. */
const browsersAccept: Check = (bundle, { hostnames, now }) => {
  const { leaf, keyType, chainFile, sent } = bundle;
  if (!isForServers(leaf)) {
    return fatal('not_for_servers', chainFile, "the certificate's extended key usage leaves out TLS servers");
  }
  if (!servedAlgorithm(keyType)) return [];
  const unusable = keyObjections(keyType).flatMap((objection) =>
    warning('key_not_for_browsers', chainFile, describeObjection(objection), 'Serve it beside an RSA certificate.'),
  );
  // A key that browsers cannot use keeps them from the rest of the chain, and a self-signed one gets a warning anyway.
  const report = unusable.length > 0 || isSelfSigned(leaf) ? warning : error;
  const objections = objectionsTo(bestPath(pathsOf(bundle, sent), now), hostnames, now);
  return [
    ...unusable,
    ...objections.flatMap((one) => report('refused_by_browsers', chainFile, describeObjection(one))),
  ];
};

export const coversHostnames = (
  { names, chainFile }: Bundle,
  { hostnames, anyHostname }: Pick<Expectation, 'hostnames' | 'anyHostname'>,
): Problem[] => {
  if (names.length === 0) {
    const message = 'the certificate has no subject alternative names, so browsers accept it for no host';
    return fatal('hostname_not_covered', chainFile, message);
  }
  const missing = hostnames.filter((host) => !covers(names, host));
  if (missing.length === 0 || (anyHostname && missing.length < hostnames.length)) return [];
  const message = `the certificate does not cover ${listNames(missing)}; it covers ${listNames(names)}`;
  return fatal('hostname_not_covered', chainFile, message);
};

const isCurrent: Check = (bundle, { now }) => {
  const { leaf, sent, chainFile } = bundle;
  const inDate = sent.filter((one) => isInDate(one, now));
  const name = (one: X509Certificate): string =>
    one === leaf ? 'the certificate' : `the intermediate "${shortName(one.subject)}"`;
  return sent.flatMap((one) => {
    const [from, to] = [new Date(one.validFrom), new Date(one.validTo)];
    if (!inDate.includes(one)) {
      // Clients pass over a lapsed cross-signature when the rest of the chain reaches a root.
      const report = one !== leaf && isAnchored(bundle, inDate) ? warning : fatal;
      return now > to
        ? report('expired', chainFile, `${name(one)} expired on ${formatTime(to)}`)
        : report('not_yet_valid', chainFile, `${name(one)} is not valid before ${formatTime(from)}`);
    }
    // ACME clients renew with a third of the lifetime left, or half of a six-day one.
    const soonMs = Math.min(14 * dayMs, (to.getTime() - from.getTime()) / 4);
    if (to.getTime() - now.getTime() > soonMs) return [];
    return warning('expires_soon', chainFile, `${name(one)} expires soon, on ${formatTime(to)}`);
  });
};

const isComplete: Check = (bundle) => {
  const { sent, leaf, chainFile, nearby, roots } = bundle;
  if (isSelfSigned(leaf)) return warning('unknown_root', chainFile, 'the certificate is self-signed');
  if (isAnchored(bundle, sent)) return [];
  const last = sent.at(-1)!;
  const issuer = `"${shortName(last.issuer)}"`;
  const missing = `the intermediate ${issuer}, which issued "${shortName(last.subject)}", is missing`;
  const nameTheRoot = `If ${issuer} is your own root, name its file under root (certs check takes --root).`;
  const beside = nearby.find(({ certificate }) => issuedBy(last, certificate));
  if (beside) {
    const hint = `${beside.file} has it: use the full chain, or name that file under intermediates.`;
    return fatal('missing_intermediate', chainFile, missing, hint);
  }
  if (roots.length > 0) return fatal('missing_intermediate', chainFile, missing, 'Append it to the file.');
  if (sent.length > 1) {
    const message = `the chain ends at ${issuer}, which is not a root that this machine trusts`;
    return warning('unknown_root', chainFile, message, `${nameTheRoot} Otherwise an intermediate is missing.`);
  }
  // Public authorities never sign with their root, and say where the issuer is. A private one may do neither.
  const url = /CA Issuers - URI:(\S+)/.exec(leaf.infoAccess ?? '')?.[1];
  const isCertain = url !== undefined || nearby.some(({ certificate }) => isSelfSigned(certificate));
  const hint = `Append it to the file${url ? `; the certificate says that it is at ${url}` : ''}. ${nameTheRoot}`;
  return (isCertain ? fatal : error)('missing_intermediate', chainFile, missing, hint);
};

const hasNoStrays: Check = ({ unrelated, chainFile }) =>
  unrelated.flatMap(({ subject }) =>
    warning('unrelated_certificate', chainFile, `"${shortName(subject)}" is not part of the chain, and is not sent`),
  );

export function checkBundle(bundle: Bundle, expectation: Expectation): Problem[] {
  const checks = [keyMatches, envoyAccepts, browsersAccept, coversHostnames, isCurrent, isComplete, hasNoStrays];
  return checks.flatMap((check) => check(bundle, expectation));
}

/**
 * The paths from the leaf to a root. The public roots take a moment to parse, so they are tried only if the user's own
 * are not reached.
 */
function pathsOf({ leaf, roots, nearby }: Bundle, pool: readonly X509Certificate[]): Path[] {
  const own = pathsFrom(leaf, pool, [...roots, ...nearby.map((one) => one.certificate).filter(isSelfSigned)]);
  const now = new Date();
  if (own.some(({ root }) => root && isInDate(root, now))) return own;
  return [...own, ...pathsFrom(leaf, pool, publicRoots())];
}

function isAnchored(bundle: Bundle, pool: readonly X509Certificate[]): boolean {
  return pathsOf(bundle, pool).some(({ root }) => root);
}

export function listNames(names: readonly string[]): string {
  return names.length > 6 ? `${names.slice(0, 5).join(', ')} and ${names.length - 5} more` : names.join(', ');
}

export function formatTime(time: Date): string {
  return `${time.toISOString().slice(0, 16).replace('T', ' ')} UTC`;
}
