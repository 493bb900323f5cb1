// The views, materialized ones too. Each is one file in store/views that holds its present definition.
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';

export interface ViewDefinition {
  readonly name: string;
  /** Its comment begins with "Public", so the `reader` login is granted it. */
  readonly isPublic: boolean;
  /** These make the view, or change the one that is there. At no moment is it missing. */
  readonly statements: readonly string[];
}

const viewsFolder = join(import.meta.dirname, '../views');

/**
 * How a materialized view must begin. Without DEFINER it runs as the collector's user, who may touch only otel_logs.
 */
const materializedHead =
  /^CREATE MATERIALIZED VIEW (\w+)( TO \w+\s+DEFINER = CURRENT_USER SQL SECURITY DEFINER\s+AS)\s/;

/** Drops the lines that are only a comment, so that rewording one changes no definition. */
export const withoutComments = (sql: string): string => sql.replace(/^\s*--.*\n?/gm, '').trim();

function parseView(name: string, text: string): ViewDefinition {
  const sql = withoutComments(text).replace(/;$/, '');
  const [head, named, target] = materializedHead.exec(sql) ?? [];
  if (named === name) {
    const query = sql.slice(head!.length);
    const statements = [
      `CREATE MATERIALIZED VIEW IF NOT EXISTS ${name}${target}\n${query}`,
      `ALTER TABLE ${name} MODIFY QUERY\n${query}`,
    ];
    return { name, isPublic: false, statements };
  }
  if (/^CREATE VIEW (\w+)/.exec(sql)?.[1] === name) {
    const isPublic = /^COMMENT 'Public\b/m.test(sql);
    return { name, isPublic, statements: [sql.replace('CREATE', 'CREATE OR REPLACE')] };
  }
  throw new Error(
    `store/views/${name}.sql must begin with "CREATE VIEW ${name}", or with ` +
      `"CREATE MATERIALIZED VIEW ${name} TO table DEFINER = CURRENT_USER SQL SECURITY DEFINER AS"`,
  );
}

/** Every view, each after those that it reads by FROM or JOIN. */
export function readViews(folder = viewsFolder): ViewDefinition[] {
  const files = readdirSync(folder).filter((file) => /^\w+\.sql$/.test(file));
  const waiting = new Map(files.sort().map((file) => [basename(file, '.sql'), join(folder, file)]));
  const ordered: ViewDefinition[] = [];
  function add(name: string): void {
    const path = waiting.get(name);
    if (path === undefined) return;
    waiting.delete(name);
    const view = parseView(name, readFileSync(path, 'utf8'));
    for (const [, source] of view.statements[0]!.matchAll(/\b(?:FROM|JOIN)\s+(\w+)/g)) add(source!);
    ordered.push(view);
  }
  for (const name of waiting.keys()) add(name);
  return ordered;
}
