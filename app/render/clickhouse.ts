// For a ClickHouse server: the same users as the embedded store has, and the schema to read before it is applied.
import { collectorVariables } from '../../collector/config.ts';
import { forCluster } from '../../store/cluster.ts';
import { grantsFor } from '../../store/schema/grants.ts';
import { readMigrations } from '../../store/schema/migrate.ts';
import type { Files } from '../../infra/deploy/plan.ts';
import { clickhouseXml } from '../../store/embedded/xml.ts';
import type { Config } from '../../model/config/index.ts';
import type { Access } from '../../store/login.ts';
import { clusterOf } from '../../store/connect.ts';

export interface StoreUser {
  readonly user: string;
  readonly password_env: string;
}

export const defaultUsers: Record<Access, StoreUser> = {
  admin: { user: 'firstflight_admin', password_env: 'FIRSTFLIGHT_ADMIN_PASSWORD' },
  ingest: { user: 'firstflight_ingest', password_env: collectorVariables.storePassword },
  reader: { user: 'firstflight_reader', password_env: 'FIRSTFLIGHT_READER_PASSWORD' },
};
const accesses = Object.keys(defaultUsers) as Access[];

function grantsOf({ store }: Config): Record<Access, string[]> {
  const { adminOfCluster, ...rights } = grantsFor(store.database);
  if (store.cluster !== undefined) rights.admin.push(...adminOfCluster);
  const statements = (access: Access): string[] => rights[access].map((right) => `GRANT ${right}`);
  return { admin: statements('admin'), ingest: statements('ingest'), reader: statements('reader') };
}

/** For `users.d`. The server reads each password from its own environment. */
export function usersXml(config: Config): string {
  const grants = grantsOf(config);
  const users = accesses.map((access): [string, object] => [
    defaultUsers[access].user,
    {
      password: defaultUsers[access].password_env,
      networks: { ip: '::/0' },
      profile: access === 'reader' ? 'firstflight_reader' : 'default',
      grants: { query: grants[access] },
    },
  ]);
  const xml = clickhouseXml({ profiles: { firstflight_reader: { readonly: 2 } }, users: Object.fromEntries(users) });
  return xml.replace(/<password>(\w+)<\/password>/g, '<password from_env="$1"/>');
}

function usersSql(config: Config): string {
  const grants = grantsOf(config);
  const cluster = clusterOf(config);
  const onCluster = cluster?.replicated ? ` ON CLUSTER '${cluster.name}'` : '';
  const lines = accesses.flatMap((access) => {
    const { user } = defaultUsers[access];
    const settings = access === 'reader' ? ' SETTINGS readonly = 2' : '';
    return [
      `\nCREATE USER IF NOT EXISTS ${user}${onCluster} IDENTIFIED WITH sha256_password BY {${access}_password:String}${settings};`,
      ...grants[access].map((grant) => `${grant.replace('GRANT', `GRANT${onCluster}`)} TO ${user};`),
    ];
  });
  return `-- The users of users.xml, for a server that manages its users in SQL. Give the passwords as parameters:
--   clickhouse-client --param_admin_password=… --param_ingest_password=… --param_reader_password=… --queries-file users.sql
${lines.join('\n')}\n`;
}

function schemaSql(config: Config): string {
  const cluster = clusterOf(config);
  const statements = readMigrations().flatMap((migration) => migration.statements);
  const all = statements.flatMap((sql) => (cluster ? forCluster(sql, cluster).map((each) => each.sql) : sql));
  return `-- For review. \`firstflight up --only store\` applies this in the database ${config.store.database}, sets the
-- retention and records the version.\n\n${all.join(';\n\n')};\n`;
}

export function clickhouseFiles(config: Config): Files {
  return {
    'clickhouse/users.xml': usersXml(config),
    'clickhouse/users.sql': usersSql(config),
    'clickhouse/schema.sql': schemaSql(config),
  };
}
