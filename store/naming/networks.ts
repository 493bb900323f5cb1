// Loads the user's networks into the dictionaries that a row's address is looked up in, just before it is dropped.
import { createHash } from 'node:crypto';
import type { PartialConfig } from '../../model/config/index.ts';
import type { NetworkKind } from '../../model/config/networks.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { stringLiteral } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { readUserFile } from '../../model/text.ts';
import { loginOf } from '../login.ts';
import { type Loaded, loadedIn } from './loaded-networks.ts';
import { readNetworks, requireSizes } from './network-files.ts';
import { networkFiles } from './network-paths.ts';
import { ipv4Space } from './prefix.ts';

/** Raise this when the same files come to give other values, so that they are loaded again. */
const readingEdition = 2;
const batchSize = 50_000;

const nothing: Loaded = { version: '' };

/** Rows that arrive from now on get the files' values. If a file is bad, the networks loaded before stay. */
export async function loadNetworks(
  store: Store,
  config: PartialConfig,
  env: Environment,
  kind: NetworkKind,
): Promise<void> {
  const files = networkFiles(kind, config.networks[kind]);
  const version = versionOf(kind, files);
  const before = await loadedIn(store, kind);
  if (version === '' && before.version === '') return;
  const isNew = version !== before.version;
  let wanted = isNew ? nothing : before;
  if (isNew && version !== '') wanted = await insertNetworks(store, kind, version, await readNetworks(kind, files));

  // The dictionary holds the owner's password, which may have changed though the files have not.
  await pointDictionary(store, config, env, kind, wanted);
  try {
    await store.rows(`SELECT dictGet(network_${kind}, 'value', toIPv6('::'))`);
  } catch (error) {
    // A dictionary that cannot load would fail every delivery. The next round inserts the rows again.
    await pointDictionary(store, config, env, kind, isNew ? before : nothing);
    throw new CheckError(`the store cannot load networks.${kind}: ${messageOf(error)}`);
  }
  if (isNew && before.version !== '') await deleteVersion(store, kind, before.version);
}

function versionOf(kind: NetworkKind, files: readonly string[]): string {
  requireSizes(files);
  const hash = createHash('sha256').update(`reading ${readingEdition}\0`);
  for (const file of files) hash.update(readUserFile(file, `networks.${kind}`)).update('\0');
  return files.length > 0 ? hash.digest('hex').slice(0, 32) : '';
}

async function insertNetworks(
  store: Store,
  kind: NetworkKind,
  version: string,
  networks: Map<string, string>,
): Promise<Loaded> {
  // Keeps a wide IPv6 network, such as ::/0, from taking in the IPv4 addresses that are mapped into it.
  if (!networks.has(ipv4Space)) networks.set(ipv4Space, '');
  let rows: object[] = [];
  for (const [prefix, value] of networks) {
    if (rows.push({ version, kind, prefix, value }) < batchSize) continue;
    await store.insert('network_prefixes', rows);
    rows = [];
  }
  if (rows.length > 0) await store.insert('network_prefixes', rows);
  return { version, count: networks.size };
}

/** Makes the dictionary read these rows. Its comment names them, so that a later start can skip the files. */
async function pointDictionary(
  store: Store,
  config: PartialConfig,
  env: Environment,
  kind: NetworkKind,
  { version, count }: Loaded,
): Promise<void> {
  const { user, password } = loginOf(config, env, 'admin');
  const rows = `${config.store.database}.network_prefixes FINAL WHERE version = ${stringLiteral(version)} AND kind = '${kind}'`;
  // Each node loads once, from its own replica. One that is behind must fail, and so have its deliveries tried again.
  const whole = `(SELECT throwIf(count() < ${count ?? 0}, 'some of the networks have not arrived') FROM ${rows}) = 0`;
  const query = `SELECT prefix, value FROM ${rows} AND ${whole}`;
  const source = version
    ? `CLICKHOUSE(USER ${stringLiteral(user)} PASSWORD ${stringLiteral(password.reveal())} QUERY ${stringLiteral(query)})`
    : 'NULL()';
  const comment = stringLiteral(count === undefined ? version : `${version} ${count}`);
  await store.run(`CREATE OR REPLACE DICTIONARY network_${kind} (prefix String, value String)
    PRIMARY KEY prefix SOURCE(${source}) LAYOUT(IP_TRIE()) LIFETIME(0) COMMENT ${comment}`);
}

async function deleteVersion(store: Store, kind: NetworkKind, version: string): Promise<void> {
  await store.run(`ALTER TABLE network_prefixes DELETE WHERE version = ${stringLiteral(version)} AND kind = '${kind}'`);
}
