import { join } from 'node:path';

/** Where things are in the data folder. */
export interface Layout {
  readonly root: string;
  /** Generated secrets, owner-only. */
  readonly secrets: string;
  /** The edge's generated config, runtime layer and normalised certificates. */
  readonly edge: string;
  /** Records on their way to the collector, which reads every `*.jsonl` here. */
  readonly spool: string;
  /** The file that Envoy appends connection records to. */
  readonly edgeLog: string;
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
    edgeLog: at('spool', 'edge.jsonl'),
    eventLog: at('spool', 'events.jsonl'),
    collector: at('collector'),
    store: at('store'),
    rollout: at('rollout'),
    probes: at('probes'),
    logs: at('logs'),
  };
}
