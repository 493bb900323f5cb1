// Proves that a record goes in and can be read, with the logins that do that work. Migrations prove neither: they
// run as the owner.
import { randomUUID } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { until } from '../infra/host/until.ts';
import type { PartialConfig } from '../model/config/index.ts';
import { CheckError } from '../model/errors.ts';
import type { Environment } from '../model/secret.ts';
import type { QueryOptions, Store } from '../model/store.ts';
import { StatementError } from './client.ts';
import { connectStore } from './connect.ts';
import { type Access, hasLogin, loginOf } from './login.ts';
import { publicViews, shardTables } from './schema/grants.ts';
import { firstAnswerMs } from './schema/migrate.ts';

export interface DeliveryProof {
  /** The user that wrote the record, and the one that read it. Null where this machine has no password for either. */
  readonly writer: string | null;
  readonly reader: string | null;
  /** Public views that the reader was never granted, such as those of a later release. */
  readonly hiddenViews: readonly string[];
}

const readBackMs = 5000;
const grantsHint = '`firstflight render DIR` writes every grant that is needed into DIR/clickhouse/users.sql.';

/** Throws a `StoreAwayError` if the store does not answer, and a `CheckError` if it refuses or loses the record. */
export async function proveDelivery(
  config: PartialConfig,
  env: Environment,
  machine: string,
  stopping?: AbortSignal,
): Promise<DeliveryProof> {
  const options = {
    /** Each statement has its own deadline. */
    get signal() {
      return AbortSignal.any([AbortSignal.timeout(firstAnswerMs), ...(stopping ? [stopping] : [])]);
    },
  };
  const event = { event: 'check', id: randomUUID(), time_ms: Date.now(), edge: machine, payload: {} };

  /** Runs one step as the wanted user, or as the owner on a machine that lacks that password. Gives the user's name. */
  async function step(wanted: Access, action: string, work: (store: Store) => Promise<void>): Promise<string | null> {
    const access = [wanted, 'admin' as const].find((each) => hasLogin(config, env, each));
    if (!access) return null;
    const { user } = loginOf(config, env, access);
    const store = connectStore(config, env, access);
    try {
      await work(store);
      return user;
    } catch (error) {
      if (!(error instanceof StatementError)) throw error;
      const cause = error.message.replace(/(: while |\. Stack trace| \(version).*/is, '');
      throw new CheckError(
        `${user} cannot ${action}: ${cause}`,
        error.type === 'ACCESS_DENIED' ? grantsHint : undefined,
      );
    } finally {
      await store.close();
    }
  }

  const writer = await step('ingest', 'deliver records', async (store) => {
    await store.run(
      "INSERT INTO otel_logs (TraceFlags, ServiceName, Body) SELECT 0, 'firstflight.event', {body:String}",
      { body: JSON.stringify(event) },
      options,
    );
    if (config.store.cluster !== undefined) await requireEvenGrants(store, options);
  });
  let hiddenViews: string[] = [];
  const reader = await step('reader', 'read the public views', async (store) => {
    // These find no row, but ask every shard.
    for (const view of ['handshakes', 'page_loads'])
      await store.rows(`SELECT time FROM ${view} WHERE time > now64() + INTERVAL 1 YEAR LIMIT 1`, {}, options);
    const visible = await store.rows<{ name: string }>('SHOW TABLES', {}, options);
    hiddenViews = publicViews.filter((view) => !visible.some(({ name }) => name === view));
    const sql =
      "SELECT 1 FROM edge_events WHERE type = 'check' AND time = fromUnixTimestamp64Milli({time_ms:Int64}) AND id = {id:UUID}";
    const find = async (): Promise<unknown> =>
      (await store.rows(sql, { time_ms: event.time_ms, id: event.id }, options))[0];
    if (writer === null || (await until(find, { withinMs: readBackMs, everyMs: 500 }))) return;
    throw new CheckError(
      `the store took a record, and ${readBackMs / 1000} s later it cannot be read`,
      'Look for a replica that is behind, or a materialized view that was dropped.',
    );
  });
  return { writer, reader, hiddenViews };
}

/**
 * Throws if the ingest user may insert into the shards' check table but not into their tables of records. The check's
 * event would then get through while records are refused.
 */
async function requireEvenGrants(store: Store, options: QueryOptions): Promise<void> {
  const lacking = [];
  for (const table of shardTables.written) {
    const answer = await text(await store.stream(`CHECK GRANT INSERT ON ${table}`, 'TSV', {}, options));
    if (answer.trim() !== '1') lacking.push(table);
  }
  if (lacking.length > 0 && !lacking.includes('shard_checks_local'))
    throw new CheckError(`the ingest login lacks INSERT on ${lacking.join(' and ')}`, grantsHint);
}

export function describeDelivery({ writer, reader }: DeliveryProof): string {
  if (writer === null)
    return reader === null ? 'not checked: this machine has no password for the store' : `${reader} can read`;
  return `a record went in as ${writer}${reader === null ? '' : `, and was read as ${reader}`}`;
}

export function deliveryWarnings({ reader, hiddenViews }: DeliveryProof): string[] {
  return hiddenViews.length > 0 ? [`${reader} may not read ${hiddenViews.join(', ')}. ${grantsHint}`] : [];
}
