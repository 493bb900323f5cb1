// Loads the user's networks into the dictionaries that a row's address is looked up in, just before it is dropped.
import { createHash } from 'node:crypto';
import { statSync } from 'node:fs';
import type { PartialConfig } from '../../model/config/index.ts';
import type { NetworkKind } from '../../model/config/networks.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { Store } from '../../model/store.ts';
import { readUserFile } from '../../model/text.ts';
import { loginOf } from '../login.ts';
import { networkFiles, readNetworks } from './network-files.ts';
import { ipv4Space } from './prefix.ts';

export const networkKinds: readonly NetworkKind[] = ['labels', 'asn', 'country'];

const batchSize = 50_000;
const quote = (text: string): string => `'${text.replace(/['\\]/g, '\\$&')}'`;

/** Changes when a file of this kind does, and costs no reading. */
export function stampOf(config: PartialConfig, kind: NetworkKind): string {
  const stats = networkFiles(kind, config.networks[kind]).map((file) => statSync(file, { throwIfNoEntry: false }));
  return stats.map((stat) => `${stat?.ino} ${stat?.size} ${stat?.mtimeMs}`).join();
}

/** Rows that arrive from now on get the files' values. If a file is bad, the networks loaded before stay. */
export async function loadNetworks(
  store: Store,
  config: PartialConfig,
  env: Environment,
  kind: NetworkKind,
): Promise<void> {
  const files = networkFiles(kind, config.networks[kind]);
  const hash = createHash('sha256');
  for (const file of files) hash.update(readUserFile(file, `networks.${kind}`)).update('\0');
  const version = files.length > 0 ? hash.digest('hex').slice(0, 32) : '';
  const [dictionary] = await store.rows<{ comment: string }>(
    'SELECT comment FROM system.tables WHERE database = currentDatabase() AND name = {name:String}',
    { name: `network_${kind}` },
  );
  const loaded = dictionary?.comment ?? '';
  if (version === '' && loaded === '') return;
  if (version !== '' && version !== loaded) await insertNetworks(store, kind, version, await readNetworks(kind, files));

  // The dictionary holds the owner's password, which may have changed though the files have not.
  await pointDictionary(store, config, env, kind, version);
  try {
    await store.rows(`SELECT dictGet(network_${kind}, 'value', toIPv6('::'))`);
  } catch (error) {
    // A dictionary that cannot load would fail every delivery.
    await pointDictionary(store, config, env, kind, '');
    throw new CheckError(`the store cannot load networks.${kind}: ${messageOf(error)}`);
  }
  if (loaded !== '' && loaded !== version) await deleteVersion(store, kind, loaded);
}

async function insertNetworks(
  store: Store,
  kind: NetworkKind,
  version: string,
  networks: Map<string, string>,
): Promise<void> {
  // Keeps a wide IPv6 network, such as ::/0, from taking in the IPv4 addresses that are mapped into it.
  if (!networks.has(ipv4Space)) networks.set(ipv4Space, '');
  let rows: object[] = [];
  for (const [prefix, value] of networks) {
    if (rows.push({ version, kind, prefix, value }) < batchSize) continue;
    await store.insert('network_prefixes', rows);
    rows = [];
  }
  if (rows.length > 0) await store.insert('network_prefixes', rows);
}

/** Makes the dictionary read this version's rows. Its comment names the version, so that a later start can skip the files. */
async function pointDictionary(
  store: Store,
  config: PartialConfig,
  env: Environment,
  kind: NetworkKind,
  version: string,
): Promise<void> {
  const { user, password } = loginOf(config, env, 'admin');
  const rows = `SELECT DISTINCT prefix, value FROM ${config.store.database}.network_prefixes WHERE version = '${version}' AND kind = '${kind}'`;
  const source = version
    ? `CLICKHOUSE(USER ${quote(user)} PASSWORD ${quote(password.reveal())} QUERY ${quote(rows)})`
    : 'NULL()';
  const statement = `CREATE OR REPLACE DICTIONARY network_${kind} (prefix String, value String)
    PRIMARY KEY prefix SOURCE(${source}) LAYOUT(IP_TRIE()) LIFETIME(0) COMMENT '${version}'`;
  await store.run(statement);
}

async function deleteVersion(store: Store, kind: NetworkKind, version: string): Promise<void> {
  await store.run(`ALTER TABLE network_prefixes DELETE WHERE version = ${quote(version)} AND kind = '${kind}'`);
}
