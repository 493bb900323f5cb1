import type { KeyObject } from 'node:crypto';
import { InputError } from '../model/errors.ts';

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

export interface PemBlock {
  readonly label: string;
  readonly der: Buffer;
  /** The cipher and IV of a key that is encrypted in OpenSSL's traditional way. */
  readonly dekInfo: string | undefined;
}

/** The blocks in a text, whatever stands around them and however their lines are wrapped, indented or escaped. */
export function parsePem(text: string): PemBlock[] {
  // A value copied out of JSON has escaped line ends and slashes.
  const unescaped = text.replace(/\\[rn]/g, '\n').replaceAll('\\/', '/');
  const parts = unescaped.split(/-{4,5} ?BEGIN\s{1,80}([A-Z0-9#.\s]{1,160}?) ?-{4,5}/);
  const blocks: PemBlock[] = [];
  for (let index = 1; index < parts.length; index += 2) {
    const label = parts[index]!.replace(/\s+/g, ' ');
    const which = `block ${blocks.length + 1} (${label})`;
    const end = parts[index + 1]!.search(/-{4,5} ?END\s/);
    if (end < 0) throw new InputError(`${which} has no END line, so the file is cut short`);
    const content = parts[index + 1]!.slice(0, end);
    const dekInfo = /DEK-Info:\s*(\S+)/.exec(content)?.[1];
    const der = decodeBase64(content.replace(/(Proc-Type|DEK-Info):\s*\S+/g, ''));
    if (!der) throw new InputError(`${which} is damaged: it is not base64`);
    blocks.push({ label, der, dekInfo });
  }
  // Leaving out a block whose first line was lost would silently shorten the chain.
  if (unescaped.split(/-{4,5} ?END\s/).length - 1 > blocks.length) {
    throw new InputError('a block has an END line but no BEGIN line');
  }
  return blocks;
}

/** Decodes base64, or gives undefined for anything else. Node's own decoder skips what it cannot read. */
export function decodeBase64(text: string): Buffer | undefined {
  const compact = text.replace(/[\s\u200b]/g, '');
  return /^[A-Za-z0-9+/]+={0,2}$/.test(compact) ? Buffer.from(compact, 'base64') : undefined;
}
