// One browser on one network and device, which makes rounds of visits until it has its answer.
import { CheckError, messageOf } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import type { BrowserCell } from '../../queries/browsers/cell.ts';
import type { Plan } from '../agent/plan.ts';
import type { Prober, VisitResult } from '../agent/prober.ts';
import { measuresOf, type Round, standingOf, type TimedVisit } from './tally.ts';
import type { CellPace } from './turns.ts';

export interface Goal {
  /** The half-width of the interval for TLS time at which a cell stops. */
  readonly precisionMs: number;
  readonly maxTimeMs: number;
  /** The time limit stops no cell before this many rounds. */
  readonly leastRounds?: number | undefined;
}

export type StopReason = 'precision' | 'max_time' | 'failures' | 'interrupted';

export interface ComparedCell extends BrowserCell {
  readonly stopped_by: StopReason;
  /** Why visits failed, in this arm or in control. */
  readonly errors: readonly { readonly arm: string; readonly error: string; readonly visits: number }[];
}

export interface CellContext {
  readonly pace: CellPace;
  readonly signal: AbortSignal;
  onVisit(visit: VisitResult, plan: Plan): void;
  warn(message: string): void;
}

type Place = Pick<BrowserCell, 'browser' | 'network' | 'network_emulated' | 'device'>;

export const cellLabel = ({ browser, network, device }: Place): string =>
  [browser, network, ...(device === 'real' ? [] : [device])].join(' ');

export class CellRun {
  readonly #plan: Plan;
  readonly #prober: Prober;
  readonly #goal: Goal;
  readonly #arms: readonly string[];
  readonly #rounds: Round[] = [];
  #stopped: StopReason | undefined;
  readonly place: Place;

  /** `plan` has one browser, and control among its arms. */
  constructor(plan: Plan, prober: Prober, goal: Goal) {
    this.#plan = plan;
    this.#prober = prober;
    this.#goal = goal;
    this.#arms = plan.entrances.flatMap(({ arm }) => (arm === controlArm ? [] : [arm!]));
    const network = prober.isOnLink ? plan.network : undefined;
    this.place = {
      browser: plan.settings.browsers[0]!,
      network: network?.name ?? 'real',
      network_emulated: network !== undefined,
      device: (prober.isThrottled && plan.device?.name) || 'real',
    };
  }

  get isRunning(): boolean {
    return this.#stopped === undefined;
  }

  /** A round that has begun is finished, so that a slow visit is not lost for being slow. */
  async run(context: CellContext): Promise<void> {
    const endMs = performance.now() + this.#goal.maxTimeMs;
    const step = async (): Promise<StopReason | undefined> => {
      if (context.signal.aborted) return 'interrupted';
      if (this.#rounds.length >= (this.#goal.leastRounds ?? 1) && performance.now() >= endMs) return 'max_time';
      const open = this.#journeysWith('open');
      await this.#walk(open[this.#rounds.length % open.length]!, context);
      if (this.#journeysWith('open').length > 0) return undefined;
      return this.#journeysWith('precise').length > 0 ? 'precision' : 'failures';
    };
    try {
      while (!this.#stopped) this.#stopped = await step();
    } catch (error) {
      if (!(error instanceof CheckError)) throw error;
      context.warn(`${cellLabel(this.place)} broke off: ${messageOf(error)}`);
      this.#stopped = 'failures';
    }
  }

  /** A row of the table for each arm but control, as it stands. */
  results(): ComparedCell[] {
    const { settings, target, entrances } = this.#plan;
    const setupOf = (name: string): string | null => entrances.find(({ arm }) => arm === name)?.setup ?? null;
    return this.#arms.map((arm) => {
      const measures = measuresOf(this.#rounds, arm);
      const standings = this.#plan.journeys.map(({ name }) => this.#standing(arm, name));
      const settled = standings.includes('precise') ? 'precision' : 'failures';
      return {
        ...this.place,
        region: settings.region,
        verification: settings.verification,
        target: new URL(target).origin,
        arm,
        setups: { control: setupOf(controlArm), treatment: setupOf(arm) },
        ...measures,
        stopped_by: standings.includes('open') ? (this.#stopped ?? 'interrupted') : settled,
        errors: [controlArm, arm].flatMap((side) => this.#errorsIn(side)),
      };
    });
  }

  #standing(arm: string, journey: string): ReturnType<typeof standingOf> {
    return standingOf(this.#rounds, arm, journey, this.#goal.precisionMs);
  }

  #journeysWith(standing: ReturnType<typeof standingOf>): string[] {
    const names = this.#plan.journeys.map(({ name }) => name);
    return names.filter((journey) => this.#arms.some((arm) => this.#standing(arm, journey) === standing));
  }

  #errorsIn(arm: string): ComparedCell['errors'] {
    const errors = this.#rounds.flatMap(({ visits }) => visits.get(arm)?.error ?? []);
    return [...Map.groupBy(errors, (error) => error)].map(([error, same]) => ({ arm, error, visits: same.length }));
  }

  async #walk(journey: string, context: CellContext): Promise<void> {
    const visits = new Map<string, TimedVisit>();
    for await (const visit of this.#prober.run(1, [journey], { pace: context.pace })) {
      context.pace.learn(visit);
      context.onVisit(visit, this.#plan);
      const { arm, error, pages } = visit;
      const served = pages[0]?.arm ?? arm;
      if (served !== arm) throw new CheckError(`the port given for ${arm} serves ${served}`);
      const times = pages.map(({ tls_us, first_response_us, load_us }) => ({ tls_us, first_response_us, load_us }));
      visits.set(arm!, { pages: times, error });
    }
    this.#rounds.push({ journey, visits });
  }
}
