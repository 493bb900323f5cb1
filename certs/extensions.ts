// The parts of a certificate that Node's X509Certificate does not show.
import type { X509Certificate } from 'node:crypto';
import { AsnConvert } from '@peculiar/asn1-schema';
import * as x509 from '@peculiar/asn1-x509';

export interface Details {
  readonly tbs: x509.TBSCertificate;
  /** The OIDs of all extensions, and of the critical ones. */
  readonly present: readonly string[];
  readonly critical: readonly string[];
  readonly basicConstraints: x509.BasicConstraints | undefined;
  readonly keyUsage: readonly x509.KeyUsageType[] | undefined;
  readonly extendedKeyUsage: readonly string[] | undefined;
  readonly alternativeNames: readonly x509.GeneralName[];
  readonly nameConstraints: x509.NameConstraints | undefined;
  readonly policies: readonly string[];
  readonly requiresPolicy: boolean;
}

const parsed = new WeakMap<X509Certificate, Details>();

/** Throws if one of these parts is malformed. */
export function detailsOf(certificate: X509Certificate): Details {
  if (!parsed.has(certificate)) parsed.set(certificate, parse(certificate));
  return parsed.get(certificate)!;
}

function parse({ raw }: X509Certificate): Details {
  const tbs = AsnConvert.parse(raw, x509.Certificate).tbsCertificate;
  const all = [...(tbs.extensions ?? [])];
  const read = <T>(oid: string, type: new () => T): T | undefined => {
    const extension = all.find(({ extnID }) => extnID === oid);
    return extension && AsnConvert.parse(extension.extnValue, type);
  };
  const policies = read(x509.id_ce_certificatePolicies, x509.CertificatePolicies) ?? [];
  return {
    tbs,
    present: all.map(({ extnID }) => extnID),
    critical: all.filter(({ critical }) => critical).map(({ extnID }) => extnID),
    basicConstraints: read(x509.id_ce_basicConstraints, x509.BasicConstraints),
    keyUsage: read(x509.id_ce_keyUsage, x509.KeyUsage)?.toJSON(),
    extendedKeyUsage: read(x509.id_ce_extKeyUsage, x509.ExtendedKeyUsage),
    alternativeNames: [...(read(x509.id_ce_subjectAltName, x509.SubjectAlternativeName) ?? [])],
    nameConstraints: read(x509.id_ce_nameConstraints, x509.NameConstraints),
    policies: [...policies].map(({ policyIdentifier }) => policyIdentifier),
    requiresPolicy: read(x509.id_ce_policyConstraints, x509.PolicyConstraints)?.requireExplicitPolicy !== undefined,
  };
}

/** Whether the certificate asks clients to insist on a stapled OCSP response: it has the extension id-pe-tlsfeature. */
export function mustStaple({ raw }: X509Certificate): boolean {
  return raw.includes(Buffer.from('06082b06010505070118', 'hex'));
}

/** Equal as bytes, which is more than equal as text: a name can be encoded in several string types. */
export function isSameEncoding(a: x509.Name, b: x509.Name): boolean {
  return Buffer.from(AsnConvert.serialize(a)).equals(Buffer.from(AsnConvert.serialize(b)));
}
