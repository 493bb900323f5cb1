import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { PartialConfig } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { failedStepOf } from '../../model/visit.ts';
import { BoundedFolder } from '../delivery/bounded-folder.ts';
import { type Collector, sendPageLoads, sendTraces } from '../delivery/collector.ts';
import type { PageLoad } from '../delivery/page-load.ts';
import { Spool } from '../delivery/spool.ts';
import type { Plan } from './plan.ts';
import type { VisitResult } from './prober.ts';

const largestScreenshotBytes = 400_000;
/** A journey that keeps failing in one way sends its picture this often. */
const screenshotEveryMs = 600_000;
/** Of a failed visit, the last ones. */
const mostStoredRequests = 150;

function rowsOf(visit: VisitResult, { settings, target, entrances }: Plan): PageLoad[] {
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
    lcp_us: page.lcp_us,
    cls: page.cls,
    retried: visit.retried,
  }));
}

/** Keeps what visits leave: rows until the collector has them, and the screenshots of failures. */
export class Outbox {
  readonly #screenshots: BoundedFolder;
  readonly #spool: Spool;
  readonly #collector: (() => Collector) | undefined;
  readonly #progress: (message: string) => void;
  readonly #runId: string | undefined;
  readonly #picturedMs = new Map<string, number>();
  #problem: string | undefined;

  /** Rows of anything but an agent carry the id of their run, so that one failed run raises no alert. */
  constructor(
    config: PartialConfig,
    collector: (() => Collector) | undefined,
    progress: (message: string) => void,
    { isAgent = false } = {},
  ) {
    this.#runId = isAgent ? undefined : randomUUID();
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
    if (this.#collector) {
      const rows = rowsOf(visit, plan).map((row) => ({ ...row, run_id: this.#runId }));
      this.#spool.add([...rows.slice(0, -1), { ...rows.at(-1)!, ...this.#detailsOf(visit), screenshot: name }]);
    }
    return name && join(this.#screenshots.dir, name);
  }

  #detailsOf({ journey, browser, arm, steps, requests, error, screenshot }: VisitResult): Partial<PageLoad> {
    if (error === undefined) return { steps };
    const failed_step = failedStepOf(steps);
    const kind = JSON.stringify([journey, browser, arm, parseInt(failed_step ?? '0')]);
    const isDue = Date.now() - (this.#picturedMs.get(kind) ?? 0) >= screenshotEveryMs;
    const picture = isDue && screenshot && screenshot.length <= largestScreenshotBytes ? screenshot : undefined;
    if (picture) this.#picturedMs.set(kind, Date.now());
    const screenshot_jpeg = picture && Buffer.from(picture).toString('base64');
    return { steps, failed_step, requests: requests?.slice(-mostStoredRequests), screenshot_jpeg };
  }

  waiting(): { records: number; bytes: number } {
    return this.#collector ? this.#spool.size() : { records: 0, bytes: 0 };
  }

  /** Sends what waits. Says so when the collector goes away or comes back, and gives the reason while it is away. */
  async deliver(): Promise<string | undefined> {
    const collector = this.#collector;
    if (!collector) return undefined;
    const problem = await this.#spool
      .drain(async (pages) => {
        const rejection = await sendPageLoads(collector(), pages);
        if (rejection) this.#progress(rejection);
        await sendTraces(collector(), pages);
      })
      .then(() => undefined, messageOf);
    if (problem !== this.#problem) {
      this.#progress(
        problem ? `Results wait on disk for the collector: ${problem}` : 'The collector has the results that waited.',
      );
    }
    return (this.#problem = problem);
  }
}
