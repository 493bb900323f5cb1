// Edits the text of an Envoy file until it parses to a wanted value. Whatever need not change keeps its bytes.
//
// Each round makes the edits that it can, and parses the text again. A value is first changed where it is written,
// which for an alias is its anchor. After that, an alias is expanded if its anchor no longer has the value wanted
// there.
import { isDeepStrictEqual } from 'node:util';
import { isAlias, isCollection, isMap, isPair, isScalar, isSeq, type ParsedNode, stringify, visit } from 'yaml';
import type { YAMLMap, YAMLSeq } from 'yaml';
import { InputError } from '../../../model/errors.ts';
import { isMessage } from '../fields.ts';
import type { Message } from '../model.ts';
import { type EnvoyDocument, isJsonFile, parseEnvoyDocument } from '../text.ts';

interface Edit {
  readonly from: number;
  readonly to: number;
  readonly text: string;
}

type Collection = YAMLMap.Parsed | YAMLSeq.Parsed;

const maxRounds = 50;
const style = { aliasDuplicateObjects: false, lineWidth: 0, compat: 'yaml-1.1' } as const;
const indented = (text: string, column: number): string => text.trimEnd().replaceAll('\n', `\n${' '.repeat(column)}`);

/** Where a node's last value ends. The range of a block takes in the comments below it. */
function endOf(node: unknown): number {
  if (isPair(node)) return endOf(node.value ?? node.key);
  return isCollection(node) && !node.flow ? endOf(node.items.at(-1)) : (node as ParsedNode).range[1];
}

const startOf = (item: unknown): number => ((isPair(item) ? item.key : item) as ParsedNode).range[0];

/** For each map and list in `have`, the values wanted wherever it occurs. Aliases can put it in several places. */
function wantsOf(have: unknown, want: unknown, wants = new Map<unknown, unknown[]>()): Map<unknown, unknown[]> {
  if (typeof have !== 'object' || have === null) return wants;
  if (!wants.has(have)) wants.set(have, []);
  wants.get(have)!.push(want);
  const isAligned = Array.isArray(have) ? Array.isArray(want) && want.length === have.length : isMessage(want);
  for (const [key, field] of Object.entries(have)) wantsOf(field, isAligned ? (want as Message)[key] : field, wants);
  return wants;
}

class Round {
  /** `direct` edits change a value where it is written. `shared` ones expand an alias or override a merged key. */
  readonly direct: Edit[] = [];
  readonly shared: Edit[] = [];
  readonly #text: string;
  readonly #isJson: boolean;
  readonly #parsed: EnvoyDocument;
  readonly #wants: Map<unknown, unknown[]>;

  constructor(file: string, text: string, parsed: EnvoyDocument, wanted: Message) {
    this.#text = text;
    this.#isJson = isJsonFile(file);
    this.#parsed = parsed;
    this.#wants = wantsOf(parsed.message, wanted);
    this.#patch(parsed.document.contents!, wanted, undefined);
  }

  #lineStart = (offset: number): number => this.#text.lastIndexOf('\n', offset - 1) + 1;
  #column = (offset: number): number => offset - this.#lineStart(offset);

  /** Just after the line break of the line in which a node ends. */
  #nextLine = (node: unknown): number => this.#text.indexOf('\n', endOf(node) - 1) + 1;

  #flow(value: unknown, column?: number): string {
    if (!this.#isJson)
      return stringify(value, { ...style, collectionStyle: 'flow', blockQuote: false }).replace(/\n$/, '');
    return column === undefined ? JSON.stringify(value) : indented(JSON.stringify(value, null, 2), column);
  }

  /** The value on one line, safe inside a flow collection, where a comma would end an unquoted string. */
  #inBrackets(value: unknown): string {
    const isWord = typeof value !== 'string' || /^[\w./-]+$/.test(value);
    const text = this.#flow(value);
    return isWord && !text.includes('\n') ? text : JSON.stringify(value);
  }

  /** Expands the aliases of any anchors in a node that is about to be removed. Returns whether there were any. */
  #expandAliasesOf(node: ParsedNode): boolean {
    const inside = new Set<unknown>();
    visit(node, { Node: (_, one) => void (one.anchor && inside.add(one.anchor)) });
    if (inside.size === 0) return false;
    const count = this.direct.length;
    visit(this.#parsed.document, {
      Alias: (_, alias) => {
        const [from, to] = alias.range!;
        if (!inside.has(alias.source) || from < endOf(node)) return;
        this.direct.push({ from, to, text: this.#inBrackets(this.#parsed.values.get(alias)) });
      },
    });
    return this.direct.length > count;
  }

  #replace(node: ParsedNode, want: unknown, parent: Collection | undefined): void {
    const [from, to] = [node.range[0], endOf(node)];
    const edits = isAlias(node) ? this.shared : this.direct;
    if (isCollection(node) && this.#expandAliasesOf(node)) return;
    if (isCollection(node) && !node.flow)
      return void edits.push({ from, to, text: indented(stringify(want, style), this.#column(from)) });
    if (isAlias(node) && parent && !parent.flow && typeof want === 'object') {
      const column = isSeq(parent) ? this.#column(from) : this.#indentOf(parent) + 2;
      const text = indented(stringify(want, style), column);
      const before = this.#text.slice(0, from).replace(/ +$/, '').length;
      const isOwnLine = before === this.#lineStart(from);
      if (isSeq(parent)) return void edits.push({ from, to, text });
      return void edits.push({ from: before, to, text: `${isOwnLine ? '' : '\n'}${' '.repeat(column)}${text}` });
    }
    // An empty value has no space before it, and a block scalar's range includes its last line break.
    const [lead, trail] = [from === to ? ' ' : '', this.#text[to - 1] === '\n' ? '\n' : ''];
    edits.push({ from, to, text: `${lead}${this.#inBrackets(want)}${trail}` });
  }

  #indentOf = (block: Collection): number => (block.srcToken as { indent: number }).indent;

  /** The offset of the dash before an item of a block list. */
  #dashOf(list: YAMLSeq.Parsed, index: number): number {
    const { items } = list.srcToken as { items: { start: { type: string; offset: number }[] }[] };
    return items[index]!.start.find(({ type }) => type === 'seq-item-ind')!.offset;
  }

  /** The edit that inserts `entry`, a list of one item or a map of one key, before the item at `index`. */
  #insertion(into: Collection, index: number, entry: unknown[] | Message): Edit {
    const at = (offset: number, text: string): Edit => ({ from: offset, to: offset, text });
    if (!into.flow) {
      const column = this.#indentOf(into);
      const text = indented(stringify(entry, style), column);
      if (index > 0) return at(this.#nextLine(into.items[index - 1]), `${' '.repeat(column)}${text}\n`);
      return at(this.#dashOf(into as YAMLSeq.Parsed, 0), `${text}\n${' '.repeat(column)}`);
    }
    const last = into.items.at(-1);
    const isSpread = last !== undefined && this.#lineStart(startOf(last)) > into.range[0];
    const column = isSpread ? /^ */.exec(this.#text.slice(this.#lineStart(startOf(last))))![0].length : undefined;
    const [key, value] = Object.entries(entry)[0]!;
    const name = Array.isArray(entry) ? '' : `${this.#inBrackets(key)}: `;
    const text = name + (this.#isJson ? this.#flow(value, column) : this.#inBrackets(value));
    const gap = column === undefined ? ' ' : `\n${' '.repeat(column)}`;
    if (index > 0) return at(endOf(into.items[index - 1]), `,${gap}${text}`);
    return at(into.range[0] + 1, last ? `${isSpread ? gap : ''}${text},${isSpread ? '' : ' '}` : text);
  }

  #removal(list: YAMLSeq.Parsed, index: number): Edit {
    const item = list.items[index]!;
    if (!list.flow) return { from: this.#lineStart(this.#dashOf(list, index)), to: this.#nextLine(item), text: '' };
    if (index > 0) return { from: endOf(list.items[index - 1]), to: endOf(item), text: '' };
    const [comma] = /^(?:\s|#.*)*,?/.exec(this.#text.slice(endOf(item)))!;
    return { from: list.range[0] + 1, to: endOf(item) + comma.length, text: '' };
  }

  /** Edits a list. Each round adds all missing items, or else removes one item. */
  #patchList(list: YAMLSeq.Parsed, have: unknown[], want: unknown[]): void {
    const isAmong = (items: unknown[], item: unknown): boolean => items.some((one) => isDeepStrictEqual(one, item));
    const fits = (item: unknown, index: number): boolean =>
      isDeepStrictEqual(item, want[index]) ||
      (!isAmong(want, item) && (!isMessage(item) || Object.keys(item).every((key) => key in Object(want[index]))));
    if (have.length === want.length && have.every(fits))
      return list.items.forEach((item, index) => this.#patch(item, want[index], list));
    const [added, unmatched]: [Edit[], number[]] = [[], []];
    let next = 0;
    for (const item of want) {
      const found = have.findIndex((one, index) => index >= next && isDeepStrictEqual(one, item));
      if (found < 0) added.push(this.#insertion(list, next, [item]));
      else unmatched.push(...[...have.keys()].slice(next, found));
      next = found < 0 ? next : found + 1;
    }
    if (added.length > 0) return void this.direct.push(...(have.length > 0 ? added : added.slice(0, 1)));
    const index = unmatched[0] ?? next;
    if (!this.#expandAliasesOf(list.items[index]!)) this.direct.push(this.#removal(list, index));
  }

  #patchMap(map: YAMLMap.Parsed, have: Message, want: Message): void {
    const written = new Set<string>();
    for (const { key, value } of map.items) {
      const name = String(this.#parsed.values.get(key) ?? (isScalar(key) ? key.value : ''));
      if (!value) continue;
      if (key.tag === '!ignore' || name === '<<') this.#patchAnchors(value, map);
      else if (written.size < written.add(name).size) this.#patch(value, want[name], map);
    }
    for (const [name, value] of Object.entries(want)) {
      if (written.has(name) || isDeepStrictEqual(have[name], value)) continue;
      (name in have ? this.shared : this.direct).push(this.#insertion(map, map.items.length, { [name]: value }));
    }
  }

  /** Edits a node that exists only to define anchors. An anchor changes if all of its aliases want the same value. */
  #patchAnchors(node: ParsedNode, parent: Collection): void {
    if (!isCollection(node)) return;
    const [first, ...others] = this.#wants.get(this.#parsed.values.get(node)) ?? [];
    if (first !== undefined && others.every((one) => isDeepStrictEqual(one, first)))
      return this.#patch(node, first, parent);
    for (const item of node.items) {
      const child = isPair(item) ? item.value : item;
      if (child) this.#patchAnchors(child as ParsedNode, node);
    }
  }

  #patch(node: ParsedNode, want: unknown, parent: Collection | undefined): void {
    const have = this.#parsed.values.get(node);
    if (isDeepStrictEqual(have, want)) return;
    if (isSeq(node) && Array.isArray(want)) return this.#patchList(node, have as unknown[], want);
    const keepsKeys = isMessage(have) && isMessage(want) && Object.keys(have).every((key) => key in want);
    if (isMap(node) && keepsKeys) return this.#patchMap(node, have, want);
    this.#replace(node, want, parent);
  }
}

/** Applies the edits to the text. An edit that overlaps an earlier one waits for the next round. */
function applied(text: string, edits: readonly Edit[]): string {
  let [result, done] = ['', 0];
  for (const edit of edits.toSorted((a, b) => a.from - b.from)) {
    if (edit.from < done) continue;
    result += text.slice(done, edit.from) + edit.text;
    done = edit.to;
  }
  return result + text.slice(done);
}

/** The original text, edited to give `value`. The result is parsed again to verify that. */
export function rewriteEnvoyText(file: string, original: string, value: Message): string {
  const wanted = JSON.parse(JSON.stringify(value)) as Message;
  const lastBreak = original.endsWith('\n') ? '' : '\n';
  let text = original + lastBreak;
  const hint = 'Write the TLS contexts in it as plain maps and lists, and try again.';
  for (let count = 0; count < maxRounds; count++) {
    let parsed: EnvoyDocument;
    try {
      parsed = parseEnvoyDocument(file, text, { keepSourceTokens: true });
    } catch {
      break;
    }
    if (isDeepStrictEqual(parsed.message, wanted)) return text.slice(0, text.length - lastBreak.length);
    const { direct, shared } = new Round(file, text, parsed, wanted);
    if (direct.length + shared.length === 0) break;
    text = applied(text, direct.length > 0 ? direct : shared);
  }
  throw new InputError(`${file} is written in a way that firstflight cannot edit safely`, hint);
}
