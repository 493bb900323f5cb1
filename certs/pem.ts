import type { KeyObject } from 'node:crypto';

export function toPem(label: string, der: Uint8Array): string {
  const body = Buffer.from(der)
    .toString('base64')
    .replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN ${label}-----\n${body}-----END ${label}-----\n`;
}

/** PKCS#8 up to the 32-byte seed of an ML-DSA-44 key, in RFC 9881's seed-only form. */
const mlDsa44SeedPrefix = Buffer.from('3034020100300b060960864801650304031104228020', 'hex');

/** Unencrypted PKCS#8. BoringSSL reads an ML-DSA key only as its seed, and OpenSSL writes the expanded key too. */
export function privateKeyPem(key: KeyObject): string {
  if ((key.asymmetricKeyType as string) !== 'ml-dsa-44') return key.export({ type: 'pkcs8', format: 'pem' }) as string;
  const seed = Buffer.from(key.export({ format: 'jwk' }).priv as string, 'base64url');
  return toPem('PRIVATE KEY', Buffer.concat([mlDsa44SeedPrefix, seed]));
}
