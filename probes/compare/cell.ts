// A cell of the comparison's table: one browser on one network and device. It makes rounds of visits until it stops.
import { CheckError, messageOf } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import type { BrowserCell } from '../../queries/browsers/cell.ts';
import type { Plan } from '../agent/plan.ts';
import type { Prober, VisitResult } from '../agent/prober.ts';
import { measuresOf, type Round, stateOf, type TimedVisit } from './tally.ts';
import type { BrowserPace } from './turns.ts';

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
  /** The time limit, by `performance.now()`. */
  readonly endMs: number;
  readonly signal: AbortSignal;
  onVisit(visit: VisitResult, plan: Plan): void;
  warn(message: string): void;
}

/** The limits of one turn: it starts at most `rounds` rounds, and none after `ms`. */
export interface Turn {
  readonly rounds: number;
  readonly ms: number;
}

/** A browser that makes pairs of visits. */
export interface Lane {
  readonly prober: Prober;
  readonly pace: BrowserPace;
}

type Place = Pick<BrowserCell, 'browser' | 'network' | 'network_emulated' | 'device'>;

export const cellLabel = ({ browser, network, device }: Place): string =>
  [browser, network, ...(device === 'real' ? [] : [device])].join(' ');

/** The browser, network and device of a plan with one browser. What this machine cannot emulate is given as `real`. */
export function placeOf(plan: Plan, prober: Prober): Place {
  const network = prober.isOnLink ? plan.network : undefined;
  return {
    browser: plan.settings.browsers[0]!,
    network: network?.name ?? 'real',
    network_emulated: network !== undefined,
    device: (prober.isThrottled && plan.device?.name) || 'real',
  };
}

export class CellRun {
  readonly #plan: Plan;
  readonly #lanes: readonly Lane[];
  readonly #goal: Goal;
  readonly #arms: readonly string[];
  readonly #rounds: Round[] = [];
  #begun = 0;
  #stopped: StopReason | undefined;
  readonly place: Place;

  /** `plan` has one browser, and control among its arms. */
  constructor(plan: Plan, lanes: readonly Lane[], goal: Goal) {
    this.#plan = plan;
    this.#lanes = lanes;
    this.#goal = goal;
    this.#arms = plan.entrances.flatMap(({ arm }) => (arm === controlArm ? [] : [arm!]));
    this.place = placeOf(plan, lanes[0]!.prober);
  }

  get isRunning(): boolean {
    return this.#stopped === undefined;
  }

  /** Runs one turn. A round that has begun is finished, so that a slow visit is not lost for being slow. */
  async run(turn: Turn, context: CellContext): Promise<void> {
    const [last, endMs] = [this.#begun + turn.rounds, performance.now() + turn.ms];
    const hasTurn = (): boolean => this.#begun < last && performance.now() < endMs;
    const drive = async (lane: Lane): Promise<void> => {
      while (hasTurn() && !this.#reasonToStop(context)) {
        const open = this.#journeysWith('open');
        await this.#walk(open[this.#begun++ % open.length]!, lane, context);
      }
    };
    const failed = (await Promise.allSettled(this.#lanes.map(drive))).find((end) => end.status === 'rejected');
    if (failed && !(failed.reason instanceof CheckError)) throw failed.reason;
    if (failed) context.warn(`${cellLabel(this.place)} broke off: ${messageOf(failed.reason)}`);
    this.#stopped = failed ? 'failures' : this.#reasonToStop(context);
  }

  /** A row of the table for each arm but control, as it stands. */
  results(): ComparedCell[] {
    const { settings, target, entrances } = this.#plan;
    const setupOf = (name: string): string | null => entrances.find(({ arm }) => arm === name)?.setup ?? null;
    return this.#arms.map((arm) => {
      const measures = measuresOf(this.#rounds, arm);
      const states = this.#plan.journeys.map(({ name }) => this.#state(arm, name));
      const settled = states.includes('precise') ? 'precision' : 'failures';
      return {
        ...this.place,
        region: settings.region,
        verification: settings.verification,
        target: new URL(target).origin,
        arm,
        setups: { control: setupOf(controlArm), treatment: setupOf(arm) },
        ...measures,
        stopped_by: states.includes('open') ? (this.#stopped ?? 'interrupted') : settled,
        errors: [controlArm, arm].flatMap((side) => this.#errorsIn(side)),
      };
    });
  }

  #reasonToStop({ signal, endMs }: CellContext): StopReason | undefined {
    if (this.#journeysWith('open').length === 0)
      return this.#journeysWith('precise').length > 0 ? 'precision' : 'failures';
    if (signal.aborted) return 'interrupted';
    return this.#begun >= (this.#goal.leastRounds ?? 1) && performance.now() >= endMs ? 'max_time' : undefined;
  }

  #state(arm: string, journey: string): ReturnType<typeof stateOf> {
    return stateOf(this.#rounds, arm, journey, this.#goal.precisionMs);
  }

  #journeysWith(state: ReturnType<typeof stateOf>): string[] {
    const names = this.#plan.journeys.map(({ name }) => name);
    return names.filter((journey) => this.#arms.some((arm) => this.#state(arm, journey) === state));
  }

  #errorsIn(arm: string): ComparedCell['errors'] {
    const errors = this.#rounds.flatMap(({ visits }) => visits.get(arm)?.error ?? []);
    return [...Map.groupBy(errors, (error) => error)].map(([error, same]) => ({ arm, error, visits: same.length }));
  }

  async #walk(journey: string, { prober, pace }: Lane, context: CellContext): Promise<void> {
    const visits = new Map<string, TimedVisit>();
    for await (const visit of prober.run(1, [journey], { pace })) {
      pace.learn(visit);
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
