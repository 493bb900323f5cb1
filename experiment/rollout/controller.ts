// `rollout auto`. It keeps no state of its own: the stages say where it is, so a restart is a resumption.
import type { Config } from '../../model/config/index.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { describePercents, percentIn, samePercents, type Split, type Stage } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import { passingHoldMs } from './hold.ts';
import { lead, type Leadership, type LeadershipOptions, pause } from './leadership.ts';
import { obstacleToControl } from './obstacle.ts';
import { certificateObjections } from './raise/certificates.ts';
import { checkRaise, describeForced, type Raise, RaiseRefusedError } from './raise/check.ts';
import { computeVerdict } from '../verdict/compute.ts';
import { nextStepSentence } from '../verdict/words.ts';
import { currentSplit, decidedStage, forcedIds } from '../stages/split-file.ts';
import {
  allControl,
  decideStage,
  type StageDecision,
  history,
  isCertificateId,
  isRetreat,
  movingArm,
  noteConfiguredStage,
  percentsWith,
} from '../stages/stages.ts';
import { syncStages } from '../stages/sync.ts';
import { deliverEvents, eventNow, eventOf, queueEvent, type RolloutEvent, webhookUrl } from './webhook.ts';

/** The part of a verdict that the controller acts on. */
export interface Guidance extends Pick<Verdict, 'decision' | 'reasons'> {
  readonly rollout: Pick<Verdict['rollout'], 'move' | 'grounds' | 'state' | 'summary' | 'next' | 'percents'>;
  readonly pace: Pick<Verdict['pace'], 'next_percent' | 'reasons'>;
}

export interface ControllerOptions extends LeadershipOptions {
  readonly config: Config;
  readonly env: Environment;
  readonly store: Store;
  readonly arm?: string | undefined;
  /** Begins a new attempt, which sets the connections so far aside. */
  readonly fresh?: boolean | undefined;
  /** Overrides the check before each raise. Harm still rolls back. */
  readonly force?: boolean | undefined;
  /** Stands in for the verdict on `arm`. */
  readonly guidance?: (arm: string) => Promise<Guidance>;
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

/** How long a verdict may take. After that the controller holds and says so, so that a store that hangs is noticed. */
const verdictDeadlineMs = 300_000;

function verdictOn(arm: string, { config, store, signal }: ControllerOptions): Promise<Guidance> {
  const bounded = AbortSignal.any([signal, AbortSignal.timeout(verdictDeadlineMs)]);
  return computeVerdict(store, config, { arm, signal: bounded });
}

/** The refusal to go on after a rollback, an abort or `set 0`. A service manager's restart must not undo those. */
class WithdrawnError extends CheckError {
  constructor(how: string) {
    super(how, 'Once the cause is dealt with, rollout auto --fresh begins a new attempt.');
  }
}

interface Start {
  readonly arm: string;
  readonly firstStage: number;
  readonly force: Raise['force'];
  /** The check before a raise has been passed once already. */
  readonly hasChecked: boolean;
}

class Controller {
  readonly #options: ControllerOptions;
  readonly #arm: string;
  readonly #leadership: Leadership;
  readonly #firstStage: number;
  readonly #force: Raise['force'];
  #isHolding = false;
  /** Since when every move has been a pause or a hold. */
  #heldSinceMs: number | undefined;
  #hasChecked: boolean;

  constructor(options: ControllerOptions, leadership: Leadership, { arm, firstStage, force, hasChecked }: Start) {
    this.#options = options;
    this.#arm = arm;
    this.#leadership = leadership;
    this.#firstStage = firstStage;
    this.#force = force;
    this.#hasChecked = hasChecked;
  }

  async run(): Promise<Ending> {
    const { config, env, signal, say } = this.#options;
    while (!signal.aborted) {
      const ending = await this.#round().catch(async (error: unknown) => {
        if (error instanceof WithdrawnError) throw error;
        // A refusal stops the controller, unless its cause is a rollback that the guard has made since the verdict.
        if (error instanceof RaiseRefusedError && !this.#overruled()) {
          this.#announce(eventNow(config, 'hold', null, ['The controller has stopped.', ...error.reasons]));
          await deliverEvents(config, env).catch(() => {});
          throw error;
        }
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
    const { config, store, say } = this.#options;
    await this.#sync();
    const overruled = this.#overruled();
    if (overruled) return overruled;

    const basis = decidedStage(config) ?? history(config).at(-1)!;
    const split = currentSplit(config);
    const guidance = await (this.#options.guidance?.(this.#arm) ?? verdictOn(this.#arm, this.#options));
    const nowMs = performance.now();
    const { decision: verdict, reasons, rollout, pace } = guidance;
    const { move } = rollout;
    const isHeld = move === 'pause' || move === 'hold';
    this.#heldSinceMs = isHeld ? (this.#heldSinceMs ?? nowMs) : undefined;
    // What would stop the next raise is said at the start, and not after hours of waiting for it.
    const isWaiting = (move === 'wait' || isHeld) && hasStagesLeft(config, this.#arm);
    const isChecked = move === 'advance' || (isWaiting && !this.#hasChecked);
    const raise = { arm: this.#arm, verdict: guidance, force: this.#force };
    const forced = isChecked ? await checkRaise(this.#options, raise) : [];
    this.#hasChecked ||= isChecked;
    if (move === 'hold' || nowMs - (this.#heldSinceMs ?? nowMs) >= passingHoldMs)
      return this.#hold(pace.reasons, verdict);

    switch (move) {
      case 'pause':
      case 'wait':
        this.#isHolding = false;
        return void say(`At ${describePercents(split.percents)}. ${pace.reasons.slice(0, 2).join(' ')}`);
      case 'complete': {
        // The verdict took time, in which the guard or a person may have gone back.
        await this.#sync();
        if (currentSplit(config).stage !== split.stage) return this.#overruled();
        const ending = [...(rollout.state === 'unguarded' ? [rollout.summary] : []), nextStepSentence(rollout.next)];
        this.#announce(eventNow(config, 'complete', verdict, ending));
        return { outcome: 'complete', reasons: ending };
      }
      case 'withdrawn':
        await this.#sync();
        if (currentSplit(config).stage !== split.stage) return this.#overruled();
        throw new WithdrawnError(rollout.summary.replace(/\.$/, ''));
      case 'rollback': {
        // The guard may have been quicker. Otherwise, going back is safe whoever holds the lease.
        await this.#sync().catch(() => {});
        if (this.#overruled()) return this.#overruled();
        const obstacle = await obstacleToControl(store, config.experiment.name);
        if (obstacle) return this.#hold([`It is not rolled back, since ${obstacle}`, ...reasons], verdict);
        await this.#commit({ cause: 'rollback', percents: allControl(config), verdict, reasons });
        return { outcome: 'rolled_back', reasons };
      }
      case 'advance': {
        // An edge may withhold an arm, or still run on another config.
        const served = guidance.rollout.percents ?? {};
        if (!samePercents(served, split.percents)) {
          return this.#hold(
            [`The edges report ${describePercents(served)}, which is not the split in force.`],
            verdict,
          );
        }
        const rival = await this.#leadership.confirm();
        if (rival) return void say(`Standing by: the controller ${rival.actor} has taken over the lease.`);
        // The verdict took time, in which a person may have moved the split.
        await this.#sync();
        if (currentSplit(config).stage !== split.stage) return this.#overruled();
        this.#isHolding = false;
        const percents = percentsWith(config, this.#arm, pace.next_percent!);
        const why = verdict === 'advance' && percentIn(split.percents, this.#arm) > 0 ? reasons : [rollout.grounds!];
        await this.#commit({
          cause: 'advance',
          percents,
          verdict,
          reasons: [...forced.map(describeForced), ...why],
          forced: forced.map(({ id }) => id),
          basis,
        });
        return undefined;
      }
    }
  }

  /** The run's ending, if a person or the guard has taken the arm back to 0. */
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
        say(`The store has yet to hear of the rollback: ${messageOf(error)}`);
        await pause(1000, this.#options.signal);
      }
    }
  }

  #hold(reasons: readonly string[], verdict: string | null): undefined {
    if (!this.#isHolding) this.#announce(eventNow(this.#options.config, 'hold', verdict, reasons));
    this.#isHolding = true;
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

function hasStagesLeft(config: Config, arm: string): boolean {
  return percentIn(currentSplit(config).percents, arm) < config.rollout.stages.at(-1)!.percent;
}

/** Throws if the stage is an abort or a rollback. It needs neither the store nor the lease. */
function refuseAfterRetreat(stage: Stage | undefined): void {
  if (!stage || !isRetreat(stage)) return;
  const how = stage.cause === 'abort' ? 'aborted' : 'rolled back';
  throw new WithdrawnError(`the rollout was ${how} by ${stage.actor} at ${stage.time}`);
}

export async function runController(given: ControllerOptions): Promise<RolloutOutcome> {
  let lastSaid: string | undefined;
  const say = (message: string): void => void (message !== lastSaid && given.say((lastSaid = message)));
  const options = { ...given, say };
  const { config, env, store, fresh } = options;
  const startMs = Date.now();
  // Settings that would fail hours into the ramp fail now.
  const arm = movingArm(config, options.arm);
  webhookUrl(config, env);
  await syncStages(config, store).catch(() => {});
  percentsWith(config, arm, config.rollout.stages.at(-1)!.percent);
  if (!fresh) refuseAfterRetreat(decidedStage(config));
  let firstStage = currentSplit(config).stage;
  // `--force` is about the certificates that are there now, and not about one that arrives hours later.
  const known = (await certificateObjections(options, arm)).map(({ id }) => id);
  const force: Raise['force'] = ({ id }) => options.force === true && (!isCertificateId(id) || known.includes(id));
  const hasClients = percentIn(currentSplit(config).percents, arm) > 0;
  // An arm that the edges withhold yields no evidence until a stage lets them serve it.
  const isWithheld = hasClients && known.some((id) => !forcedIds(config).includes(id));
  // While the arm has visitors, the first verdict comes before the check, since it may call for a rollback.
  const hasChecked = isWithheld || (hasStagesLeft(config, arm) && (Boolean(fresh) || !hasClients));
  const forced = hasChecked ? await checkRaise(options, { arm, fresh, force }) : [];

  const leadership = await lead(config, store, options);
  if (!leadership) return { outcome: 'interrupted', reasons: [], ...currentSplit(config) };
  try {
    noteConfiguredStage(config);
    if (fresh || isWithheld) {
      await syncStages(config, store, syncDeadlineMs);
      // Waiting for the lease takes time, and only what was decided before it is set aside.
      const decided = decidedStage(config);
      if (decided && decided.stage !== firstStage && Date.parse(decided.time) >= startMs) refuseAfterRetreat(decided);
      const { percents } = currentSplit(config);
      const waived = isWithheld ? forced : [];
      const reasons = [...(fresh ? ['A new attempt begins.'] : []), ...waived.map(describeForced)];
      const decision = { cause: 'set', percents, fresh, reasons, forced: waived.map(({ id }) => id) } as const;
      firstStage = decideStage(config, decision).stage;
    }
    const ending = await new Controller(options, leadership, { arm, firstStage, force, hasChecked }).run();
    return { ...ending, ...currentSplit(config) };
  } finally {
    await leadership.resign();
  }
}
