// Rewrites the migrations' single-node statements for a cluster.

export interface Cluster {
  readonly name: string;
  readonly database: string;
  /** Replicated tables and ON CLUSTER, which need Keeper. Otherwise each node runs the statements itself. */
  readonly replicated: boolean;
}

export function forCluster(statement: string, cluster: Cluster): string[] {
  return cluster.name ? [statement] : [];
}
