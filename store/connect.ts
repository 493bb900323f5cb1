import { getCACertificates } from 'node:tls';
import { type Cluster, forCluster } from './cluster.ts';
import type { PartialConfig } from '../model/config/index.ts';
import type { Environment } from '../model/secret.ts';
import { limits, readUserFile } from '../model/text.ts';
import { storeClient, type StoreConnection } from './client.ts';
import { type Access, loginOf } from './login.ts';

export function clusterOf({ store }: PartialConfig): Cluster | undefined {
  const { cluster: name, database, nodes } = store;
  return name === undefined ? undefined : { name, database, replicated: nodes === undefined };
}

/** The roots for an HTTPS store: Node's and the machine's, since the collector trusts the machine's. */
function systemRoots(url: string): Buffer | undefined {
  if (!url.startsWith('https:')) return undefined;
  return Buffer.from([...getCACertificates('default'), ...getCACertificates('system')].join('\n'));
}

/**
 * Connects at the first statement, and follows an embedded store that restarts on another port. Starts nothing.
 * Callers write single-node DDL: on a cluster, `run` rewrites it.
 */
export function connectStore(
  config: PartialConfig,
  env: Environment,
  access: Access,
  database = config.store.database,
): StoreConnection {
  const cluster = clusterOf(config);
  const clients = new Map<string, StoreConnection>();
  const client = (node?: string): StoreConnection => {
    const login = loginOf(config, env, access);
    const url = node ?? login.url;
    if (!clients.has(url)) {
      const ca =
        config.store.ca === undefined
          ? systemRoots(url)
          : readUserFile(config.store.ca, 'store.ca', limits.certificates);
      const options = { database, ca, readOnly: access === 'reader', clustered: cluster !== undefined };
      clients.set(url, storeClient({ ...login, url }, options));
    }
    return clients.get(url)!;
  };
  return {
    rows: async (...args) => client().rows(...args),
    async run(statement, ...rest) {
      for (const { sql, everyNode } of cluster
        ? forCluster(statement, cluster)
        : [{ sql: statement, everyNode: false }]) {
        // The node at store.url goes last, so a change that shows there has been made on the others too.
        for (const node of everyNode ? (config.store.nodes ?? []) : []) await client(node).run(sql, ...rest);
        await client().run(sql, ...rest);
      }
    },
    insert: async (...args) => client().insert(...args),
    stream: async (...args) => client().stream(...args),
    close: async () => void (await Promise.all([...clients.values()].map((each) => each.close()))),
  };
}
