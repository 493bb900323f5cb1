import { keyTypeOf } from './key-types.ts';
import { shortName } from './path.ts';
import { type Bundle, chainBytesOf } from './read.ts';

/** A certificate in the JSON of `certs check` and `status`. */
export interface CertificateSummary {
  readonly chain_file: string;
  readonly key_file: string | null;
  readonly key_type: string;
  readonly names: readonly string[];
  readonly issuer: string;
  readonly serial_number: string;
  readonly sha256: string;
  readonly not_before: string;
  readonly not_after: string;
  readonly chain_bytes: number;
  readonly chain: readonly {
    subject: string;
    key_type: string;
    bytes: number;
    not_before: string;
    not_after: string;
  }[];
}

export function summarise(bundle: Bundle): CertificateSummary {
  const { leaf } = bundle;
  return {
    chain_file: bundle.chainFile,
    key_file: bundle.key ? bundle.keyFile : null,
    key_type: bundle.keyType,
    names: bundle.names,
    issuer: shortName(leaf.issuer),
    serial_number: leaf.serialNumber,
    sha256: leaf.fingerprint256.replaceAll(':', '').toLowerCase(),
    not_before: new Date(leaf.validFrom).toISOString(),
    not_after: new Date(leaf.validTo).toISOString(),
    chain_bytes: chainBytesOf(bundle),
    chain: bundle.sent.map(({ subject, publicKey, raw, validFrom, validTo }) => ({
      subject: shortName(subject),
      key_type: keyTypeOf(publicKey),
      bytes: raw.length,
      not_before: new Date(validFrom).toISOString(),
      not_after: new Date(validTo).toISOString(),
    })),
  };
}
