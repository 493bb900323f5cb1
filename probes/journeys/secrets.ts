import { unescape as unescaped } from 'node:querystring';
import { setTimeout as sleep } from 'node:timers/promises';
import { Secret, TOTP, URI } from 'otpauth';
import { withPublicAddresses } from '../../model/credentials.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';

/** What a step types: text, an environment variable, or the one-time code for the secret in one. */
export type Typed = string | { readonly env: string } | { readonly totp: string };

/**
 * The shortest value that is redacted. Shorter ones, such as a password's first letters in a recording, would garble
 * every message.
 */
const shortestHidden = 4;

/** The TOTP generator for a variable that holds a key in Base32, or the `otpauth://` address of a QR code. */
export function totpFrom(env: Environment, variable: string, where: string): TOTP {
  if (!env[variable] && /^[A-Z2-7]{16,}$/i.test(variable))
    throw new InputError(
      `${where}: totp takes the name of an environment variable that is set, and not the key itself`,
    );
  const value = secretFromEnvironment(env, variable, where).reveal().trim();
  try {
    const totp = /^otpauth:/i.test(value)
      ? URI.parse(value)
      : new TOTP({ secret: Secret.fromBase32(value.replace(/[\s-]/g, '')) });
    if (totp instanceof TOTP && totp.secret.bytes.length >= 10) return totp;
  } catch {
    // The library's message quotes the key.
  }
  throw new InputError(
    `${where}: ${variable} holds no key for one-time codes`,
    'It must be the Base32 key that the site shows when you add an authenticator, or the otpauth://totp/ address in its QR code.',
  );
}

/** Hands out environment variables and one-time codes, and removes them from text. */
export class JourneySecrets {
  readonly #env: Environment;
  readonly #values = new Set<string>();
  readonly #spellings = new Set<string>();
  #spentCodes: Record<string, number> = {};
  #isUsed = false;

  constructor(env: Environment) {
    this.#env = env;
  }

  get used(): boolean {
    return this.#isUsed;
  }

  reveal(variable: string): string {
    const value = secretFromEnvironment(this.#env, variable, 'the journey').reveal();
    this.hide(value, 1);
    return value;
  }

  code(variable: string): string {
    const totp = totpFrom(this.#env, variable, 'the journey');
    const timestamp = Date.now();
    const code = totp.generate({ timestamp });
    this.reveal(variable);
    this.hide(code);
    this.#spentCodes[variable] = timestamp + totp.remaining({ timestamp });
    return code;
  }

  /** For each variable that has given a code since the last call, when that code ends. */
  takeSpentCodes(): Record<string, number> {
    const spent = this.#spentCodes;
    this.#spentCodes = {};
    return spent;
  }

  async textOf(typed: Typed): Promise<string> {
    if (typeof typed === 'string') return this.isIn(typed) ? withoutLineEnd(typed) : typed;
    if (typeof typed !== 'object' || typed === null) throw new Error('type needs text, { env } or { totp }');
    if ('env' in typed) return withoutLineEnd(this.reveal(typed.env));
    const totp = totpFrom(this.#env, typed.totp, 'the journey');
    // A code in the last tenth of its period could expire before the site has it.
    const leftMs = totp.remaining();
    if (leftMs < totp.period * 100) await sleep(leftMs + 10);
    return this.code(typed.totp);
  }

  /** Keeps `value` out of results from now on, in each spelling that a browser or a site gives it. */
  hide(value: string, shortest: number = shortestHidden): void {
    this.#isUsed = true;
    if (value.length < shortest) return;
    this.#values.add(value.trim() || value);
    const inJson = JSON.stringify(value).slice(1, -1);
    // A URL drops line breaks, and ends its path at ? or #.
    const inPath = new URL(`https://host/-${value}`).pathname.replace(/^\/-?/, '');
    for (const spelling of [value, value.trim(), inJson, inPath]) {
      if (spelling.length >= Math.min(shortestHidden, value.trim().length || 1)) this.#spellings.add(spelling);
    }
  }

  hideCredentialsOf({ password }: URL): void {
    if (password !== '') for (const spelling of [password, unescaped(password)]) this.hide(spelling);
  }

  isIn(text: string): boolean {
    return [...this.#values].some((value) => text.includes(value));
  }

  /** The text without the secrets, and without the parts of an address that may hold any other. */
  redact(text: string): string {
    const longestFirst = [...this.#spellings].sort((a, b) => unescaped(b).length - unescaped(a).length);
    const pattern = longestFirst.map((spelling) => spelling.replace(/[^A-Za-z\d]/gu, plainOrEscaped));
    return withPublicAddresses(
      pattern.length > 0 ? text.replace(new RegExp(pattern.join('|'), 'g'), '[redacted]') : text,
    );
  }
}

/** A pattern for the character as it is, or percent-encoded once or more. Each library encodes a different set. */
function plainOrEscaped(character: string): string {
  const escaped = Buffer.from(character)
    .toString('hex')
    .replace(/../g, '%(?:25)*$&')
    .replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
  const plain = character.replace(/[$()*+.?[\\\]^{|}]/, '\\$&');
  return `(?:${escaped}|${plain}${character === ' ' ? `|${plainOrEscaped('+')}` : ''})`;
}

/** Strips the line break that ends a variable filled from a file, since no field holds one. */
const withoutLineEnd = (text: string): string => text.replace(/[\r\n]+$/, '');
