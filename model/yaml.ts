import { type Document, isMap, isNode, isScalar, isSeq } from 'yaml';
import type { z } from 'zod';
import { quoted } from './credentials.ts';
import { InputError, messageOf } from './errors.ts';
import { nearest, printable } from './text.ts';
import { readYamlDocument } from './yaml-document.ts';

type Path = readonly PropertyKey[];

const mostReported = 20;

/** Parses and validates a user's YAML. Each mistake is reported with its file, line and key. */
export function parseYaml<Schema extends z.ZodType>(file: string, text: string, schema: Schema): z.output<Schema> {
  const { document, at } = readYamlDocument(file, text);
  let value: unknown;
  try {
    value = document.toJS({ reviver: dropEmpty, maxAliasCount: -1 }) ?? {};
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error)}`);
  }
  const result = schema.safeParse(value, { reportInput: true, error: describe });
  if (result.success) return result.data;
  const mistakes = result.error.issues.flatMap<{ issue: z.core.$ZodIssue; index: number; path: Path }>((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key, index) => ({ issue, index, path: [...issue.path, key] }))
      : [{ issue, index: 0, path: issue.path }],
  );
  const lines = mistakes.slice(0, mostReported).map(({ issue, index, path }) => {
    const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message.split('\n')[index];
    const key = path.length > 0 ? `${path.map((step) => String(step).slice(0, 80)).join('.')}: ` : '';
    return printable(`${at(offsetOf(document, path))}: ${key}${(message ?? issue.message).slice(0, 600)}`);
  });
  const more = mistakes.length - lines.length;
  throw new InputError([...lines, ...(more > 0 ? [`${file}: and ${more.toLocaleString('en')} more`] : [])].join('\n'));
}

/** Drops keys that are null. A section whose lines are all commented out reads so, and counts as left out. */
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
    return issue.keys.slice(0, mostReported).map(explain).join('\n');
  }
  if (issue.input === undefined && issue.code !== 'custom') return 'is missing';
  const found = `found ${quoted(issue.input).slice(0, 60)}`;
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
