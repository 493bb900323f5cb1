// The kinds of value that config sections share.
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { parseAddress } from '../address.ts';
import { quoted } from '../credentials.ts';

/** A scalar that `parse` reads; `expected` completes "must be …". */
export function scalar<T>(expected: string, parse: (text: string) => T | undefined): z.ZodType<T, unknown> {
  return z.unknown().transform((input, context) => {
    const value = typeof input === 'string' || typeof input === 'number' ? parse(String(input).trim()) : undefined;
    if (value !== undefined) return value;
    const problem = input === undefined ? 'is missing; it must be' : 'must be';
    const found = input === undefined ? '' : `; found ${quoted(input).slice(0, 80)}`;
    context.addIssue({ code: 'custom', message: `${problem} ${expected}${found}` });
    return z.NEVER;
  });
}

/** Limits the size of a list or a map whose checks take quadratic time. */
export function atMost(count: number): z.core.$ZodCheck<object> {
  const error = `has more than the limit of ${count.toLocaleString('en')} entries`;
  return z.refine<object>((entries) => Object.keys(entries).length <= count, { error, abort: true });
}

/** `5`, `0.25` or `5%`: from 0 to 100 in steps of 0.01, the resolution of the edge's split. */
export function parsePercent(text: string): number | undefined {
  const match = /^(\d+(?:\.\d{0,2}0*)?|\.\d{1,2}0*)\s*%?$/.exec(text.trim());
  return match && Number(match[1]) <= 100 ? Number(match[1]) : undefined;
}

const millisecondsPer: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };

/** `500ms`, `30s`, `5m`, `1h30m`, `7d` or `2w`, in milliseconds. */
export function parseDuration(text: string): number | undefined {
  const compact = text.replace(/\s+/g, '');
  if (compact === '0') return 0;
  if (!/^(\d+(\.\d+)?(ms|[smhdw]))+$/.test(compact)) return undefined;
  const parts = [...compact.matchAll(/([\d.]+)(ms|[smhdw])/g)];
  return Math.round(parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * millisecondsPer[unit!]!, 0));
}

/** `500kB`, `64MiB` or `1GB`, in bytes. */
export function parseSize(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b$/i.exec(text.trim());
  if (!match) return undefined;
  const power = match[2] ? 'kmgt'.indexOf(match[2].toLowerCase()) + 1 : 0;
  return Math.round(Number(match[1]) * (match[3] ? 1024 : 1000) ** power);
}

const matching = (pattern: RegExp) => (text: string) => (pattern.test(text) ? text : undefined);

export const address = scalar('an IP address and a port, such as 127.0.0.1:8443 or [::]:443', parseAddress);
export const percent = scalar('a percentage from 0 to 100, in steps of 0.01', parsePercent);
/** In milliseconds. */
export const duration = scalar('a duration with its unit, such as 30s, 5m, 2h or 7d', parseDuration);
/** In bytes. */
export const size = scalar('a size with its unit, such as 64MB or 1GiB', parseSize);
export const name = scalar(
  'a name of up to 64 letters, digits, dots, dashes and underscores',
  matching(/^[A-Za-z0-9][\w.-]{0,63}$/),
);
export const variableName = scalar('the name of an environment variable', matching(/^[A-Za-z_]\w*$/));
export const hostname = scalar('a host name such as shop.example.com', (text) => {
  const ascii = /[:/@\s]/.test(text) ? undefined : URL.parse(`https://${text}`)?.hostname.replace(/\.$/, '');
  return matching(/^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$/)(ascii ?? '');
});
export const httpUrl = scalar('an http:// or https:// URL', (text) =>
  /^https?:\/\//i.test(text) && URL.canParse(text) ? text : undefined,
);

let baseDir = '.';

/** Makes `filePath` relative to `dir` while `parse` runs. Validation is synchronous, so calls cannot interleave. */
export function withBaseDir<T>(dir: string, parse: () => T): T {
  const previous = baseDir;
  baseDir = dir;
  try {
    return parse();
  } finally {
    baseDir = previous;
  }
}

/** A path, made absolute. Symbolic links are kept, since certificate renewals swap them. */
export const filePath = scalar('a path', (text) =>
  text === '' ? undefined : resolve(baseDir, text.startsWith('~/') ? join(homedir(), text.slice(2)) : text),
);
