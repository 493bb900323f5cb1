import { readFileSync } from 'node:fs';
import iconv from 'iconv-lite';
import { chardet } from 'jschardet';
import { closestMatch } from 'leven';
import { codeOf, InputError, messageOf } from './errors.ts';

const includeEncodings = ['utf-8', 'utf-16', 'utf-16le', 'utf-16be', 'windows-1252'];

/** Text as editors and spreadsheets save it: UTF-8, UTF-16 or Windows-1252, with any line ending. Gives LF. */
export function decodeText(bytes: Uint8Array): string {
  // Left alone, the detector reads the first 200 kB, and a table's only accent may come later.
  const { encoding } = chardet.detect(bytes, { includeEncodings, maxBytes: bytes.length + 1 });
  return iconv
    .decode(bytes, encoding ?? 'utf-8')
    .replace(/^\uFEFF+/, '')
    .replace(/\r+\n?/g, '\n');
}

const causes: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
};

/** Reads a file that the user named. `what` says which, for the error: "the config". */
export function readUserFile(path: string, what: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    throw new InputError(`cannot read ${what} ${path}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`);
  }
}

export function readUserText(path: string, what: string): string {
  return decodeText(readUserFile(path, what));
}

/** Text from a client, safe for a terminal: control and direction characters are spelled out. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, '0')}` : `\\u${code.padStart(4, '0')}`;
  });
}

/** JSON that is safe on a terminal: `JSON.stringify` escapes only the first 32 control characters. */
export function printableJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(
    /[\x7f-\x9f\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** The candidate that `word` is probably a misspelling of. Candidates are in lower case. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  return closestMatch(word.toLowerCase(), candidates, { maxDistance: Math.max(2, Math.floor(word.length / 3)) });
}
