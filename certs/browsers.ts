// What Chromium and Firefox ask of a chain. It is both more and less than OpenSSL asks, so a test checks each rule
// against the two browsers themselves.
import type { X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/asn1-x509';
import { detailsOf, isSameEncoding } from './extensions.ts';
import { keyTypeOf } from './key-types.ts';
import { forbiddenName } from './name-constraints.ts';
import { covers, isInDate, namesOf, type Path, shortName } from './path.ts';

export interface Objection {
  readonly by: 'Chromium' | 'Firefox' | 'both';
  readonly cause: string;
}

export function describeObjection({ by, cause }: Objection): string {
  return `${by === 'both' ? 'Chromium and Firefox refuse' : `${by} refuses`} it: ${cause}`;
}

const when = (holds: unknown, by: Objection['by'], cause: string): Objection[] => (holds ? [{ by, cause }] : []);

const anyUsage = '2.5.29.37.0';
const anyPolicy = '2.5.29.32.0';
/** The extensions that may be critical. */
const knownToBoth = [
  x509.id_ce_basicConstraints,
  x509.id_ce_keyUsage,
  x509.id_ce_extKeyUsage,
  x509.id_ce_subjectAltName,
  x509.id_ce_nameConstraints,
  x509.id_ce_certificatePolicies,
  x509.id_ce_policyConstraints,
  x509.id_ce_inhibitAnyPolicy,
];
const knownToChromium = [x509.id_ce_policyMappings];
const knownToFirefox = [x509.id_pe_authorityInfoAccess, '1.3.6.1.5.5.7.1.24'];

/** RSA PKCS#1 and ECDSA, each with SHA-256, SHA-384 or SHA-512. */
const plainSignature = /^1\.2\.840\.(113549\.1\.1\.1[123]|10045\.4\.3\.[234])$/;
/** Chromium alone takes these keys and signatures. */
const mlDsa = /^(ML-DSA-|2\.16\.840\.1\.101\.3\.4\.3\.1[789]$)/;
const refusersOf = (algorithm: string): Objection['by'] => (mlDsa.test(algorithm) ? 'Firefox' : 'both');
const rsaPss = '1.2.840.113549.1.1.10';
/** In hex, the parameters of RSA-PSS with one of those hashes throughout, and a salt of the hash's length. */
const pssParameters = ['20', '30', '40'].map(
  (salt, index) => new RegExp(`(60864801650304020${index + 1}.*){2}a2030201${salt}$`),
);

const isRsa = (keyType: string): boolean => Number(/^RSA-(\d+)$/.exec(keyType)?.[1]) >= 1024;

/**
 * Which browsers cannot use a server key of this type. They are never sent it, and get another certificate if there is
 * one.
 */
export function keyObjections(keyType: string): Objection[] {
  if (isRsa(keyType) || /^ECDSA-P(256|384)$/.test(keyType)) return [];
  return when(true, keyType === 'ECDSA-P521' ? 'Chromium' : refusersOf(keyType), `its key is ${keyType}`);
}

/** Whether the extended key usage is one that some browser takes for a server's. */
export function isForServers(certificate: X509Certificate): boolean {
  // Node's `keyUsage` is the extended key usage.
  const usages = certificate.keyUsage as string[] | undefined;
  return !usages || usages.includes(x509.id_kp_serverAuth) || usages.includes(anyUsage);
}

function purpose(certificate: X509Certificate, name: string): Objection[] {
  const usages = detailsOf(certificate).extendedKeyUsage;
  const by = isForServers(certificate) ? 'Firefox' : 'both';
  return when(
    usages?.includes(x509.id_kp_serverAuth) === false,
    by,
    `the extended key usage of ${name} lacks serverAuth`,
  );
}

/**
 * Objections to a certificate's signature and extensions. They do not apply to the root, whose signature means nothing.
 */
function asIssued(certificate: X509Certificate, name: string): Objection[] {
  const { tbs, present, critical } = detailsOf(certificate);
  const { algorithm, parameters } = tbs.signature;
  const hex = parameters ? Buffer.from(parameters).toString('hex') : '';
  const isStrong =
    plainSignature.test(algorithm) || (algorithm === rsaPss && pssParameters.some((one) => one.test(hex)));
  const unknown = critical.filter((oid) => !knownToBoth.includes(oid));
  return [
    ...when(
      !isStrong,
      refusersOf(algorithm),
      `${name} is not signed by RSA or ECDSA with SHA-256, SHA-384 or SHA-512 in a usual form`,
    ),
    ...when(new Set(present).size < present.length, 'both', `${name} has an extension twice`),
    ...unknown.flatMap((oid) => {
      const by = knownToChromium.includes(oid) ? 'Firefox' : knownToFirefox.includes(oid) ? 'Chromium' : 'both';
      return when(true, by, `${name} marks the extension ${oid} as critical`);
    }),
  ];
}

function asLeaf(leaf: X509Certificate, hostnames: readonly string[]): Objection[] {
  const { keyUsage, extendedKeyUsage, basicConstraints } = detailsOf(leaf);
  const suitsFirefox = keyUsage?.includes('keyEncipherment') || keyUsage?.includes('keyAgreement');
  const names = namesOf(leaf);
  const narrow = names.filter((name) => !/^\*\.[^.]+$/.test(name));
  const tooWide = hostnames.find((host) => covers(names, host) && !covers(narrow, host));
  return [
    ...purpose(leaf, 'the certificate'),
    ...when(
      keyUsage?.includes('digitalSignature') === false,
      suitsFirefox ? 'Chromium' : 'both',
      'its key usage lacks digitalSignature',
    ),
    ...when(extendedKeyUsage?.includes(x509.id_kp_OCSPSigning), 'Firefox', 'its extended key usage has OCSPSigning'),
    ...when(basicConstraints?.cA, 'Firefox', 'its basic constraints make it an authority (CA:TRUE)'),
    ...when(tooWide, 'both', `only a wildcard for a whole top-level domain covers ${tooWide}`),
  ];
}

/** Objections to an intermediate or a root. `below` is what it certifies, directly or not, the leaf first. */
function asAuthority(authority: X509Certificate, below: readonly X509Certificate[], isRoot: boolean): Objection[] {
  const name = `the ${isRoot ? 'root' : 'intermediate'} "${shortName(authority.subject)}"`;
  const { tbs, basicConstraints, keyUsage, nameConstraints } = detailsOf(authority);
  const keyType = keyTypeOf(authority.publicKey);
  // The first version of X.509 had no extensions, and some roots are that old.
  const isAuthority = basicConstraints?.cA || (isRoot && tbs.version === x509.Version.v1);
  const intermediates = below.slice(1).filter(({ subject, issuer }) => subject !== issuer).length;
  const forbidden = nameConstraints && below.map((one) => forbiddenName(nameConstraints, detailsOf(one))).find(Boolean);
  return [
    ...(isRoot ? [] : asIssued(authority, name)),
    ...purpose(authority, name),
    ...when(
      !isRsa(keyType) && !/^ECDSA-P(256|384|521)$/.test(keyType),
      refusersOf(keyType),
      `the key of ${name} is ${keyType}`,
    ),
    ...when(
      !isAuthority,
      isRoot && !basicConstraints ? 'Firefox' : 'both',
      `${name} lacks the basic constraint CA:TRUE`,
    ),
    ...when(keyUsage?.includes('keyCertSign') === false, 'both', `the key usage of ${name} lacks keyCertSign`),
    ...when(
      intermediates > (basicConstraints?.pathLenConstraint ?? Infinity),
      'both',
      `the path length constraint of ${name} allows fewer intermediates below it`,
    ),
    ...when(forbidden, 'both', `the name constraints of ${name} rule out ${forbidden}`),
    ...when(
      nameConstraints?.excludedSubtrees?.some(({ base }) => base.directoryName),
      'Firefox',
      `the name constraints of ${name} exclude a directory name`,
    ),
    ...when(
      !isSameEncoding(detailsOf(below.at(-1)!).tbs.issuer, tbs.subject),
      'Firefox',
      `the name of ${name} is encoded differently in the certificate that it issued`,
    ),
  ];
}

/** Objects if a required certificate policy is missing. A chain that maps policies to others is not checked. */
function policy(certificates: readonly X509Certificate[]): Objection[] {
  const all = certificates.map(detailsOf);
  const isChecked =
    all.some(({ requiresPolicy }) => requiresPolicy) &&
    !all.some(({ present }) => present.includes(x509.id_ce_policyMappings));
  const isShared = (oid: string): boolean =>
    all.every(({ policies }) => policies.includes(oid) || policies.includes(anyPolicy));
  const hasShared = all.flatMap(({ policies }) => policies).some(isShared);
  return when(
    isChecked && !hasShared,
    'Chromium',
    'an intermediate requires a certificate policy that the chain lacks',
  );
}

/**
 * Why browsers would refuse this path. Callers report the rest themselves: the server's key, the host names and the
 * dates of what is sent.
 */
export function objectionsTo({ certificates, root }: Path, hostnames: readonly string[], now: Date): Objection[] {
  const [leaf, ...intermediates] = certificates as [X509Certificate, ...X509Certificate[]];
  try {
    if (root?.raw.equals(leaf.raw)) return asLeaf(leaf, hostnames);
    return [
      ...asLeaf(leaf, hostnames),
      ...asIssued(leaf, 'the certificate'),
      ...intermediates.flatMap((one, index) => asAuthority(one, certificates.slice(0, index + 1), false)),
      ...(root ? asAuthority(root, certificates, true) : []),
      ...when(
        root && !isInDate(root, now),
        'both',
        `the root "${shortName(root?.subject)}" has expired or is not valid yet`,
      ),
      ...policy(certificates),
    ];
  } catch {
    return when(true, 'both', 'a certificate in the chain has a malformed extension');
  }
}

/** The path to a root with the fewest objections. Browsers try each path until one works. */
export function bestPath(paths: readonly Path[], now: Date): Path {
  const faults = (path: Path): number =>
    objectionsTo(path, [], now).length + path.certificates.filter((one) => !isInDate(one, now)).length;
  const rooted = paths.filter(({ root }) => root);
  const longest = paths.toSorted((a, b) => b.certificates.length - a.certificates.length)[0]!;
  return rooted.toSorted((a, b) => faults(a) - faults(b))[0] ?? longest;
}
