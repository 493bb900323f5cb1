import { X509Certificate } from 'node:crypto';
import { InputError } from '../model/errors.ts';
import { decodeText, readUserFile } from '../model/text.ts';

/** Each certificate of a PEM or DER file, as PEM. */
export function readCertificates(file: string, what: string): string[] {
  const bytes = readUserFile(file, what);
  const blocks = [...decodeText(bytes).matchAll(/-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----/g)];
  const encoded = blocks.length > 0 ? blocks.map(([, body]) => Buffer.from(body!, 'base64')) : [bytes];
  try {
    return encoded.map((der) => new X509Certificate(der).toString());
  } catch {
    throw new InputError(`${what} ${file} is not a certificate in PEM or DER`);
  }
}
