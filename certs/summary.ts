import type { CertificateSummary } from '../model/status.ts';
import { firstToExpire } from './expiry.ts';
import { keyTypeOf } from './key-types.ts';
import { isSelfSigned, pathsFrom, shortName } from './path.ts';
import { type Bundle, chainBytesOf } from './read.ts';
import { publicRoots } from './roots.ts';

export function summarise(bundle: Bundle): CertificateSummary {
  const { leaf, sent, roots, nearby } = bundle;
  const known = pathsFrom(leaf, sent, [...roots, ...publicRoots()]);
  // Browsers need not trust a root that merely lies beside the chain, so it counts only if no other is reached.
  const beside = nearby.map(({ certificate }) => certificate).filter(isSelfSigned);
  const paths = known.some(({ root }) => root) ? known : pathsFrom(leaf, sent, beside);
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
    first_to_expire: firstToExpire(paths, new Date()),
    chain: sent.map(({ subject, publicKey, raw, validFrom, validTo }) => ({
      subject: shortName(subject),
      key_type: keyTypeOf(publicKey),
      bytes: raw.length,
      not_before: new Date(validFrom).toISOString(),
      not_after: new Date(validTo).toISOString(),
    })),
  };
}
