// What a client's trust in a chain rests on: all of the chain but what a routine renewal replaces.
import { createHash, X509Certificate } from 'node:crypto';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Certificate, id_ce_authorityKeyIdentifier } from '@peculiar/asn1-x509';
import { isSelfSigned, shortName } from './path.ts';

export interface Issuance {
  /** The common name of the leaf's issuer. */
  readonly issuer: string;
  /** The same for two leaves that one authority signed alike, and that are sent with the same intermediates. */
  readonly digest: string;
}

/** `chainDer` is as sent: the leaf first, without the root. */
export function issuanceOf(chainDer: readonly Buffer[]): Issuance {
  const [leafDer, ...intermediates] = chainDer;
  const leaf = new X509Certificate(leafDer!);
  const { signatureAlgorithm, tbsCertificate } = AsnConvert.parse(leafDer!, Certificate);
  // Two authorities may have one name. An intermediate that is sent has their keys; without one, the leaf says.
  const authorityKey = isSelfSigned(leaf)
    ? leaf.publicKey.export({ type: 'spki', format: 'der' })
    : tbsCertificate.extensions?.find(({ extnID }) => extnID === id_ce_authorityKeyIdentifier)?.extnValue.buffer;
  const hash = createHash('sha256').update(`${leaf.issuer}\n${signatureAlgorithm.algorithm}\n`);
  if (intermediates.length === 0 && authorityKey) hash.update(new Uint8Array(authorityKey));
  for (const der of intermediates) hash.update(der);
  return { issuer: shortName(leaf.issuer), digest: hash.digest('hex') };
}
