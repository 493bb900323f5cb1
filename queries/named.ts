import { readdirSync } from 'node:fs';
import { readSql, stringLiteral } from '../model/sql.ts';
import { InputError } from '../model/errors.ts';
import { nearest } from '../model/text.ts';

export interface NamedQuery {
  readonly name: string;
  /** The file's first line. */
  readonly title: string;
  readonly sql: string;
  /** The names of its `{name:Type}` placeholders. */
  readonly parameters: readonly string[];
}

const placeholder = /\{(\w+):([^{}]+)\}/g;

/** A statement in this folder or below, by its path without `.sql`. */
export function readQuery(path: string): string {
  return readSql(import.meta, path);
}

export function namedQueries(): NamedQuery[] {
  const names = readdirSync(import.meta.dirname).flatMap((file) => /^(.+)\.sql$/.exec(file)?.[1] ?? []);
  return names.sort().map((name) => {
    const sql = readQuery(name);
    const parameters = [...new Set([...sql.matchAll(placeholder)].map((match) => match[1]!))];
    return { name, title: sql.slice('-- '.length, sql.indexOf('\n')), sql, parameters };
  });
}

export function namedQuery(name: string): NamedQuery {
  const all = namedQueries();
  const query = all.find((each) => each.name === name.replace(/\.sql$/, '').replaceAll('_', '-'));
  if (query) return query;
  const names = all.map((each) => each.name);
  const similar = nearest(name, names);
  throw new InputError(
    `there is no query named ${name}`,
    similar ? `Did you mean ${similar}?` : `The queries are: ${names.join(', ')}`,
  );
}

export type Values = Readonly<Record<string, string | number | readonly number[]>>;

/** Puts pieces of SQL in the places marked `$name`. They are firstflight's own text, never a user's. */
export function withParts(sql: string, parts: Readonly<Record<string, string>>): string {
  return sql.replace(/\$(\w+)/g, (_, name: string) => parts[name]!);
}

/** The statement with its values written in, for people to read and edit. What firstflight runs itself is bound. */
export function withValues(sql: string, values: Values): string {
  return sql.replace(placeholder, (whole, name: string, type: string) => {
    const value = values[name];
    if (value === undefined) return whole;
    if (typeof value === 'number') return String(value);
    if (typeof value !== 'string') return `[${value.join(', ')}]::${type}`;
    return type.startsWith('DateTime') ? `toDateTime64(${stringLiteral(value)}, 3, 'UTC')` : stringLiteral(value);
  });
}
