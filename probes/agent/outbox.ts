import { join } from 'node:path';
import type { PartialConfig } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { BoundedFolder } from '../delivery/bounded-folder.ts';
import { type Collector, sendPageLoads } from '../delivery/collector.ts';
import type { PageLoad } from '../delivery/page-load.ts';
import { Spool } from '../delivery/spool.ts';
import type { Plan } from './plan.ts';
import type { VisitResult } from './prober.ts';

function rowsOf(visit: VisitResult, { settings, target, entrances }: Plan, screenshot: string | undefined): PageLoad[] {
  return visit.pages.map((page, index) => ({
    time_ms: page.time_ms,
    source: 'probe',
    region: settings.region,
    journey: visit.journey,
    visit_id: visit.id,
    page_index: index,
    browser: visit.browser,
    browser_version: visit.browserVersion,
    network: visit.network ?? 'real',
    network_emulated: visit.network !== undefined,
    device: visit.device ?? 'real',
    device_emulated: visit.device !== undefined,
    verification: settings.verification,
    // The edge knows better than a config that has the ports mixed up.
    arm: page.arm ?? visit.arm,
    arm_setup: entrances.find(({ arm }) => arm === (page.arm ?? visit.arm))?.setup,
    pair_id: visit.pairId,
    connection_id: page.connection_id,
    intended_resumed: page.intended_resumed,
    connect_us: page.connect_us,
    tls_us: page.tls_us,
    first_response_us: page.first_response_us,
    load_us: page.load_us,
    ok: page.error === null,
    error: page.error,
    target: new URL(target).origin,
    url: page.url,
    status: page.status,
    screenshot: index === visit.pages.length - 1 ? screenshot : undefined,
  }));
}

/** Keeps what visits leave: rows until the collector has them, and the screenshots of failures. */
export class Outbox {
  readonly #screenshots: BoundedFolder;
  readonly #spool: Spool;
  readonly #collector: (() => Collector) | undefined;
  readonly #progress: (message: string) => void;
  #problem: string | undefined;

  constructor(config: PartialConfig, collector: (() => Collector) | undefined, progress: (message: string) => void) {
    const dir = layoutOf(config.data_dir).probes;
    this.#screenshots = new BoundedFolder(join(dir, 'screenshots'), config.probes.screenshot_limit);
    this.#spool = new Spool(join(dir, 'spool'), config.probes.spool_limit, progress);
    this.#collector = collector;
    this.#progress = progress;
  }

  /** Gives the path of the visit's screenshot, if one was kept. */
  keep(visit: VisitResult, plan: Plan): string | undefined {
    let name: string | undefined;
    try {
      const file = `${visit.id}.jpg`;
      if (visit.screenshot && !this.#screenshots.add(file, visit.screenshot).includes(file)) name = file;
    } catch (error) {
      this.#progress(`Cannot keep a screenshot: ${messageOf(error)}`);
    }
    if (this.#collector) this.#spool.add(rowsOf(visit, plan, name));
    return name && join(this.#screenshots.dir, name);
  }

  waiting(): { records: number; bytes: number } {
    return this.#collector ? this.#spool.size() : { records: 0, bytes: 0 };
  }

  /** Sends what waits. Says so when the collector goes away or comes back, and gives the reason while it is away. */
  async deliver(): Promise<string | undefined> {
    const collector = this.#collector;
    if (!collector) return undefined;
    const problem = await this.#spool
      .drain((pages) => sendPageLoads(collector(), pages))
      .then(() => undefined, messageOf);
    if (problem !== this.#problem) {
      this.#progress(
        problem ? `Results wait on disk for the collector: ${problem}` : 'The collector has the results that waited.',
      );
    }
    return (this.#problem = problem);
  }
}
