import { X509Certificate } from 'node:crypto';
import tls from 'node:tls';
import { InputError, messageOf } from '../model/errors.ts';
import { limits, readUserFile } from '../model/text.ts';
import { decodeContents } from './decode.ts';
import { toPem } from './pem.ts';

/** Each certificate of a file, in whatever form it was saved, as PEM. `what` names the file for an error. */
export function readCertificates(file: string, what: string): string[] {
  const bytes = readUserFile(file, what, limits.certificates);
  try {
    const { certificates } = decodeContents(bytes);
    if (certificates.length === 0) throw new InputError('it holds no certificate');
    return certificates.map(({ raw }) => toPem('CERTIFICATE', raw));
  } catch (error) {
    const hint = error instanceof InputError ? error.hint : undefined;
    throw new InputError(`cannot use ${what} ${file}: ${messageOf(error)}`, hint);
  }
}

let mozilla: X509Certificate[] | undefined;
let all: X509Certificate[] | undefined;

/** Mozilla's roots, as Node carries them. */
export function mozillaRoots(): X509Certificate[] {
  return (mozilla ??= tls.rootCertificates.map((pem) => new X509Certificate(pem)));
}

/** Mozilla's roots, the system's, and those of NODE_EXTRA_CA_CERTS. */
export function publicRoots(): X509Certificate[] {
  const listed = (): string[] => (['system', 'extra'] as const).flatMap((kind) => tls.getCACertificates(kind));
  const others = (): string[] => [...new Set(listed())].filter((pem) => !tls.rootCertificates.includes(pem));
  return (all ??= [...mozillaRoots(), ...others().map((pem) => new X509Certificate(pem))]);
}
