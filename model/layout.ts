import { dirname, join } from 'node:path';

export const defaultConfigFile = 'firstflight.yaml';

/** Where things are in the data folder. */
export interface Layout {
  readonly root: string;
  /** Generated secrets, owner-only. */
  readonly secrets: string;
  /** The shared folder of firstflight's own edge. */
  readonly edge: string;
  /** Records on their way to the collector, which reads every `*.jsonl` here. */
  readonly spool: string;
  /** The file that firstflight appends its own events to. */
  readonly eventLog: string;
  readonly collector: string;
  readonly store: string;
  readonly rollout: string;
  readonly probes: string;
  /** Each process's own output. */
  readonly logs: string;
}

export function layoutOf(dataDir: string): Layout {
  const at = (...parts: string[]): string => join(dataDir, ...parts);
  return {
    root: dataDir,
    secrets: at('secrets'),
    edge: at('edge'),
    spool: at('spool'),
    eventLog: at('spool', 'events.jsonl'),
    collector: at('collector'),
    store: at('store'),
    rollout: at('rollout'),
    probes: at('probes'),
    logs: at('logs'),
  };
}

/** The part of a config that says where the edge's files are. */
export interface EdgeHome {
  readonly file: string;
  readonly data_dir: string;
  readonly edge?: { readonly [Key in 'envoy_config' | 'gateway' | 'shared_dir']?: string | undefined } | undefined;
}

/** Whether `up` runs Envoy itself. Otherwise the team does, or their Envoy Gateway. */
export const runsOwnEnvoy = ({ edge }: Pick<EdgeHome, 'edge'>): boolean =>
  edge?.envoy_config === undefined && edge?.gateway === undefined;

/**
 * The folder that firstflight shares with Envoy. For a team's own Envoy it lies outside the data folder, so that Envoy
 * can start without that folder.
 */
export function sharedDirOf({ file, data_dir, edge }: EdgeHome): string {
  if (runsOwnEnvoy({ edge })) return layoutOf(data_dir).edge;
  return edge?.shared_dir ?? join(dirname(file), 'firstflight-envoy');
}

/** Where the module writes its records. */
export function recordsDirOf(home: EdgeHome): string {
  return runsOwnEnvoy(home) ? layoutOf(home.data_dir).spool : join(sharedDirOf(home), 'records');
}

/** The folders of the logs that wait for the collector. */
export const logFoldersOf = (home: EdgeHome): string[] => [
  ...new Set([layoutOf(home.data_dir).spool, recordsDirOf(home)]),
];
