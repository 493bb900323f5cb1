import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import type { z } from 'zod';
import { InputError, messageOf } from './errors.ts';
import { nearest, printable } from './text.ts';

type Path = readonly PropertyKey[];

/** Parses and validates a user's YAML. Each mistake is reported with its file, line and key. */
export function parseYaml<Schema extends z.ZodType>(file: string, text: string, schema: Schema): z.output<Schema> {
  const lineCounter = new LineCounter();
  const document = parseDocument(unpasted(text), { lineCounter, prettyErrors: false, merge: true });
  const at = (offset: number): string => `${file}:${Math.max(1, lineCounter.linePos(offset).line)}`;
  const [syntax] = document.errors;
  if (syntax) {
    const line = text.split('\n')[lineCounter.linePos(syntax.pos[0]).line - 1] ?? '';
    throw new InputError(printable(`${at(syntax.pos[0])}: ${syntax.message}: ${line.trim().slice(0, 80)}`));
  }

  let value: unknown;
  try {
    value = document.toJS({ reviver: dropEmpty }) ?? {};
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const result = schema.safeParse(value, { reportInput: true, error: describe });
  if (result.success) return result.data;
  const lines = result.error.issues.flatMap((issue) => {
    const paths = issue.code === 'unrecognized_keys' ? issue.keys.map((key) => [...issue.path, key]) : [issue.path];
    const messages =
      issue.code === 'invalid_key' ? issue.issues.map((inner) => inner.message) : issue.message.split('\n');
    return paths.map((path, index) => {
      const key = path.length > 0 ? `${path.map(String).join('.')}: ` : '';
      return printable(`${at(offsetOf(document, path))}: ${key}${messages[index] ?? issue.message}`);
    });
  });
  throw new InputError(lines.join('\n'));
}

/** What copying from a web page adds: a code fence around the text, and no-break spaces in place of YAML's own. */
function unpasted(text: string): string {
  return text
    .replace(/^(\s*)```\w*\n([^]*)\n```\s*$/, '$1\n$2')
    .replace(/^[ \u00a0-]*(?:[\w.-]+:[ \u00a0]+)?/gm, (start) => start.replaceAll('\u00a0', ' '));
}

/** A section whose lines are all commented out reads as null, and means the same as a section left out. */
function dropEmpty(this: unknown, _key: unknown, value: unknown): unknown {
  return value === null && !Array.isArray(this) ? undefined : value;
}

const typeNames: Record<string, string> = {
  object: 'a set of keys',
  record: 'a set of keys',
  array: 'a list',
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
};

function describe(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') {
    const shape = (issue.inst as z.ZodObject | undefined)?.shape ?? {};
    const allowed = Object.keys(shape);
    const explain = (key: string): string => {
      const guess = nearest(key, allowed);
      return `unknown key${guess ? `; did you mean ${guess}?` : '.'} Allowed here: ${allowed.join(', ')}`;
    };
    return issue.keys.map(explain).join('\n');
  }
  if (issue.input === undefined && issue.code !== 'custom') return 'is missing';
  const found = `found ${JSON.stringify(issue.input)?.slice(0, 60)}`;
  if (issue.code === 'invalid_type') return `must be ${typeNames[issue.expected] ?? issue.expected}; ${found}`;
  if (issue.code === 'invalid_value') return `must be one of ${issue.values.map(String).join(', ')}; ${found}`;
  return undefined;
}

/** Where the key at `path` stands or, if it is missing, the nearest key above it. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    let marker: unknown;
    if (isMap(node)) {
      const pair = node.items.find(({ key }) => isScalar(key) && String(key.value) === String(step));
      [marker, node] = [pair?.key, pair?.value];
    } else if (isSeq(node)) {
      marker = node = node.items[Number(step)];
    }
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return offset;
}
