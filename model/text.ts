import { isUtf8 } from 'node:buffer';
import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { closestMatch } from 'leven';
import { codeOf, InputError, messageOf } from './errors.ts';

const byteOrderMarks: Readonly<Record<string, string>> = { fffe: 'utf-16le', feff: 'utf-16be' };

/**
 * UTF-8, or the UTF-16 that a byte order mark declares, with LF for any line ending. Other bytes become U+FFFD, so
 * that they do no harm in a comment or a title. Check what is used of the text with `isMisencoded`.
 */
export function decodeLossily(bytes: Buffer): string {
  return new TextDecoder(byteOrderMarks[bytes.toString('hex', 0, 2)])
    .decode(bytes)
    .replace(/^\uFEFF+/, '')
    .replace(/\r+\n?/g, '\n');
}

/** Whether `decodeLossily` met another encoding here. UTF-16 without its mark shows as NULs. */
export const isMisencoded = (text: string): boolean => /[\uFFFD\0]/.test(text);

export const saveAsUtf8 = 'Save it as UTF-8, or convert it: iconv -f WINDOWS-1252 -t UTF-8 (or -f UTF-16LE)';

/** Like `decodeLossily`, for text of which every character counts. `source` names it in the error. */
export function decodeText(bytes: Buffer, source: string): string {
  const text = decodeLossily(bytes);
  if (isUtf8(bytes) ? text.includes('\0') : isMisencoded(text)) {
    throw new InputError(`${source}:${text.split('\n').findIndex(isMisencoded) + 1}: this is not UTF-8`, saveAsUtf8);
  }
  return text;
}

const mebibyte = 1 << 20;

/** Size limits in bytes, each far above a real file of its kind. docs/configuration.md lists them. */
export const limits = {
  /** The config, or a journey. */
  settings: mebibyte,
  /** Certificates, keys and their passwords. */
  certificates: 4 * mebibyte,
  sql: 16 * mebibyte,
  /** Any other, such as a table of networks. Node has no string longer than 512 MiB. */
  other: 500 * mebibyte,
} as const;

const causes: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission denied',
  EISDIR: 'it is a folder',
  ENXIO: 'it is a socket or a device',
};

export function tooLarge(limitBytes: number): string {
  return `it is larger than the limit of ${limitBytes / mebibyte} MiB`;
}

/**
 * Reads a file that the user named, or a pipe such as the shell's `<(…)`. `what` names it in the error: "the config".
 */
export function readUserFile(path: string, what: string, limitBytes: number = limits.other): Buffer {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'r');
    return readAll(descriptor, limitBytes);
  } catch (error) {
    throw new InputError(`cannot read ${what} ${path}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

export function readUserText(path: string, what: string, limitBytes?: number): string {
  return decodeText(readUserFile(path, what, limitBytes), path);
}

/** `readFileSync` with a limit. A device and a pipe give their size as 0, so the bytes are counted too. */
function readAll(descriptor: number, limitBytes: number): Buffer {
  const { size } = fstatSync(descriptor);
  if (size > limitBytes) throw new Error(tooLarge(limitBytes));
  // Memory that is never written to costs nothing.
  const buffer = Buffer.allocUnsafeSlow(size || limitBytes + 1);
  let length = 0;
  for (let count; (count = readSync(descriptor, buffer.subarray(length))) > 0;) length += count;
  if (length > limitBytes) throw new Error(tooLarge(limitBytes));
  return buffer.subarray(0, length);
}

/** Text from a client, safe for a terminal: control and direction characters are spelled out. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length <= 2 ? `\\x${code.padStart(2, '0')}` : `\\u${code.padStart(4, '0')}`;
  });
}

/** Text that stays text in an HTML element or a quoted attribute. */
export function escapeHtml(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Like `printable`, but keeps the line breaks. */
export const printableLines = (text: string): string => text.split('\n').map(printable).join('\n');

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
