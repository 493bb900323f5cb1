import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Store } from '../../model/store.ts';

export interface Migration {
  readonly version: number;
  readonly name: string;
  readonly statements: readonly string[];
}

/** A store that takes longer over a trivial statement is frozen or cut off. */
export const firstAnswerMs = 10_000;

const folder = join(import.meta.dirname, '../migrations');

/** Makes a materialized view run as its owner. Otherwise it runs as the collector's user, who may touch nothing but otel_logs. */
function withOwnersRights(statement: string): string {
  return statement.replace(
    /^(CREATE MATERIALIZED VIEW [\w ]+\s+TO \w+)\s+AS\b/,
    '$1 DEFINER = CURRENT_USER SQL SECURITY DEFINER AS',
  );
}

/** Every statement can run twice, so a migration that was cut short is simply run again. */
export function readMigrations(): Migration[] {
  const files = readdirSync(folder).filter((file) => /^\d+_.*\.sql$/.test(file));
  return files.sort().map((file) => ({
    version: parseInt(file, 10),
    name: file,
    statements: readFileSync(join(folder, file), 'utf8')
      .split(/(?<!--.*);[ \t]*$/m)
      .map((statement) => statement.replace(/^\s*--.*\n?/gm, '').trim())
      .filter(Boolean)
      .map(withOwnersRights),
  }));
}

export const versionsTable = `CREATE TABLE IF NOT EXISTS schema_migrations (
    version UInt32,
    name String,
    applied DateTime('UTC')
) ENGINE = MergeTree
ORDER BY version`;

/** The migrations that the store has yet to get. Refuses a store that a later release has migrated. */
export async function pendingMigrations(store: Store): Promise<Migration[]> {
  // This is a command's first contact with the store, which may be frozen or cut off.
  const options = { signal: AbortSignal.timeout(firstAnswerMs) };
  const [table] = await store.rows<{ result: number }>('EXISTS TABLE schema_migrations', {}, options);
  const sql = 'SELECT version FROM schema_migrations';
  const rows = table?.result ? await store.rows<{ version: number }>(sql, {}, options) : [];
  const applied = rows.map((row) => row.version);
  const known = readMigrations();
  const [theirs, ours] = [Math.max(0, ...applied), known.at(-1)!.version];
  if (theirs > ours) {
    throw new CheckError(
      `the store has schema version ${theirs}, and this firstflight knows versions up to ${ours}`,
      'Nothing was changed. Upgrade firstflight.',
    );
  }
  return known.filter(({ version }) => !applied.includes(version));
}

/** Brings the store's schema up to date, and gives the names of the migrations that it ran. */
export async function migrate(store: Store): Promise<string[]> {
  const pending = await pendingMigrations(store);
  const random = (): string => randomBytes(8).readBigUInt64BE().toString();
  for (const { version, name, statements } of pending) {
    for (const statement of [versionsTable, ...statements]) {
      try {
        await store.run(statement, { random0: random(), random1: random() });
      } catch (error) {
        throw new CheckError(`migration ${name} failed at "${statement.split('\n')[0]}": ${messageOf(error)}`);
      }
    }
    await store.run('INSERT INTO schema_migrations SELECT {version:UInt32}, {name:String}, now()', { version, name });
  }
  return pending.map(({ name }) => name);
}
