// Brings a comparison's visits into the store. They wait on disk until it ends, so that storing them disturbs none.
import { join } from 'node:path';
import { makePrivateDir, writeAtomically } from '../../infra/files.ts';
import type { Surroundings } from '../../infra/host/part.ts';
import { readStatus } from '../../infra/host/status.ts';
import { until } from '../../infra/host/until.ts';
import { type Config, loadConfig, type PartialConfig } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { readSql } from '../../model/sql.ts';
import type { StackStatus } from '../../model/status.ts';
import { Outbox } from '../../probes/agent/outbox.ts';
import type { Plan } from '../../probes/agent/plan.ts';
import type { VisitResult } from '../../probes/agent/prober.ts';
import type { Collector } from '../../probes/delivery/collector.ts';
import { destinationOf } from '../../probes/delivery/destination.ts';
import { connectStore } from '../../store/connect.ts';
import { startStack } from '../up.ts';

const storeWaitMs = 30_000;

/** Spools the visits of one comparison, and delivers them when it ends. */
export class ComparisonStore {
  readonly #config: PartialConfig;
  readonly #surroundings: Surroundings;
  readonly #outbox: Outbox;
  /** Whether the rows go to this config's own store, and not to a collector elsewhere. */
  readonly #isLocal: boolean;
  #status: StackStatus | undefined;
  readonly #sinceMs = Date.now();
  #visits = 0;
  #connections = 0;
  readonly hasDestination: boolean;

  constructor(config: PartialConfig, status: StackStatus | undefined, surroundings: Surroundings) {
    this.#config = config;
    this.#surroundings = surroundings;
    this.#status = status;
    const { hostname, edge, certificates, experiment, probes } = config;
    const isWhole = [hostname, edge, certificates, experiment].every((section) => section !== undefined);
    this.#isLocal = isWhole && probes.collector.url === undefined;
    // Asked for now, so that a missing token shows before a browser starts.
    this.hasDestination = this.#isLocal || destinationOf(config, surroundings.env, status) !== undefined;
    this.#outbox = new Outbox(
      config,
      () => this.#collector(),
      (message) => surroundings.progress(message),
    );
  }

  keep(visit: VisitResult, plan: Plan): void {
    if (!this.hasDestination) return;
    this.#outbox.keep(visit, plan);
    this.#visits++;
    this.#connections += new Set(visit.pages.flatMap((page) => page.connection_id ?? [])).size;
  }

  /**
   * Delivers the rows, with the records of an edge that ran for this comparison alone. Starts the store and the
   * collector for that long if they are not running. Gives the reason if the rows still wait.
   */
  async deliver(edgeRecords = ''): Promise<string | undefined> {
    if (this.#visits === 0) return undefined;
    try {
      return this.#isLocal
        ? await this.#store(loadConfig(this.#config.file), edgeRecords)
        : await this.#outbox.deliver();
    } catch (error) {
      return messageOf(error);
    }
  }

  #collector(): Collector {
    const collector = destinationOf(this.#config, this.#surroundings.env, this.#status);
    if (!collector) throw new Error('no collector runs on this machine');
    return collector();
  }

  async #store(config: Config, edgeRecords: string): Promise<string | undefined> {
    if (edgeRecords !== '') {
      const { spool } = layoutOf(config.data_dir);
      makePrivateDir(spool);
      // The collector reads each edge*.jsonl. A time in the name marks it as closed, to be deleted once it is stored.
      writeAtomically(join(spool, `edge-compare-${Date.now()}.jsonl`), edgeRecords);
    }
    this.#status = await readStatus(config);
    const stack = this.#status ? undefined : await startStack(config, this.#surroundings, ['store', 'collector']);
    const store = connectStore(config, this.#surroundings.env, 'reader');
    try {
      const problem = await this.#outbox.deliver();
      if (problem) return problem;
      // Waits for the rows, so that a query that follows the command finds them all.
      const parameters = { since: this.#sinceMs, region: this.#config.probes.region };
      let stored = { visits: 0, connections: 0 };
      const hasAll = async (): Promise<boolean> => {
        const signal = AbortSignal.timeout(storeWaitMs);
        stored = (await store.rows<typeof stored>(readSql(import.meta, 'arrived'), parameters, { signal }))[0]!;
        return stored.visits >= this.#visits && stored.connections >= this.#connections;
      };
      await until(hasAll, { withinMs: storeWaitMs, everyMs: 250 });
      return stored.visits >= this.#visits ? undefined : 'the store has yet to show them';
    } finally {
      await store.close();
      await stack?.stop();
    }
  }
}
