import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { join } from 'node:path';
import type { PartialConfig } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { failedStepOf } from '../../model/visit.ts';
import { BoundedFolder } from '../delivery/bounded-folder.ts';
import type { CheckRecord, Reporter } from '../delivery/check-record.ts';
import { BusyError, type Collector, sendChecks, sendPageLoads, sendTraces } from '../delivery/collector.ts';
import type { PageLoad } from '../delivery/page-load.ts';
import { Spool } from '../delivery/spool.ts';
import type { Plan } from './plan.ts';
import type { VisitResult } from './prober.ts';

const largestScreenshotBytes = 400_000;
/** A journey that keeps failing with one error sends its picture this often. */
const screenshotEveryMs = 600_000;
/** How many of a failed visit's last requests are stored. */
const mostStoredRequests = 150;

/**
 * The error without the ids in its addresses, such as an order's number. failed-pages.sql groups errors in the same
 * way.
 */
const kindOf = (error: string): string => error.replace(/\/[^/ ]*\d[^/ ]*/g, '/');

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
    // The arm that the edge reports comes first, since the config may have the ports mixed up.
    arm: page.arm ?? visit.arm,
    arm_chosen: visit.arm !== null,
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
    method: page.method,
    status: page.status,
    lcp_us: page.lcp_us,
    cls: page.cls,
    retried: visit.retried,
  }));
}

/** Keeps what visits and checks leave: rows until the collector has them, and the screenshots of failures. */
export class Outbox {
  readonly #screenshots: BoundedFolder;
  readonly #spool: Spool;
  readonly #checks: Spool<CheckRecord>;
  readonly #collector: (() => Collector) | undefined;
  readonly #progress: (message: string) => void;
  readonly #reporter: Reporter;
  /** For each journey, browser and arm that is failing: the kind of error whose picture was last sent, and when. */
  readonly #lastScreenshots = new Map<string, { kind: string; atMs: number }>();
  #busyUntilMs = 0;
  #problem: string | undefined;

  /**
   * An agent's rows carry its name, so that each agent is judged on its own. Other rows carry the id of their run, so
   * that one failed run raises no alert.
   */
  constructor(
    config: PartialConfig,
    collector: (() => Collector) | undefined,
    progress: (message: string) => void,
    { isAgent = false } = {},
  ) {
    this.#reporter = isAgent ? { agent: `${hostname()}/${randomUUID().slice(0, 6)}` } : { run_id: randomUUID() };
    const dir = layoutOf(config.data_dir).probes;
    this.#screenshots = new BoundedFolder(join(dir, 'screenshots'), config.probes.screenshot_limit);
    this.#spool = new Spool(join(dir, 'spool'), config.probes.spool_limit, progress);
    this.#checks = new Spool(join(dir, 'checks'), config.probes.spool_limit / 10, progress, 'certificate checks');
    this.#collector = collector;
    this.#progress = progress;
  }

  /**
   * Spools a visit's rows. Gives the path of its screenshot, if one was kept. `periodMs` is how often an agent repeats
   * it.
   */
  keep(visit: VisitResult, plan: Plan, periodMs?: number): string | undefined {
    let name: string | undefined;
    try {
      const file = `${visit.id}.jpg`;
      if (visit.screenshot && !this.#screenshots.add(file, visit.screenshot).includes(file)) name = file;
    } catch (error) {
      this.#progress(`Cannot keep a screenshot: ${messageOf(error)}`);
    }
    if (this.#collector) {
      const rows = rowsOf(visit, plan).map((row) => ({ ...row, ...this.#reporterWith(periodMs) }));
      const last = visit.pages.findLastIndex(({ error }) => visit.error === undefined || error === visit.error);
      this.#spool.add(rows.with(last, { ...rows.at(last)!, ...this.#detailsOf(visit), screenshot: name }));
    }
    return name && join(this.#screenshots.dir, name);
  }

  keepChecks(checks: readonly CheckRecord[], periodMs?: number): void {
    if (!this.#collector || checks.length === 0) return;
    this.#checks.add(checks.map((check) => ({ ...check, ...this.#reporterWith(periodMs) })));
  }

  #reporterWith(periodMs: number | undefined): Reporter {
    return { ...this.#reporter, period_s: periodMs && Math.ceil(periodMs / 1000) };
  }

  #detailsOf({ journey, browser, arm, steps, requests, error, screenshot }: VisitResult): Partial<PageLoad> {
    const series = JSON.stringify([journey, browser, arm]);
    if (error === undefined) {
      this.#lastScreenshots.delete(series);
      return { steps };
    }
    const failed_step = failedStepOf(steps);
    const last = this.#lastScreenshots.get(series);
    const isDue = last?.kind !== kindOf(error) || performance.now() - last.atMs >= screenshotEveryMs;
    const picture = isDue && screenshot && screenshot.length <= largestScreenshotBytes ? screenshot : undefined;
    if (picture) this.#lastScreenshots.set(series, { kind: kindOf(error), atMs: performance.now() });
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
    if (performance.now() < this.#busyUntilMs) return this.#problem;
    const problem = await this.#drain(collector).then(
      () => undefined,
      (error: unknown) => {
        if (error instanceof BusyError) this.#busyUntilMs = performance.now() + error.waitMs;
        return messageOf(error);
      },
    );
    if (problem !== this.#problem) {
      this.#progress(
        problem ? `Results wait on disk for the collector: ${problem}` : 'The collector has the results that waited.',
      );
    }
    return (this.#problem = problem);
  }

  async #drain(collector: () => Collector): Promise<void> {
    const report = (rejection: string | undefined): void => void (rejection && this.#progress(rejection));
    await this.#checks.drain(async (checks) => report(await sendChecks(collector(), checks)));
    await this.#spool.drain(async (pages) => {
      report(await sendPageLoads(collector(), pages));
      await sendTraces(collector(), pages);
    });
  }
}
