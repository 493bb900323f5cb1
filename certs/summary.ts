import type { CertificateSummary } from '../model/status.ts';
import { keyTypeOf } from './key-types.ts';
import { shortName } from './path.ts';
import { type Bundle, chainBytesOf } from './read.ts';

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
