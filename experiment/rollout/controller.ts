// `rollout auto`. It keeps no state of its own: the stages say where it is, so a restart is a resumption.
import type { Config } from '../../model/config/index.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { describePercents, percentIn, type Split, type Stage } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import { lead, type Leadership, type LeadershipOptions, pause } from './leadership.ts';
import { type Standing, nextMove } from './policy.ts';
import { currentSplit, decidedStage } from '../stages/split-file.ts';
import {
  actor,
  allControl,
  decideStage,
  type StageDecision,
  history,
  isRetreat,
  movingArm,
  noteConfiguredStage,
  percentsWith,
} from '../stages/stages.ts';
import { syncStages } from '../stages/sync.ts';
import { deliverEvents, eventOf, queueEvent, type RolloutEvent, webhookUrl } from './webhook.ts';

export interface ControllerOptions extends LeadershipOptions {
  readonly config: Config;
  readonly env: Environment;
  readonly store: Store;
  readonly arm?: string | undefined;
  /** Begins a new attempt, which sets the connections so far aside. */
  readonly fresh?: boolean | undefined;
  evidence(split: Split, arm: string): Promise<Standing>;
  onEvent(event: RolloutEvent): void;
}

export interface RolloutOutcome extends Split {
  /** `stopped`: a person took the split to 0. `interrupted`: a signal came, and the split stays where it is. */
  readonly outcome: 'complete' | 'rolled_back' | 'stopped' | 'interrupted';
  readonly reasons: readonly string[];
}

type Ending = Pick<RolloutOutcome, 'outcome' | 'reasons'>;

/** How long the store may take to exchange stages. No visitor waits for the controller, so it is generous. */
const syncDeadlineMs = 20_000;

class Controller {
  readonly #options: ControllerOptions;
  readonly #arm: string;
  readonly #leadership: Leadership;
  readonly #firstStage: number;
  #isHolding = false;

  constructor(options: ControllerOptions, arm: string, leadership: Leadership, firstStage: number) {
    this.#options = options;
    this.#arm = arm;
    this.#leadership = leadership;
    this.#firstStage = firstStage;
  }

  async run(): Promise<Ending> {
    const { config, env, signal, say } = this.#options;
    while (!signal.aborted) {
      const ending = await this.#round().catch((error: unknown) => {
        if (signal.aborted) return undefined;
        // The store may be away, and an abort that was made on this machine must still end the run.
        return this.#overruled() ?? this.#hold([`No verdict can be had: ${messageOf(error)}`], null);
      });
      const problem = await deliverEvents(config, env).catch((error) => `The webhook failed: ${messageOf(error)}`);
      if (problem) say(problem);
      if (ending) return ending;
      await pause(config.rollout.interval, signal);
    }
    return { outcome: 'interrupted', reasons: [] };
  }

  async #round(): Promise<Ending | undefined> {
    const { config, say } = this.#options;
    await this.#sync();
    const overruled = this.#overruled();
    if (overruled) return overruled;

    const basis = decidedStage(config) ?? history(config).at(-1)!;
    const split = currentSplit(config);
    const evidence = await this.#options.evidence(split, this.#arm);
    const position = { percent: percentIn(split.percents, this.#arm), elapsedMs: Date.now() - Date.parse(basis.time) };
    const move = nextMove(config.rollout, position, evidence);
    const { decision: verdict, reasons } = evidence;
    if (move.kind === 'hold') return this.#hold(move.reasons, verdict);
    this.#isHolding = false;

    switch (move.kind) {
      case 'wait':
        return void say(`At ${describePercents(split.percents)}. ${move.reasons.slice(0, 2).join(' ')}`);
      case 'complete':
        this.#tell('complete', verdict, []);
        return { outcome: 'complete', reasons: [] };
      case 'rollback':
        // Going back is safe whoever holds the lease.
        await this.#commit({ cause: 'rollback', percents: allControl(config), verdict, reasons });
        return { outcome: 'rolled_back', reasons };
      case 'advance': {
        const rival = await this.#leadership.confirm();
        if (rival) return void say(`Standing by: the controller ${rival.actor} has taken over the lease.`);
        // The verdict took time, in which a person may have moved the split.
        await this.#sync();
        if (currentSplit(config).stage !== split.stage) return this.#overruled();
        const percents = percentsWith(config, this.#arm, move.percent);
        const why = position.percent === 0 ? ['The first stage needs no evidence, only fresh data.'] : reasons;
        await this.#commit({ cause: 'advance', percents, verdict, reasons: why, basis });
        return undefined;
      }
    }
  }

  #overruled(): Ending | undefined {
    const stage = decidedStage(this.#options.config);
    if (!stage) return undefined;
    const wasZeroed = stage.stage !== this.#firstStage && percentIn(stage.percents, this.#arm) === 0;
    if (!isRetreat(stage) && !wasZeroed) return undefined;
    const outcome = stage.cause === 'rollback' ? 'rolled_back' : 'stopped';
    return { outcome, reasons: [`${stage.actor} took the split to 0 at ${stage.time}.`, ...stage.reasons] };
  }

  async #commit(decision: StageDecision): Promise<void> {
    const { config, say } = this.#options;
    const stage = decideStage(config, decision);
    this.#announce(eventOf(stage));
    // A failure to publish an advance is mended by the next round. A rollback ends the run, so it is retried here.
    for (;;) {
      try {
        return await this.#sync();
      } catch (error) {
        if (!isRetreat(stage) || this.#options.signal.aborted) throw error;
        say(`Other machines have yet to hear of the rollback: ${messageOf(error)}`);
        await pause(1000, this.#options.signal);
      }
    }
  }

  #hold(reasons: readonly string[], verdict: string | null): undefined {
    if (!this.#isHolding) this.#tell('hold', verdict, reasons);
    this.#isHolding = true;
  }

  #tell(event: 'hold' | 'complete', verdict: string | null, reasons: readonly string[]): void {
    const time = new Date().toISOString();
    this.#announce({ event, ...currentSplit(this.#options.config), time, actor: actor(), verdict, reasons });
  }

  #announce(event: RolloutEvent): void {
    this.#options.onEvent(event);
    try {
      queueEvent(this.#options.config, event);
    } catch (error) {
      // A rollback has yet to reach the store, and must not fail here.
      this.#options.say(`The webhook will not be told: ${messageOf(error)}`);
    }
  }

  #sync(): Promise<void> {
    return syncStages(this.#options.config, this.#options.store, syncDeadlineMs);
  }
}

/** A service manager restarts whatever exits, and that must not undo a rollback. */
function refuseAfterRetreat(stage: Stage | undefined): void {
  if (!stage || !isRetreat(stage)) return;
  throw new CheckError(
    `the rollout was ${stage.cause === 'abort' ? 'aborted' : 'rolled back'} by ${stage.actor} at ${stage.time}`,
    'Once the cause is dealt with, rollout auto --fresh begins a new attempt.',
  );
}

export async function runController(given: ControllerOptions): Promise<RolloutOutcome> {
  let lastSaid: string | undefined;
  const say = (message: string): void => void (message !== lastSaid && given.say((lastSaid = message)));
  const options = { ...given, say };
  const { config, env, store, fresh } = options;
  // Settings that would fail hours into the ramp fail now.
  const arm = movingArm(config, options.arm);
  webhookUrl(config, env);
  await syncStages(config, store).catch(() => {});
  percentsWith(config, arm, config.rollout.stages.at(-1)!.percent);
  if (!fresh) refuseAfterRetreat(decidedStage(config));
  let firstStage = currentSplit(config).stage;

  const leadership = await lead(config, store, options);
  if (!leadership) return { outcome: 'interrupted', reasons: [], ...currentSplit(config) };
  try {
    noteConfiguredStage(config);
    if (fresh) {
      await syncStages(config, store, syncDeadlineMs);
      const { percents } = currentSplit(config);
      firstStage = decideStage(config, { cause: 'set', percents, fresh, reasons: ['A new attempt begins.'] }).stage;
    }
    const ending = await new Controller(options, arm, leadership, firstStage).run();
    return { ...ending, ...currentSplit(config) };
  } finally {
    await leadership.resign();
  }
}
