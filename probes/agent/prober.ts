import { randomUUID } from 'node:crypto';
import { certutil, chromium, firefox } from '../../infra/tools/catalog.ts';
import type { Toolbox } from '../../infra/tools/toolbox.ts';
import type { BrowserName } from '../../model/config/probes.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import type { RecordedRequest, RecordedStep } from '../../model/visit.ts';
import { SpentCodes } from './spent-codes.ts';
import { interleave } from './schedule.ts';
import { failedPage, type RecordedPage } from '../browser/recorder.ts';
import type { VisitOutcome } from '../browser/visit.ts';
import type { Journey } from '../journeys/journey.ts';
import type { Link } from '../link/link.ts';
import { type Throttle, tryThrottle } from '../link/device.ts';
import { openLink, tryOpenLink } from '../link/open.ts';
import type { Entrance, Plan } from './plan.ts';
import { routeTo } from './route.ts';
import { type BrowserWorker, startWorker, sweepProfiles } from './worker.ts';

export interface ProbeContext {
  readonly env: Environment;
  readonly toolbox: Toolbox;
  readonly signal: AbortSignal;
  progress(message: string): void;
}

export interface VisitResult {
  readonly id: string;
  /** Shared by the visits of one journey in one browser, one in each arm, that were made back to back. */
  readonly pairId: string | undefined;
  readonly journey: string;
  readonly browser: BrowserName;
  readonly browserVersion: string;
  readonly arm: string | null;
  /** What was in fact emulated. */
  readonly network: string | undefined;
  readonly device: string | undefined;
  readonly durationMs: number;
  readonly pages: readonly RecordedPage[];
  readonly error: string | undefined;
  readonly screenshot: Uint8Array | undefined;
  readonly steps?: readonly RecordedStep[];
  readonly requests?: readonly RecordedRequest[];
  /** It failed, and another try follows at once. */
  readonly retried?: boolean;
}

/** Schedules the two parts of a visit: changing the browser's tab, and walking the journey. */
export interface VisitPace {
  tabChange<T>(work: () => Promise<T>): Promise<T>;
  walk<T>(work: () => Promise<T>): Promise<T>;
}

interface RunOptions {
  /** Left out, a visit opens and closes its own tab, and waits for nothing. */
  readonly pace?: VisitPace;
  /** Left out, a browser that cannot be replaced ends the run. */
  readonly onBrokenBrowser?: (visit: VisitResult) => void;
}

/**
 * A place for one browser process. The address that a browser dials is fixed when it starts, so on the real network
 * each arm needs a process. An emulated link can redirect that address to any arm: there one process serves all arms,
 * so that its quirks cannot favour one.
 */
interface BrowserSlot {
  readonly browser: BrowserName;
  /** The browser dials the first. */
  readonly entrances: readonly Entrance[];
  worker?: BrowserWorker;
  throttle?: Throttle;
  visits: number;
}

interface PlannedVisit {
  readonly slot: BrowserSlot;
  readonly entrance: Entrance;
  readonly journey: string;
  readonly pairId: string | undefined;
}

/** A browser is replaced after this many visits, because it grows a little with every context that it closes. */
const visitsPerProcess = 200;
const tools = { chromium, firefox };

/** Owns the browsers and the link of one region. It makes one visit at a time, so that none slows another. */
export class Prober {
  readonly #plan: Plan;
  readonly #context: ProbeContext;
  readonly #slots: readonly BrowserSlot[];
  readonly #warned = new Set<string>();
  readonly #codes = new SpentCodes();
  #link: Link | undefined;

  private constructor(plan: Plan, context: ProbeContext, link: Link | undefined) {
    this.#plan = plan;
    this.#context = context;
    this.#link = link;
    const groups = link ? [plan.entrances] : plan.entrances.map((entrance) => [entrance]);
    this.#slots = [...new Set(plan.settings.browsers)].flatMap((browser) =>
      groups.map((entrances) => ({ browser, entrances, visits: 0 })),
    );
  }

  static async start(plan: Plan, context: ProbeContext): Promise<Prober> {
    await sweepProfiles();
    const link = plan.network && (await tryOpenLink(context.toolbox, plan.network, context.progress));
    await context.toolbox.awaitBuilds();
    const prober = new Prober(plan, context, link);
    const starts = await Promise.allSettled(prober.#slots.map((slot) => prober.#workerOf(slot)));
    const failed = starts.find((start) => start.status === 'rejected');
    if (!failed) return prober;
    await prober.stop();
    throw failed.reason;
  }

  get isOnLink(): boolean {
    return this.#link !== undefined;
  }

  get isThrottled(): boolean {
    return this.#slots.every(({ throttle }) => throttle !== undefined);
  }

  /**
   * Makes `visits` visits of each journey in each browser and arm. A journey's arms follow each other, in random
   * order, so that they meet the same conditions. Ends early, without a result, when aborted.
   */
  async *run(
    visits: number,
    journeys: readonly string[] = this.#plan.journeys.map(({ name }) => name),
    { pace, onBrokenBrowser }: RunOptions = {},
  ): AsyncGenerator<VisitResult> {
    try {
      for (const planned of this.#plannedVisits(visits, journeys)) {
        for (let left = this.#journey(planned.journey).retries ?? this.#plan.settings.retries; ; left--) {
          const result = await this.#visitOrRestart(planned, pace).catch((error: unknown) => {
            if (!onBrokenBrowser || this.#context.signal.aborted) throw error;
            onBrokenBrowser(this.#failedToStart(planned, messageOf(error)));
          });
          const retried = result?.error !== undefined && left > 0 && !this.#plan.isComparison;
          if (result) yield { ...result, retried };
          if (!retried) break;
        }
      }
    } catch (error) {
      if (!this.#context.signal.aborted) throw error;
    }
  }

  async stop(): Promise<void> {
    await Promise.all(this.#slots.map((slot) => this.#stopBrowser(slot)));
    await this.#link?.close();
  }

  *#plannedVisits(rounds: number, journeys: readonly string[]): Generator<PlannedVisit> {
    const browsers = [...Map.groupBy(this.#slots, ({ browser }) => browser).values()];
    const pairings = journeys.flatMap((journey) => browsers.map((slots) => ({ journey, slots })));
    for (const { journey, slots } of interleave(pairings, rounds)) {
      const arms = slots.flatMap((slot) => slot.entrances.map((entrance) => ({ slot, entrance })));
      const pairId = arms.length > 1 ? randomUUID() : undefined;
      for (const arm of interleave(arms, 1)) yield { ...arm, journey, pairId };
    }
  }

  async #stopBrowser(slot: BrowserSlot): Promise<void> {
    await slot.worker?.stop();
    await slot.throttle?.close();
    Object.assign(slot, { worker: undefined, throttle: undefined, visits: 0 });
  }

  async #workerOf(slot: BrowserSlot): Promise<BrowserWorker> {
    const { toolbox, env, signal } = this.#context;
    const { settings, roots, journeys, network, device } = this.#plan;
    if (network && this.#link && !this.#link.alive) {
      await this.stop();
      this.#link = await openLink(toolbox, network);
    }
    if (slot.worker?.isAlive() && slot.visits < visitsPerProcess) return slot.worker;
    await this.#stopBrowser(slot);
    const link = this.#link;
    const spec = {
      name: slot.browser,
      executable: await toolbox.ensure(tools[slot.browser]),
      trust: roots.length > 0 ? { roots, certutil: await toolbox.ensure(certutil) } : undefined,
      route: await routeTo(this.#plan, slot.entrances[0]!, slot.browser, link),
      verification: settings.verification,
      // A probe port marks its connections itself.
      isMarked: slot.entrances[0]!.arm === undefined,
      // Chromium refuses to start its sandbox as root.
      sandbox: settings.sandbox && process.getuid?.() !== 0,
    };
    const wrap = link && ((command: string, args: string[]) => link.far.wrap(command, args));
    slot.worker = await startWorker({ spec, journeys, env, signal, wrap });
    slot.throttle = device && (await tryThrottle(device, slot.worker.browserPid, (message) => this.#warnOnce(message)));
    return slot.worker;
  }

  #journey(name: string): Journey {
    return this.#plan.journeys.find((journey) => journey.name === name)!;
  }

  #warnOnce(message: string): void {
    if (!this.#warned.has(message)) this.#context.progress(message);
    this.#warned.add(message);
  }

  async #visitOrRestart(visit: PlannedVisit, pace: VisitPace | undefined): Promise<VisitResult> {
    // A browser that broke before the journey began is replaced and tried once more: that is no failure of the site.
    const result = (await this.#visit(visit, pace)) ?? (await this.#visit(visit, pace));
    if (!result) throw new CheckError(`${visit.slot.browser} does not respond, even after a restart`);
    return result;
  }

  #failedToStart({ slot: { browser }, entrance, journey, pairId }: PlannedVisit, error: string): VisitResult {
    const { network, device } = this.#plan;
    const emulated = { network: this.#link && network?.name, device: device?.name };
    const nothing = { browserVersion: '', durationMs: 0, pages: [], screenshot: undefined };
    return { id: randomUUID(), pairId, journey, browser, arm: entrance.arm ?? null, ...emulated, ...nothing, error };
  }

  /**
   * The slot's browser, with an unused tab. Undefined if the browser could not change its tab, and has been stopped.
   */
  async #withFreshTab(slot: BrowserSlot): Promise<BrowserWorker | undefined> {
    const worker = await this.#workerOf(slot);
    if (await worker.changeTab()) return worker;
    await this.#replace(slot);
    return undefined;
  }

  async #replace(slot: BrowserSlot): Promise<void> {
    this.#context.signal.throwIfAborted();
    this.#context.progress(`Replacing ${slot.browser}, which crashed or ran past the deadline.`);
    await this.#stopBrowser(slot);
  }

  async #visit(
    { slot, entrance, journey, pairId }: PlannedVisit,
    pace: VisitPace | undefined,
  ): Promise<VisitResult | undefined> {
    const { settings, target, network, device } = this.#plan;
    await this.#codes.awaitFresh(this.#journey(journey), this.#context.signal);
    const worker = await (pace ? pace.tabChange(() => this.#withFreshTab(slot)) : this.#workerOf(slot));
    if (!worker) return undefined;
    if (slot.entrances.length > 1) await this.#link!.redirect(slot.entrances[0]!.address!, entrance.address!);
    const emulated = { network: this.#link && network?.name, device: slot.throttle && device?.name };
    let started = 0;
    const walk = (): Promise<VisitOutcome | string> => {
      started = performance.now();
      return worker.visit(journey, {
        target,
        warm: settings.verification === 'warm',
        timeoutMs: settings.timeout,
        stepTimeoutMs: settings.step_timeout,
        headers: { ...settings.headers, ...this.#journey(journey).headers },
        vitals: !this.#plan.isComparison,
      });
    };
    const answer = await (pace ? pace.walk(walk) : walk());
    const durationMs = performance.now() - started;
    this.#context.signal.throwIfAborted();
    const outcome: VisitOutcome =
      typeof answer === 'string' ? { pages: [failedPage(answer)], needsNewBrowser: true } : answer;
    slot.visits++;
    this.#codes.note(journey, outcome.spentCodes);
    // A page that stayed open would go on working, and sending requests, while other browsers are timed.
    if (outcome.needsNewBrowser || (pace && !(await pace.tabChange(() => worker.changeTab()))))
      await this.#replace(slot);
    if (outcome.pages.length === 0) return undefined;
    return {
      id: randomUUID(),
      pairId,
      journey,
      browser: slot.browser,
      browserVersion: worker.version,
      arm: entrance.arm ?? null,
      ...emulated,
      durationMs,
      pages: outcome.pages,
      error: outcome.pages.findLast(({ error }) => error !== null)?.error ?? undefined,
      screenshot: outcome.screenshot,
      steps: outcome.steps,
      requests: outcome.requests,
    };
  }
}
