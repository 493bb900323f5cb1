// From a user's text to a YAML document, in time and memory that grow no faster than the text.
import { type Document, isAlias, isMap, isScalar, LineCounter, type Node, parseDocument, visit } from 'yaml';
import { quotable } from './credentials.ts';
import { InputError } from './errors.ts';
import { decodeLossily, isMisencoded, limits, printable, readUserFile, saveAsUtf8, tooLarge } from './text.ts';

export interface YamlSource {
  readonly document: Document;
  /** What the document's offsets refer to. */
  readonly text: string;
  /** `FILE:LINE` for a place in the text. */
  at(offset: number): string;
}

/** A limit, because the library looks each alias up in a list of all of them. */
const mostAnchorsAndAliases = 5000;
/** The deepest nesting in the library's tree, where each level of keys counts twice. */
const mostLevels = 200;

/** The text for `readYamlDocument`, which refuses another encoding than UTF-8 anywhere but in comments. */
export const readYamlText = (path: string, what: string): string =>
  decodeLossily(readUserFile(path, what, limits.settings));

/**
 * Throws an InputError for the first mistake, which quotes its line unless the file may hold passwords. `limitBytes`
 * holds for the text with its aliases written out.
 */
export function readYamlDocument(
  file: string,
  saved: string,
  limitBytes: number = limits.settings,
  { mayQuote = true } = {},
): YamlSource {
  const text = unpasted(saved);
  const lineCounter = new LineCounter();
  // `checkNodes` finds repeated keys. The library's own check takes quadratic time.
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, uniqueKeys: false });
  const lineOf = (offset: number): number => Math.max(1, lineCounter.linePos(offset).line);
  const at = (offset: number): string => `${file}:${lineOf(offset)}`;
  const refuse = (offset: number, cause: string): never => {
    const line = text.split('\n', lineOf(offset)).at(-1) ?? '';
    const quoted = mayQuote ? `: ${quotable(line.trim()).slice(0, 80)}` : '';
    throw new InputError(printable(`${at(offset)}: ${cause.slice(0, 200)}${quoted}`));
  };
  const refuseEncoding = (offset: number): never => {
    throw new InputError(`${at(offset)}: this is not UTF-8`, saveAsUtf8);
  };
  if (text.includes('\0')) refuseEncoding(text.indexOf('\0'));
  const [syntax] = document.errors;
  const tooDeep = document.errors.find(({ code }) => code === 'RESOURCE_EXHAUSTION');
  if (tooDeep) refuse(tooDeep.pos[0], 'it is nested too deeply');
  if (syntax) refuse(syntax.pos[0], syntax.message);
  checkNodes(document, text.length, limitBytes, (node, cause) => refuse(node.range![0], cause));
  visit(document, {
    Scalar: (_, { range }) => (isMisencoded(text.slice(range![0], range![1])) ? refuseEncoding(range![0]) : undefined),
  });
  return { document, text, at };
}

/** Refuses repeated keys, deep nesting, and aliases that multiply: ten short lines can stand for a billion values. */
function checkNodes(
  document: Document,
  length: number,
  limitBytes: number,
  refuse: (node: Node, cause: string) => never,
): void {
  const anchors = new Map<string, Node>();
  /** The length of each anchored node's text, with the aliases in it written out. */
  const lengths = new Map<unknown, number>();
  let count = 0;
  visit(document, {
    Node(_, node, ancestors) {
      if (ancestors.length > mostLevels) refuse(node, 'it is nested too deeply');
      if (isMap(node)) {
        const seen = new Set<unknown>();
        for (const { key } of node.items) {
          if (isScalar(key) && seen.size === seen.add(key.value).size) refuse(key, 'Map keys must be unique');
        }
      }
      if ((node.anchor ?? isAlias(node)) && ++count > mostAnchorsAndAliases) {
        refuse(node, `it has more than the limit of ${mostAnchorsAndAliases.toLocaleString('en')} anchors and aliases`);
      }
      if (node.anchor) {
        anchors.set(node.anchor, node);
        lengths.set(node, node.range![1] - node.range![0]);
      }
      if (!isAlias(node)) return;
      const target = anchors.get(node.source) ?? refuse(node, 'no anchor of this name stands before the alias');
      if (ancestors.includes(target)) refuse(node, 'this alias stands inside its own anchor');
      const added = lengths.get(target)!;
      for (const one of ancestors) if (lengths.has(one)) lengths.set(one, lengths.get(one)! + added);
      if ((length += added) > limitBytes) refuse(node, `with its aliases written out, ${tooLarge(limitBytes)}`);
    },
  });
}

/** Undoes what copying from a web page adds: a code fence, and no-break spaces in place of YAML's own. */
function unpasted(text: string): string {
  return text
    .replace(/^(\s*)```\w*\n([^]*)\n```\s*$/, '$1\n$2')
    .replace(/^[ \u00a0-]*(?:[\w.-]+:[ \u00a0]+)?/gm, (start) => start.replaceAll('\u00a0', ' '));
}
