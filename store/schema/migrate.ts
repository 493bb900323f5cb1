// Brings a store's schema up to date: its tables by numbered migrations, and then its views from their files.
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import { durabilityStatements } from './durability.ts';
import { closingGate, isOpenWith, openingGate } from './gate.ts';
import { readViews, withoutComments } from './views.ts';

export interface Migration {
  readonly version: number;
  readonly name: string;
  readonly statements: readonly string[];
}

/** The deadline of a trivial statement. A store that takes longer is frozen or cut off. */
export const firstAnswerMs = 10_000;

const folder = join(import.meta.dirname, '../migrations');

/** The migrations in order. Every statement can run twice, so a migration that was cut short is simply run again. */
export function readMigrations(): Migration[] {
  const files = readdirSync(folder).filter((file) => /^\d+_.*\.sql$/.test(file));
  return files.sort().map((file) => ({
    version: parseInt(file, 10),
    name: file,
    statements: readFileSync(join(folder, file), 'utf8')
      .split(/(?<!--.*);[ \t]*$/m)
      .map(withoutComments)
      .filter(Boolean),
  }));
}

/**
 * This release's schema. It is read once, so a release unpacked over this one does not change what a running process
 * expects.
 */
const shipped = { migrations: readMigrations(), views: readViews() };

const versionsTable = `CREATE TABLE IF NOT EXISTS schema_migrations (
    version UInt32,
    name String,
    applied DateTime('UTC')
) ENGINE = MergeTree
ORDER BY version`;

/** The statements that make the whole schema in an empty database. */
export const schemaStatements = (): string[] => [
  ...shipped.migrations.flatMap(({ statements }) => statements),
  ...shipped.views.map(({ statements }) => statements[0]!),
  openingGate(shipped.views),
];

/** For a command's first contact with the store, which may be frozen or cut off. */
const firstContact = (): QueryOptions => ({ signal: AbortSignal.timeout(firstAnswerMs) });

async function hasTable(store: Store, name: string): Promise<boolean> {
  const [table] = await store.rows<{ result: number }>(`EXISTS TABLE ${name}`, {}, firstContact());
  return Boolean(table?.result);
}

/** The migrations that the store has yet to get. Refuses a store that a later release has migrated. */
async function pendingMigrations(store: Store, known: readonly Migration[]): Promise<Migration[]> {
  const sql = 'SELECT version FROM schema_migrations';
  const isUsed = await hasTable(store, 'schema_migrations');
  const rows = isUsed ? await store.rows<{ version: number }>(sql, {}, firstContact()) : [];
  const applied = rows.map((row) => row.version);
  const [theirs, ours] = [Math.max(0, ...applied), known.at(-1)!.version];
  if (theirs > ours) {
    throw new CheckError(
      `the store has schema version ${theirs}, and this firstflight knows versions up to ${ours}`,
      'Nothing was changed. Upgrade firstflight.',
    );
  }
  return known.filter(({ version }) => !applied.includes(version));
}

/** Whether the store has this release's tables and views. Refuses a store that a later release has migrated. */
export async function isSchemaCurrent(store: Store, { migrations, views } = shipped): Promise<boolean> {
  return (await pendingMigrations(store, migrations)).length === 0 && isOpenWith(store, views, firstContact());
}

/** Brings the store's schema up to date, and gives the names of the migrations that it ran. */
export async function migrate(store: Store, schema = shipped): Promise<string[]> {
  if (await isSchemaCurrent(store, schema)) return [];
  const pending = await pendingMigrations(store, schema.migrations);
  const random = (): string => randomBytes(8).readBigUInt64BE().toString();
  async function apply(subject: string, statements: readonly string[]): Promise<void> {
    for (const statement of statements) {
      try {
        await store.run(statement, { random0: random(), random1: random() });
      } catch (error) {
        throw new CheckError(`${subject} failed at "${statement.split('\n')[0]}": ${messageOf(error)}`);
      }
    }
  }

  if (await hasTable(store, 'otel_logs')) await apply('pausing deliveries', [closingGate]);
  for (const { version, name, statements } of pending) {
    await apply(`migration ${name}`, [versionsTable, ...statements]);
    await store.run('INSERT INTO schema_migrations SELECT {version:UInt32}, {name:String}, now()', { version, name });
  }
  await apply('making the tables durable', await durabilityStatements(store));
  // All of them, changed or not: a view's * stands for the columns that there were when it was applied.
  for (const { name, statements } of schema.views) await apply(`the view ${name}`, statements);
  await apply('resuming deliveries', [openingGate(schema.views)]);
  return pending.map(({ name }) => name);
}
