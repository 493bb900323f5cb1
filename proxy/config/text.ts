// Parses and writes Envoy's config files, following Envoy's own YAML rules for numbers and booleans.
import { isAlias, isMap, isScalar, isSeq, Lexer, LineCounter, parseDocument, type Scalar, stringify } from 'yaml';
import type { Document } from 'yaml';
import { InputError } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import { isMessage, listOf } from './fields.ts';
import type { Message } from './model.ts';

/** The limit on keys and values, with aliases expanded. A config of 1,000 filter chains has about 70,000. */
const maxValues = 400_000;
const limit = maxValues.toLocaleString('en');
/** The limit on lexer tokens, such as spaces and line ends, for each key or value. Indented JSON has five. */
const maxTokensPerValue = 6;
/** The limit on the total length of all strings, with aliases expanded. */
const maxCharacters = 16e6;
/** The limit on nesting. Protobuf reads at most 100 levels of messages, and each level may take a list and a map. */
const deepest = 200;

export const isJsonFile = (file: string): boolean => /\.json$/i.test(file);

const trueWords = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const falseWords = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;

/** A scalar as Envoy reads it. In YAML, `0600` is octal, and a fraction or a number beyond 32 bits stays a string. */
function scalarOf({ value, type }: Scalar, isJson: boolean): unknown {
  const text = String(value ?? '');
  if (type !== 'PLAIN') return text;
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (trueWords.test(text) || falseWords.test(text)) return trueWords.test(text);
  const [, sign, digits] = /^([-+]?)(0[xX][\da-fA-F]+|0[0-7]*|[1-9]\d*)$/.exec(text) ?? [];
  if (digits === undefined) return isJson && Number.isFinite(Number(text)) ? Number(text) : text;
  const whole = BigInt(digits.replace(/^0(?=\d)/, '0o')) * (sign === '-' ? -1n : 1n);
  return BigInt.asIntN(isJson ? 53 : 32, whole) === whole ? Number(whole) : String(whole);
}

/** Rejects a file with too many values. The parser needs a kilobyte for each, so the lexer counts them first. */
function checkSize(file: string, text: string): void {
  let [count, tokens] = [0, 0];
  for (const token of new Lexer().lex(text)) {
    // The lexer announces each plain scalar with \x1f. A dash may stand for an empty item.
    count += '\x1f"\'[{*-?|>'.includes(token[0] ?? ' ') ? 1 : 0;
    if (count > maxValues)
      throw new InputError(`${file} has over ${limit} keys and values, the limit for Envoy's files`);
    if (++tokens > maxValues * maxTokensPerValue) {
      throw new InputError(`${file} has more blank lines, comments and punctuation than Envoy's files may have`);
    }
  }
}

export interface EnvoyDocument {
  readonly message: Message;
  readonly document: Document.Parsed;
  /** The value of each node. It is filled only with `keepSourceTokens`, for a text that is to be edited. */
  readonly values: ReadonlyMap<unknown, unknown>;
}

export const parseEnvoyText = (file: string, text: string): Message => parseEnvoyDocument(file, text).message;

export function parseEnvoyDocument(file: string, text: string, { keepSourceTokens = false } = {}): EnvoyDocument {
  checkSize(file, text);
  const lineCounter = new LineCounter();
  const options = { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter } as const;
  const document = parseDocument(text, { ...options, keepSourceTokens });
  const refuse = (offset: number, reason: string): InputError =>
    new InputError(printable(`${file}:${Math.max(1, lineCounter.linePos(offset).line)}: ${reason}`));
  // Envoy reads the first document and ignores the rest.
  const syntax = document.errors.find(({ code }) => code !== 'MULTIPLE_DOCS');
  if (syntax) throw refuse(syntax.pos[0], syntax.message);

  const anchors = new Map<string, { value: unknown; size: number; characters: number }>();
  let [size, characters, depth] = [0, 0, 0];
  const values = new Map<unknown, unknown>();
  const valueOf = (node: unknown): unknown => {
    const value = read(node);
    if (keepSourceTokens) values.set(node, value);
    return value;
  };
  const read = (node: unknown): unknown => {
    if (isAlias(node)) {
      const anchored = anchors.get(node.source);
      if (!anchored) throw refuse(node.range![0], `there is no anchor &${node.source} before this alias`);
      size += anchored.size;
      characters += anchored.characters;
      if (size > maxValues) throw refuse(node.range![0], `with its aliases it has over ${limit} keys and values`);
      if (characters > maxCharacters)
        throw refuse(node.range![0], `with its aliases it has over ${maxCharacters / 1e6} MB`);
      return anchored.value;
    }
    if (!isScalar(node) && !isSeq(node) && !isMap(node)) return null;
    if (++depth > deepest) throw refuse(node.range![0], `it is nested over ${deepest} levels deep`);
    const before = { size: size++, characters };
    if (isScalar(node)) characters += String(node.value).length;
    const value = isScalar(node)
      ? scalarOf(node, isJsonFile(file))
      : isSeq(node)
        ? node.items.map(valueOf)
        : messageOf(node.items);
    depth--;
    if (node.anchor)
      anchors.set(node.anchor, { value, size: size - before.size, characters: characters - before.characters });
    return value;
  };
  /** Reads a map. A key tagged `!ignore` only holds anchors. Of two equal keys, the first wins. */
  const messageOf = (pairs: readonly { key: unknown; value: unknown }[]): Message => {
    size += pairs.length;
    for (const { key } of pairs) characters += isScalar(key) ? String(key.value).length : 0;
    const entries = pairs.map(({ key, value }) => ({
      key: isScalar(key) ? (key.tag === '!ignore' ? undefined : String(key.value)) : String(valueOf(key)),
      value: valueOf(value),
    }));
    const merged = entries.filter(({ key }) => key === '<<').flatMap(({ value }) => listOf(value).filter(isMessage));
    const own = entries.flatMap(({ key, value }) => (key === undefined || key === '<<' ? [] : [[key, value] as const]));
    const fields = new Map<string, unknown>();
    for (const [key, value] of [...own, ...merged.flatMap(Object.entries)])
      if (!fields.has(key)) fields.set(key, value);
    return Object.fromEntries(fields);
  };
  const message = valueOf(document.contents);
  if (!isMessage(message)) throw refuse(0, 'it holds no Envoy config');
  return { message, document, values };
}

/** A message as JSON or YAML, according to the file's name. Only YAML gets the comment. */
export function envoyText(file: string, message: Message, comment = ''): string {
  const json = JSON.stringify(message, null, 2);
  if (isJsonFile(file)) return `${json}\n`;
  // YAML 1.1 has Envoy's booleans and octal numbers, so a string that looks like one is quoted.
  const yaml = stringify(JSON.parse(json), { aliasDuplicateObjects: false, lineWidth: 0, compat: 'yaml-1.1' });
  return `${comment.replace(/^(?=.)/gm, '# ')}${yaml}`;
}
