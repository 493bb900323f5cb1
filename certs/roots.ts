import { InputError, messageOf } from '../model/errors.ts';
import { readUserFile } from '../model/text.ts';
import { decodeContents } from './decode.ts';
import { toPem } from './pem.ts';

/** Each certificate of a file, in whatever form it was saved, as PEM. `what` names the file for an error. */
export function readCertificates(file: string, what: string): string[] {
  const bytes = readUserFile(file, what);
  try {
    const { certificates } = decodeContents(bytes);
    if (certificates.length === 0) throw new InputError('it holds no certificate');
    return certificates.map(({ raw }) => toPem('CERTIFICATE', raw));
  } catch (error) {
    const hint = error instanceof InputError ? error.hint : undefined;
    throw new InputError(`cannot use ${what} ${file}: ${messageOf(error)}`, hint);
  }
}
