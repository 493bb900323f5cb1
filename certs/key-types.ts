import type { KeyObject } from 'node:crypto';

/** What firstflight can issue, named as in the `cert_key` column. */
export const keyTypes = [
  'RSA-1024',
  'RSA-1536',
  'RSA-2048',
  'RSA-3072',
  'RSA-4096',
  'ECDSA-P192',
  'ECDSA-P224',
  'ECDSA-P256',
  'ECDSA-P384',
  'ECDSA-P521',
  'Ed25519',
  'ML-DSA-44',
] as const;
export type KeyType = (typeof keyTypes)[number];

export type KeyAlgorithm = 'RSA' | 'ECDSA' | 'Ed25519' | 'ML-DSA';

/** OpenSSL's names for the NIST curves. */
export const curves: Readonly<Record<string, string>> = {
  'ECDSA-P192': 'prime192v1',
  'ECDSA-P224': 'secp224r1',
  'ECDSA-P256': 'prime256v1',
  'ECDSA-P384': 'secp384r1',
  'ECDSA-P521': 'secp521r1',
};

const squeeze = (text: string): string => text.toLowerCase().replace(/[\s:_-]/g, '');

/** Takes the spellings of OpenSSL, certbot and acme.sh too: `rsa:2048`, `P-256`, `prime256v1`, `ec-384`. */
export function parseKeyType(text: string): KeyType | undefined {
  const spellings = (type: KeyType): string[] => {
    const curve = curves[type];
    const bits = type.slice(-3);
    if (curve) return [type, curve, `p${bits}`, `ec${bits}`, `ecp${bits}`, `ecdsa${bits}`, `secp${bits}r1`];
    return [type];
  };
  const defaults: Record<string, KeyType> = { rsa: 'RSA-2048', ecdsa: 'ECDSA-P256' };
  const wanted = squeeze(text);
  if (Object.hasOwn(defaults, wanted)) return defaults[wanted];
  return keyTypes.find((type) => spellings(type).some((spelling) => squeeze(spelling) === wanted));
}

/** The name of any key, also of a kind that firstflight cannot issue or serve. */
export function keyTypeOf(key: KeyObject): string {
  const kind: string = key.asymmetricKeyType ?? 'unknown';
  const { modulusLength, namedCurve } = key.asymmetricKeyDetails ?? {};
  if (kind === 'ec') {
    return Object.keys(curves).find((type) => curves[type] === namedCurve) ?? `ECDSA-${namedCurve ?? 'unnamed-curve'}`;
  }
  if (kind.startsWith('ed')) return `Ed${kind.slice(2)}`;
  return modulusLength ? `${kind.toUpperCase()}-${modulusLength}` : kind.toUpperCase();
}

/** The algorithm of a key type that Envoy serves; undefined for one that it refuses. */
export function servedAlgorithm(keyType: string): KeyAlgorithm | undefined {
  if (Number(/^RSA-(\d+)$/.exec(keyType)?.[1]) >= 2048) return 'RSA';
  if (/^ECDSA-P(256|384|521)$/.test(keyType)) return 'ECDSA';
  if (keyType === 'Ed25519') return 'Ed25519';
  return keyType === 'ML-DSA-44' ? 'ML-DSA' : undefined;
}
