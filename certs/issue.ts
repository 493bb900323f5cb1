// Three-level lab chains, shaped like public ones: a root, an intermediate and a leaf.
import { createHash, generateKeyPair, type KeyObject, randomBytes, sign } from 'node:crypto';
import { isIP } from 'node:net';
import { promisify } from 'node:util';
import { AsnConvert, OctetString } from '@peculiar/asn1-schema';
import * as x509 from '@peculiar/asn1-x509';
import { CheckError, codeOf, InputError } from '../model/errors.ts';
import { curves, type KeyType } from './key-types.ts';
import { privateKeyPem, toPem } from './pem.ts';
import { labOrganization } from './trust.ts';

interface Party {
  readonly keyType: KeyType;
  readonly name: x509.Name;
  readonly publicKeyInfo: x509.SubjectPublicKeyInfo;
  readonly privateKey: KeyObject;
}

/** A root and its intermediate. The root's key is dropped, and the intermediate's lives only in memory. */
export interface Authority {
  readonly rootType: KeyType;
  readonly rootDer: Buffer;
  readonly intermediate: Party;
  readonly intermediateDer: Buffer;
}

export interface ChainRequest {
  /** Host names, wildcards and IP addresses. The first is also the subject. */
  readonly names: readonly string[];
  readonly leaf: KeyType;
  /** Defaults to the leaf's. */
  readonly intermediate?: KeyType;
  /** Defaults to the intermediate's. */
  readonly root?: KeyType;
  /** Signs the leaf in place of a new root and intermediate. */
  readonly authority?: Authority;
  readonly days?: number;
  readonly notBefore?: Date;
}

export interface Chain {
  readonly keyType: KeyType;
  readonly names: readonly string[];
  /** What a server sends: the leaf, then the intermediate. */
  readonly fullchainPem: string;
  readonly keyPem: string;
  readonly leafPem: string;
  readonly intermediatePem: string;
  readonly rootPem: string;
  /** The DER size of what a server sends. */
  readonly chainBytes: number;
  readonly notAfter: Date;
  readonly authority: Authority;
}

type Validity = { notBefore: Date; notAfter: Date };

const dayMs = 86_400_000;
export const maxDays = 3650;

export async function issueAuthority(keys: { root: KeyType; intermediate: KeyType }): Promise<Authority> {
  // NSS and Firefox confuse authorities that share a subject.
  const tag = randomBytes(4).toString('hex');
  const [root, intermediate] = await Promise.all([
    makeParty(keys.root, nameOf({ organization: labOrganization, common: `Lab Root ${tag}` })),
    makeParty(keys.intermediate, nameOf({ organization: labOrganization, common: `Lab Issuer ${tag}` })),
  ]);
  const validity = validityFrom(new Date(Date.now() - 365 * dayMs), 366 + maxDays);
  const extensions = (pathLenConstraint?: number): x509.Extension[] => [
    extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: true, pathLenConstraint }), true),
    extension(
      x509.id_ce_keyUsage,
      new x509.KeyUsage(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign),
      true,
    ),
  ];
  return {
    rootType: keys.root,
    rootDer: certify(root, root, validity, extensions()),
    intermediate,
    intermediateDer: certify(intermediate, root, validity, extensions(0)),
  };
}

export async function issueChain(request: ChainRequest): Promise<Chain> {
  const { names, leaf: keyType, intermediate = keyType, root = intermediate } = request;
  if (names.length === 0) throw new InputError('a certificate needs at least one name');
  const [leaf, authority] = await Promise.all([
    // X.509 limits a common name to 64 characters. Clients read the alternative names only.
    makeParty(keyType, nameOf({ common: names.find((name) => name.length <= 64) ?? 'firstflight lab' })),
    request.authority ?? issueAuthority({ root, intermediate }),
  ]);
  // An hour back, for a client whose clock is behind.
  const validity = validityFrom(request.notBefore ?? new Date(Date.now() - 3_600_000), request.days ?? 90);
  const { digitalSignature, keyEncipherment } = x509.KeyUsageFlags;
  const usage = keyType.startsWith('RSA') ? digitalSignature | keyEncipherment : digitalSignature;
  const alternativeNames = names.map(
    (name) => new x509.GeneralName(isIP(name) ? { iPAddress: name } : { dNSName: name }),
  );
  const leafDer = certify(leaf, authority.intermediate, validity, [
    extension(x509.id_ce_basicConstraints, new x509.BasicConstraints({ cA: false }), true),
    extension(x509.id_ce_keyUsage, new x509.KeyUsage(usage), true),
    extension(x509.id_ce_extKeyUsage, new x509.ExtendedKeyUsage([x509.id_kp_serverAuth, x509.id_kp_clientAuth])),
    extension(x509.id_ce_subjectAltName, new x509.SubjectAlternativeName(alternativeNames)),
  ]);
  const leafPem = toPem('CERTIFICATE', leafDer);
  const intermediatePem = toPem('CERTIFICATE', authority.intermediateDer);
  return {
    keyType,
    names,
    fullchainPem: leafPem + intermediatePem,
    keyPem: privateKeyPem(leaf.privateKey),
    leafPem,
    intermediatePem,
    rootPem: toPem('CERTIFICATE', authority.rootDer),
    chainBytes: leafDer.length + authority.intermediateDer.length,
    notAfter: validity.notAfter,
    authority,
  };
}

const generate = promisify(generateKeyPair) as (
  algorithm: string,
  options: object,
) => Promise<{ publicKey: KeyObject; privateKey: KeyObject }>;

async function makeParty(keyType: KeyType, name: x509.Name): Promise<Party> {
  const namedCurve = curves[keyType];
  const [algorithm, options] = keyType.startsWith('RSA')
    ? ['rsa', { modulusLength: Number(keyType.slice(4)) }]
    : [namedCurve ? 'ec' : keyType.toLowerCase(), { namedCurve }];
  const { publicKey, privateKey } = await generate(algorithm, options).catch((error: unknown) => {
    if (codeOf(error) !== 'ERR_INVALID_ARG_VALUE') throw error;
    throw new CheckError(`this Node cannot make ${keyType} keys`, 'Use Node 24.7 or later.');
  });
  const publicKeyInfo = AsnConvert.parse(publicKey.export({ type: 'spki', format: 'der' }), x509.SubjectPublicKeyInfo);
  return { keyType, name, publicKeyInfo, privateKey };
}

function certify(subject: Party, issuer: Party, validity: Validity, extensions: x509.Extension[]): Buffer {
  const { digest, algorithm } = signatureOf(issuer);
  const serial = randomBytes(16);
  // Positive, and of one length in DER.
  serial[0] = (serial[0]! & 0x3f) | 0x40;
  const keyIdentifier = new x509.KeyIdentifier(keyIdOf(issuer));
  const tbsCertificate = new x509.TBSCertificate({
    version: x509.Version.v3,
    serialNumber: new Uint8Array(serial).buffer,
    signature: algorithm,
    issuer: issuer.name,
    validity: new x509.Validity(validity),
    subject: subject.name,
    subjectPublicKeyInfo: subject.publicKeyInfo,
    extensions: new x509.Extensions([
      ...extensions,
      extension(x509.id_ce_subjectKeyIdentifier, new x509.SubjectKeyIdentifier(keyIdOf(subject))),
      extension(x509.id_ce_authorityKeyIdentifier, new x509.AuthorityKeyIdentifier({ keyIdentifier })),
    ]),
  });
  const signature = sign(digest, new Uint8Array(AsnConvert.serialize(tbsCertificate)), issuer.privateKey);
  const signatureValue = new Uint8Array(signature).buffer;
  return Buffer.from(
    AsnConvert.serialize(new x509.Certificate({ tbsCertificate, signatureAlgorithm: algorithm, signatureValue })),
  );
}

/** The signature algorithm, with the digest that Mozilla's root store policy pairs with the issuer's key. */
function signatureOf({ keyType, publicKeyInfo }: Party): {
  digest: string | null;
  algorithm: x509.AlgorithmIdentifier;
} {
  const identified = (digest: string, algorithm: string, parameters?: null): ReturnType<typeof signatureOf> => ({
    digest,
    algorithm: new x509.AlgorithmIdentifier({ algorithm, parameters }),
  });
  if (keyType.startsWith('RSA')) return identified('sha256', '1.2.840.113549.1.1.11', null);
  if (keyType === 'ECDSA-P521') return identified('sha512', '1.2.840.10045.4.3.4');
  if (keyType === 'ECDSA-P384') return identified('sha384', '1.2.840.10045.4.3.3');
  if (keyType.startsWith('ECDSA')) return identified('sha256', '1.2.840.10045.4.3.2');
  return { digest: null, algorithm: publicKeyInfo.algorithm };
}

function keyIdOf({ publicKeyInfo }: Party): Uint8Array {
  const digest = createHash('sha256').update(new Uint8Array(publicKeyInfo.subjectPublicKey)).digest();
  return new Uint8Array(digest.subarray(0, 20));
}

function nameOf({ organization, common }: { organization?: string; common: string }): x509.Name {
  const part = (type: string, utf8String: string): x509.RelativeDistinguishedName =>
    new x509.RelativeDistinguishedName([
      new x509.AttributeTypeAndValue({ type, value: new x509.AttributeValue({ utf8String }) }),
    ]);
  return new x509.Name([...(organization ? [part('2.5.4.10', organization)] : []), part('2.5.4.3', common)]);
}

function extension(extnID: string, value: object, critical = false): x509.Extension {
  return new x509.Extension({ extnID, critical, extnValue: new OctetString(AsnConvert.serialize(value)) });
}

/** A validity period, in the whole seconds that certificates hold. */
function validityFrom(start: Date, days: number): Validity {
  const wholeSeconds = (ms: number): Date => new Date(Math.floor(ms / 1000) * 1000);
  return { notBefore: wholeSeconds(start.getTime()), notAfter: wholeSeconds(start.getTime() + days * dayMs) };
}
