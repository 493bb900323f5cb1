// Rewrites the schema's single-node statements for a cluster.

export interface Cluster {
  readonly name: string;
  readonly database: string;
  /** With Keeper: replicated tables, made ON CLUSTER. Without it, the node at `store.url` holds all but the shards. */
  readonly replicated: boolean;
}

export interface ClusterStatement {
  readonly sql: string;
  /** Must be sent to each node, since there is no Keeper to do that. */
  readonly everyNode: boolean;
}

/**
 * The sharded tables, which grow with traffic, and their sharding keys. Both copies of a record that is delivered twice
 * go to one shard, where FINAL hides one. The other tables are small and are never split, so their joins and FINAL mean
 * what they do on one node.
 */
const shardingKeys: Readonly<Record<string, string>> = {
  connections: 'client_id',
  pages: 'cityHash64(visit_id)',
  shard_checks: 'slot',
};

const head =
  /^(CREATE(?: OR REPLACE)?|ALTER|DROP) (TABLE|VIEW|MATERIALIZED VIEW|DICTIONARY|DATABASE)( IF(?: NOT)? EXISTS)? (\w+)/;

export function forCluster(statement: string, cluster: Cluster): ClusterStatement[] {
  const match = head.exec(statement);
  if (!match) return [{ sql: statement, everyNode: false }];
  const [matched, verb, kind, condition = '', name] = match as unknown as [
    string,
    string,
    string,
    string | undefined,
    string,
  ];
  const rest = statement.slice(matched.length);
  const about = (object: string, text: string, everywhere: boolean): ClusterStatement => ({
    sql: `${verb} ${kind}${condition} ${object}${cluster.replicated ? ` ON CLUSTER '${cluster.name}'` : ''}${text}`,
    everyNode: everywhere && !cluster.replicated,
  });

  const key = kind === 'TABLE' && Object.hasOwn(shardingKeys, name) ? shardingKeys[name] : undefined;
  if (key === undefined) {
    const isShard = Object.keys(shardingKeys).some((table) => name === `${table}_local`);
    return [about(name, withEngine(rest, cluster, 'all', name), kind === 'DATABASE' || isShard)];
  }
  const local = `${name}_local`;
  const engine = `Distributed('${cluster.name}', '${cluster.database}', '${local}', ${key})`;
  return [
    about(local, withEngine(rest, cluster, '{shard}', local), true),
    about(name, verb === 'CREATE' ? ` AS ${cluster.database}.${local} ENGINE = ${engine}` : rest, false),
  ];
}

/** Makes a table's engine a replicated one. Under the path `all`, it has a replica on every node of every shard. */
function withEngine(definition: string, cluster: Cluster, shard: string, table: string): string {
  if (!cluster.replicated) return definition;
  const place = [`'/clickhouse/tables/${shard}/${cluster.database}/${table}'`, "'{shard}-{replica}'"];
  return definition.replace(
    /ENGINE = (\w*MergeTree)(?:\(([^)]*)\))?/,
    (_, engine: string, args?: string) =>
      `ENGINE = Replicated${engine}(${[...place, ...(args ? [args] : [])].join(', ')})`,
  );
}
