// From a file's bytes to its certificates and keys. The content tells the format; a file's name often lies.
import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { codeOf, InputError } from '../model/errors.ts';
import type { Secret } from '../model/secret.ts';
import { decodeLossily, saveAsUtf8 } from '../model/text.ts';
import { containerKind, forNode, openPkcs7, openPkcs12, unreadableCipher } from './containers.ts';
import { refuseForeign } from './foreign.ts';
import { decodeBase64, parsePem, type PemBlock, toPem } from './pem.ts';

export interface Contents {
  readonly certificates: X509Certificate[];
  /** Each decrypts its key when called, so that a file read only for its certificates needs no password. */
  readonly keys: (() => KeyObject)[];
  /** The labels of other PEM blocks, such as CERTIFICATE REQUEST. */
  readonly others: string[];
}

const nothing: Contents = { certificates: [], keys: [], others: [] };
/** The most certificates and keys in one file. A system's whole list of roots has about 150. */
const mostItems = 1000;

function limited<T>(items: T[]): T[] {
  if (items.length <= mostItems) return items;
  throw new InputError(`it holds more than the limit of ${mostItems.toLocaleString('en')} certificates and keys`);
}

/** Throws an InputError whose message names the cause but not the file. */
export function decodeContents(bytes: Buffer, password?: Secret): Contents {
  refuseForeign(bytes);
  const text = decodeLossily(bytes);
  if (text.trim() === '') throw new InputError('the file is empty');
  const blocks = limited(parsePem(text));
  if (blocks.length > 0) {
    const parts = blocks.map((block, index) => fromBlock(block, index + 1, password));
    return {
      certificates: parts.flatMap((part) => part.certificates),
      keys: parts.flatMap((part) => part.keys),
      others: parts.flatMap((part) => part.others),
    };
  }
  // A Kubernetes secret's value, or a block without its BEGIN and END lines.
  const unwrapped = decodeBase64(text);
  return unwrapped?.length ? decodeContents(unwrapped, password) : fromDer(bytes, password);
}

function fromBlock({ label, der, dekInfo }: PemBlock, position: number, password?: Secret): Contents {
  const damaged = (): InputError => new InputError(`block ${position} (${label}) is damaged`);
  if (/^(X\.?509 |TRUSTED )?CERTIFICATE$|^PKCS ?#?(7|12)/.test(label)) {
    const contents = attempt(() => ({ ...nothing, certificates: [new X509Certificate(der)] }));
    if (!contents && !containerKind(der)) throw damaged();
    return contents ?? fromDer(der, password);
  }
  refuseForeign(der);
  if (!/^(RSA |EC |DSA |ENCRYPTED )?PRIVATE KEY$/.test(label)) return { ...nothing, others: [label] };
  const headers = dekInfo ? `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${dekInfo}\n\n` : '';
  const key = toPem(label, der).replace('\n', () => `\n${headers}`);
  const open = (): KeyObject => {
    if (label.startsWith('ENCRYPTED')) return derKey(der, password);
    if (dekInfo && !/^(AES|DES-EDE|CAMELLIA|ARIA)/i.test(dekInfo))
      throw unreadableCipher(dekInfo.split(',')[0]!.slice(0, 20));
    if (dekInfo) return withPassword('the key', password, (passphrase) => createPrivateKey({ key, passphrase }));
    // Some tools write PKCS#1 or SEC1 under PKCS#8's label.
    const plain = attempt(() => createPrivateKey(key)) ?? plainDerKey(der);
    if (!plain) throw damaged();
    return plain;
  };
  return { ...nothing, keys: [open] };
}

function fromDer(der: Buffer, password?: Secret): Contents {
  const parts = limited(splitDer(der));
  const certificates = attempt(() => parts.map((part) => new X509Certificate(part)));
  if (certificates) return { ...nothing, certificates };
  const kind = containerKind(der);
  if (kind === 'pkcs7') return { ...nothing, certificates: parseAll(openPkcs7(der)) };
  if (kind === 'pkcs12') {
    const opened = withPassword('the PKCS#12 file', password, (passphrase) => openPkcs12(der, passphrase));
    return {
      certificates: parseAll(opened.certificates),
      keys: limited(opened.keys).map((key) => () => derKey(key, password)),
      others: [],
    };
  }
  if (plainDerKey(der) || isEncryptedKey(der)) return { ...nothing, keys: [() => derKey(der, password)] };
  if (parsePem(der.toString('latin1').replaceAll('\0', '')).length > 0) {
    throw new InputError('it is UTF-16 without a byte order mark', saveAsUtf8);
  }
  throw new InputError('it is not a certificate or key: it is not PEM, DER, PKCS#7 or PKCS#12, or it is damaged');
}

function parseAll(ders: Buffer[]): X509Certificate[] {
  const all = limited(ders);
  const certificates = attempt(() => all.map((der) => new X509Certificate(der)));
  if (!certificates) throw new InputError('a certificate in it is damaged');
  return certificates;
}

/** Splits DER certificates that were joined by `cat`. OpenSSL would read the first and ignore the rest. */
function splitDer(der: Buffer): Buffer[] {
  const parts: Buffer[] = [];
  // What follows the last one may be a line end.
  const end = der.toString('latin1').trimEnd().length;
  for (let at = 0; at < end && parts.length <= mostItems; at += parts.at(-1)!.length) {
    const isSequence = der[at] === 0x30 && der[at + 1] === 0x82 && at + 4 <= der.length;
    parts.push(der.subarray(at, isSequence ? at + 4 + der.readUInt16BE(at + 2) : undefined));
  }
  return parts;
}

function derKey(der: Buffer, password?: Secret): KeyObject {
  const open = (passphrase: string): KeyObject =>
    createPrivateKey({ key: forNode(der, passphrase), format: 'der', type: 'pkcs8', passphrase });
  return plainDerKey(der) ?? withPassword('the key', password, open);
}

function plainDerKey(key: Buffer): KeyObject | undefined {
  return (['pkcs8', 'pkcs1', 'sec1'] as const)
    .map((type) => attempt(() => createPrivateKey({ key, format: 'der', type })))
    .find((parsed) => parsed !== undefined);
}

function isEncryptedKey(key: Buffer): boolean {
  try {
    createPrivateKey({ key, format: 'der', type: 'pkcs8' });
    return false;
  } catch (error) {
    return codeOf(error) === 'ERR_MISSING_PASSPHRASE';
  }
}

function withPassword<T>(what: string, password: Secret | undefined, open: (passphrase: string) => T): T {
  try {
    // Exports "without a password" are encrypted with the empty one.
    return open(password?.reveal() ?? '');
  } catch (error) {
    if (error instanceof InputError) throw error;
    if (!password) {
      throw new InputError(
        `${what} is encrypted, and no password is given`,
        'Set password_file or password_env; certs check takes --password-file or --password-env.',
      );
    }
    throw new InputError(`the password does not open ${what}`);
  }
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
