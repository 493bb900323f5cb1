import { readFileSync } from 'node:fs';

/** The statement in `NAME.sql`, relative to the calling file: `readSql(import.meta, 'contents')`. */
export function readSql(caller: ImportMeta, name: string): string {
  return readFileSync(new URL(`${name}.sql`, caller.url), 'utf8').trimEnd();
}

/** Text as a ClickHouse string, for the places that take no bound parameter. */
export function stringLiteral(text: string): string {
  return `'${text.replace(/['\\]/g, '\\$&')}'`;
}
