// From a file's bytes to its certificates and keys. The content tells the format; a file's name often lies.
import { createPrivateKey, type KeyObject, type PrivateKeyInput, X509Certificate } from 'node:crypto';
import { codeOf, InputError, messageOf } from '../model/errors.ts';
import type { Secret } from '../model/secret.ts';
import { decodeText } from '../model/text.ts';
import { containerKind, openPkcs7, openPkcs12 } from './containers.ts';
import { decodeBase64, parsePem, type PemBlock, toPem } from './pem.ts';

export interface Contents {
  readonly certificates: X509Certificate[];
  /** Each decrypts its key when called, so that a file read only for its certificates needs no password. */
  readonly keys: (() => KeyObject)[];
  /** The labels of other PEM blocks, such as CERTIFICATE REQUEST. */
  readonly others: string[];
}

const nothing: Contents = { certificates: [], keys: [], others: [] };

/** Throws an InputError whose message names the cause but not the file. */
export function decodeContents(bytes: Buffer, password?: Secret): Contents {
  const text = decodeText(bytes);
  if (text.trim() === '') throw new InputError('the file is empty');
  const blocks = parsePem(text);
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
  if (!/^(RSA |EC |DSA |ENCRYPTED )?PRIVATE KEY$/.test(label)) return { ...nothing, others: [label] };
  const headers = dekInfo ? `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${dekInfo}\n\n` : '';
  const key = toPem(label, der).replace('\n', () => `\n${headers}`);
  const open = (): KeyObject => {
    if (dekInfo || label.startsWith('ENCRYPTED')) return decryptKey({ key }, password);
    // Some tools write PKCS#1 or SEC1 under PKCS#8's label.
    const plain = attempt(() => createPrivateKey(key)) ?? plainDerKey(der);
    if (!plain) throw damaged();
    return plain;
  };
  return { ...nothing, keys: [open] };
}

function fromDer(der: Buffer, password?: Secret): Contents {
  const certificates = attempt(() => splitDer(der).map((part) => new X509Certificate(part)));
  if (certificates) return { ...nothing, certificates };
  const kind = containerKind(der);
  if (kind === 'pkcs7') return { ...nothing, certificates: parseAll(() => openPkcs7(der)) };
  if (kind === 'pkcs12') {
    const opened = withPassword('the PKCS#12 file', password, (passphrase) => openPkcs12(der, passphrase));
    return {
      certificates: parseAll(() => opened.certificates),
      keys: opened.keys.map((key) => () => derKey(key, password)),
      others: [],
    };
  }
  if (plainDerKey(der) || isEncryptedKey(der)) return { ...nothing, keys: [() => derKey(der, password)] };
  throw new InputError('it is not PEM, DER, PKCS#7 or PKCS#12, or it is damaged');
}

function parseAll(ders: () => Buffer[]): X509Certificate[] {
  const certificates = attempt(() => ders().map((der) => new X509Certificate(der)));
  if (!certificates) throw new InputError('a certificate in it is damaged');
  return certificates;
}

/** DER certificates joined by `cat`. OpenSSL would read the first and ignore the rest. */
function splitDer(der: Buffer): Buffer[] {
  const length = der[0] === 0x30 && der[1] === 0x82 ? 4 + der.readUInt16BE(2) : der.length;
  const rest = der.subarray(length);
  return rest.toString('latin1').trim() === '' ? [der] : [der.subarray(0, length), ...splitDer(rest)];
}

function derKey(der: Buffer, password?: Secret): KeyObject {
  return plainDerKey(der) ?? decryptKey({ key: der, format: 'der', type: 'pkcs8' }, password);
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

function decryptKey(input: PrivateKeyInput, password?: Secret): KeyObject {
  return withPassword('the key', password, (passphrase) => createPrivateKey({ ...input, passphrase }));
}

function withPassword<T>(what: string, password: Secret | undefined, open: (passphrase: string) => T): T {
  try {
    // Exports "without a password" are encrypted with the empty one.
    return open(password?.reveal() ?? '');
  } catch (error) {
    if (!password) {
      throw new InputError(
        `${what} is encrypted, and no password is given`,
        'Set password_file or password_env; certs check takes --password-file or --password-env.',
      );
    }
    // OpenSSL also says "unsupported" for the noise that a wrong password can leave.
    const cipher = /Unsupported (PBE|OID|.*(algorithm|scheme))/.test(messageOf(error));
    throw new InputError(
      cipher ? `${what} uses a cipher that cannot be read here` : `the password does not open ${what}`,
    );
  }
}

function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
