// For a ClickHouse server: the same users as the embedded store has, and the schema to read before it is applied.
import { collectorVariables } from '../../collector/config.ts';
import { forCluster } from '../../store/cluster.ts';
import { grantsFor, type StoreUserKind } from '../../store/schema/grants.ts';
import { schemaStatements } from '../../store/schema/migrate.ts';
import type { Files } from '../../infra/deploy/plan.ts';
import { clickhouseXml } from '../../store/embedded/xml.ts';
import type { Config } from '../../model/config/index.ts';
import { clusterOf } from '../../store/connect.ts';

export interface StoreUser {
  readonly user: string;
  readonly password_env: string;
}

export const defaultUsers: Record<StoreUserKind, StoreUser> = {
  admin: { user: 'firstflight_admin', password_env: 'FIRSTFLIGHT_ADMIN_PASSWORD' },
  ingest: { user: 'firstflight_ingest', password_env: collectorVariables.storePassword },
  edge: { user: 'firstflight_edge', password_env: 'FIRSTFLIGHT_EDGE_PASSWORD' },
  reader: { user: 'firstflight_reader', password_env: 'FIRSTFLIGHT_READER_PASSWORD' },
};
const userKinds = Object.keys(defaultUsers) as StoreUserKind[];

/**
 * The `store.ingest` login for a machine that faces the internet. It can abort a rollout but not raise the split. The
 * configured login is kept, unless it is known to be able to raise the split.
 */
export function exposedLogin({ store }: Config): NonNullable<Config['store']['ingest']> {
  // A store that another firstflight embeds has fixed names.
  if (store.ingest?.user === 'ingest') return { ...defaultUsers.edge, user: 'edge' };
  const canRaise = [defaultUsers.ingest.user, defaultUsers.admin.user, store.user ?? 'default'];
  return store.ingest && !canRaise.includes(store.ingest.user) ? store.ingest : defaultUsers.edge;
}

const grantsOf = ({ store }: Config, kind: StoreUserKind): string[] =>
  grantsFor(store.database, store.cluster !== undefined)[kind].map((right) => `GRANT ${right}`);

/** The users as a file for ClickHouse's `users.d`. The server reads each password from its own environment. */
export function usersXml(config: Config): string {
  const users = userKinds.map((access): [string, object] => [
    defaultUsers[access].user,
    {
      password: defaultUsers[access].password_env,
      networks: { ip: '::/0' },
      profile: access === 'reader' ? 'firstflight_reader' : 'default',
      grants: { query: grantsOf(config, access) },
    },
  ]);
  const xml = clickhouseXml({ profiles: { firstflight_reader: { readonly: 2 } }, users: Object.fromEntries(users) });
  return xml.replace(/<password>(\w+)<\/password>/g, '<password from_env="$1"/>');
}

function createUser(config: Config, kind: StoreUserKind, user: string): string {
  const cluster = clusterOf(config);
  const onCluster = cluster?.replicated ? ` ON CLUSTER '${cluster.name}'` : '';
  const settings = kind === 'reader' ? ' SETTINGS readonly = 2' : '';
  return [
    `\nCREATE USER IF NOT EXISTS ${user}${onCluster} IDENTIFIED WITH sha256_password BY {${kind}_password:String}${settings};`,
    ...grantsOf(config, kind).map((grant) => `${grant.replace('GRANT', `GRANT${onCluster}`)} TO ${user};`),
  ].join('\n');
}

function usersSql(config: Config): string {
  return `-- The users of users.xml, for a server that manages its users in SQL. Give the passwords as parameters:
--   clickhouse-client --param_admin_password=… --param_ingest_password=… --param_edge_password=… \\
--     --param_reader_password=… --queries-file users.sql
${userKinds.map((access) => createUser(config, access, defaultUsers[access].user)).join('\n')}\n`;
}

function edgeUserSql(config: Config): string {
  return `-- Only the user that delivers records and aborts a rollout, and can raise no split, for a server that has the others.
--   clickhouse-client --param_edge_password=… --queries-file edge-user.sql
${createUser(config, 'edge', defaultUsers.edge.user)}\n`;
}

function schemaSql(config: Config): string {
  const cluster = clusterOf(config);
  const all = schemaStatements().flatMap((sql) => (cluster ? forCluster(sql, cluster).map((each) => each.sql) : sql));
  return `-- For review. \`firstflight up --only store\` applies this in the database ${config.store.database}, sets the
-- retention and records the version.\n\n${all.join(';\n\n')};\n`;
}

export function clickhouseFiles(config: Config): Files {
  return {
    'clickhouse/users.xml': usersXml(config),
    'clickhouse/users.sql': usersSql(config),
    'clickhouse/edge-user.sql': edgeUserSql(config),
    'clickhouse/schema.sql': schemaSql(config),
  };
}
