// What a client's trust in a chain rests on: all of the chain but what a routine renewal replaces.
import { createHash, X509Certificate } from 'node:crypto';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Certificate, id_ce_authorityKeyIdentifier } from '@peculiar/asn1-x509';
import { isSelfSigned, issuedBy, shortName } from './path.ts';

export interface Issuance {
  /** The common name of the leaf's issuer. */
  readonly issuer: string;
  /** The same for two leaves that one authority signed alike, and that are sent with the same intermediates. */
  readonly digest: string;
  /** The same also where the leaf's issuer has been replaced by a sibling under the same root. */
  readonly family: string;
}

/** Intermediates count as the same size if their lengths fall in one step of this many bytes. */
const sizeStep = 400;

function authorityKeyOf({ tbsCertificate }: Certificate): Uint8Array | undefined {
  const extension = tbsCertificate.extensions?.find(({ extnID }) => extnID === id_ce_authorityKeyIdentifier);
  return extension && new Uint8Array(extension.extnValue.buffer);
}

/**
 * What an intermediate shares with its siblings, which an authority uses in turn: the issuer's name and key, its own
 * key type, and its rough size. Two roots may have one name, so an intermediate that names no issuer's key has no
 * siblings.
 */
function likenessOf(der: Buffer): Buffer {
  const [certificate, parsed] = [new X509Certificate(der), AsnConvert.parse(der, Certificate)];
  const issuerKey = authorityKeyOf(parsed);
  if (!issuerKey || isSelfSigned(certificate)) return der;
  const { asymmetricKeyType, asymmetricKeyDetails: key } = certificate.publicKey;
  // A serial number and an ECDSA signature vary in length by chance.
  const size = der.length - parsed.signatureValue.byteLength - parsed.tbsCertificate.serialNumber.byteLength;
  const traits = [parsed.signatureAlgorithm.algorithm, asymmetricKeyType, key?.namedCurve, key?.modulusLength];
  return Buffer.concat([
    Buffer.from([certificate.issuer, ...traits, Math.floor(size / sizeStep)].join('\n')),
    issuerKey,
  ]);
}

/** `chainDer` is as sent: the leaf first, without the root. */
export function issuanceOf(chainDer: readonly Buffer[]): Issuance {
  const [leafDer, ...intermediates] = chainDer;
  const leaf = new X509Certificate(leafDer!);
  const parsed = AsnConvert.parse(leafDer!, Certificate);
  const { algorithm } = parsed.signatureAlgorithm;
  // Two authorities may have one name, so the digest needs a key: from an intermediate or, without one, from the leaf.
  const authorityKey = isSelfSigned(leaf)
    ? leaf.publicKey.export({ type: 'spki', format: 'der' })
    : authorityKeyOf(parsed);
  const hash = createHash('sha256').update(`${leaf.issuer}\n${algorithm}\n`);
  if (intermediates.length === 0 && authorityKey) hash.update(new Uint8Array(authorityKey));
  for (const der of intermediates) hash.update(der);
  const [issuer, digest] = [shortName(leaf.issuer), hash.digest('hex')];
  const [issuerDer, ...above] = intermediates;
  if (!issuerDer || !issuedBy(leaf, new X509Certificate(issuerDer))) return { issuer, digest, family: digest };
  const family = createHash('sha256').update(Buffer.concat([Buffer.from(algorithm), likenessOf(issuerDer), ...above]));
  return { issuer, digest, family: family.digest('hex') };
}
