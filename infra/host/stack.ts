// Runs a list of parts as one: their start, reloads and stop.
import { rmSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Config, loadConfig } from '../../model/config/index.ts';
import { CheckError, InputError, messageOf } from '../../model/errors.ts';
import type { RoleName, StackStatus } from '../../model/status.ts';
import { holdInReapers } from '../process/child.ts';
import { type Lock, tryLock } from '../process/lock.ts';
import { PartContexts } from './context.ts';
import { type ReloadOutcome, type ReloadRequest, serveReloads } from './control.ts';
import { gatherStatus } from './gather.ts';
import type { Part, PartContext, PreparedReload, Surroundings } from './part.ts';
import { PartRunner } from './runner.ts';
import { readStatus, serveStatus } from './status.ts';
import { whenAborted } from './until.ts';

export interface StackPlan {
  readonly roles: readonly RoleName[];
  /** The roles' parts. They start in this order and stop in the reverse, except for the edge and its helpers. */
  readonly parts: readonly Part[];
  /** Helpers that the edge sends requests to. Helpers start before the edge, and it serves even if they fail. */
  readonly upstreams: readonly Part[];
  /** Helpers that write what the edge reads. */
  readonly beforeEdge: readonly Part[];
  install(config: Config, role: RoleName): Promise<void>;
}

export interface StackOptions {
  /** Ends the start early. The caller still stops the stack. */
  readonly signal?: AbortSignal;
  /** A part other than the edge that fails to start is reported and tried again, and does not fail the start. */
  readonly outlastsFailures?: boolean;
  readonly release?: string;
  /** Handles a reload request from another release. Once it resolves, the caller calls `handOver`. */
  upgrade?(request: ReloadRequest): Promise<void>;
}

/** How long the edge waits for its helpers. It should learn the current split first, but not hang with the store. */
const helperWaitMs = 1500;

const isEdge = ({ part }: PartRunner): boolean => part.name === 'edge';

async function lockDataDir(config: Config): Promise<Lock> {
  const path = join(config.data_dir, 'up.lock');
  const running = await readStatus(config);
  // The children of an `up` that was killed hold the lock for the few seconds that they take to end.
  const lock = running ? undefined : await tryLock(path, 15_000);
  if (lock) return lock;
  throw new InputError(
    `the data folder ${config.data_dir} is in use by another firstflight${running ? ` (pid ${running.pid})` : ''}`,
    'Stop that one, or set another data_dir.',
  );
}

/**
 * Writes a .gitignore into the data folder, which has keys and addresses and often lies in a repository. A folder that
 * also holds the config is left alone.
 */
async function keepOutOfGit({ data_dir, file }: Config): Promise<void> {
  if (!relative(data_dir, file).startsWith('../')) return;
  // A file that is there stays as it is, and a full disk must not keep the edge from starting.
  await writeFile(join(data_dir, '.gitignore'), '*\n', { flag: 'wx' }).catch(() => {});
}

export class Stack {
  readonly #plan: StackPlan;
  readonly #options: StackOptions;
  readonly #contexts: PartContexts;
  readonly #runners: PartRunner[];
  readonly #stopping = new AbortController();
  readonly #whenStopping = whenAborted(this.#stopping.signal);
  readonly #isHelper = ({ part }: PartRunner): boolean =>
    this.#plan.upstreams.includes(part) || this.#plan.beforeEdge.includes(part);
  readonly #cleanUps: (() => void)[];
  #context: PartContext;
  #phase: StackStatus['phase'] = 'starting';
  #gathering: Promise<StackStatus> | undefined;
  /** The queue that runs the edge's start and each reload one at a time. */
  #changes: Promise<unknown> = Promise.resolve();
  #stopped: Promise<void> | undefined;

  /** Starts the parts. If that fails, nothing is left running. */
  static async start(config: Config, around: Surroundings, plan: StackPlan, options: StackOptions): Promise<Stack> {
    const stack = new Stack(config, around, plan, options, await lockDataDir(config));
    try {
      await keepOutOfGit(config);
      await Promise.race([stack.#start(), ...(options.signal ? [whenAborted(options.signal)] : [])]);
    } catch (error) {
      await stack.stop();
      throw error;
    }
    return stack;
  }

  private constructor(config: Config, around: Surroundings, plan: StackPlan, options: StackOptions, lock: Lock) {
    this.#plan = plan;
    this.#options = options;
    this.#cleanUps = [() => lock.release(), holdInReapers(lock.descriptor)];
    this.#contexts = new PartContexts(around, plan.roles);
    this.#context = this.#contexts.of(config);
    this.#runners = plan.parts.map((part) => new PartRunner(part, this.#context, (at) => this.#prepare(part, at)));
  }

  status(): Promise<StackStatus> {
    const own = { phase: this.#phase, release: this.#options.release ?? null };
    return (this.#gathering ??= gatherStatus(this.#context, this.#runners, own).finally(
      () => (this.#gathering = undefined),
    ));
  }

  /** Applies all of a config, or none of it. */
  reload(config: Config): Promise<void> {
    return this.#inTurn(() => this.#reload(config));
  }

  /**
   * Stops the edge first, while the dashboard can still show that. Each other part then flushes into those before it.
   */
  stop(): Promise<void> {
    return (this.#stopped ??= this.#stop(false));
  }

  /** Stops everything but the edge's Envoy, which the next `up` in this process takes over. */
  handOver(): Promise<void> {
    return (this.#stopped ??= this.#stop(true));
  }

  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const done = this.#changes.then(() => {
      if (this.#stopping.signal.aborted) throw new CheckError('firstflight is stopping');
      return change();
    });
    this.#changes = done.catch(() => {});
    return done;
  }

  async #prepare(part: Part, { config }: PartContext): Promise<void> {
    await Promise.race([this.#plan.install(config, part.role), this.#whenStopping]);
    this.#stopping.signal.throwIfAborted();
    const missing = this.#runners.find((runner) => runner.part.name === part.after && !runner.isStarted);
    if (missing) throw new CheckError(`it waits for the ${missing.part.name}`);
  }

  async #start(): Promise<void> {
    const { config, progress } = this.#context;
    const tryStart = (runner: PartRunner): Promise<void> =>
      runner.start().catch((error) => {
        if (!this.#options.outlastsFailures) throw error;
      });
    const edgeStarted = this.#inTurn(async () => {
      this.#cleanUps.push(await serveStatus(config.data_dir, () => this.status()));
      this.#cleanUps.push(await serveReloads(config.data_dir, (request) => this.#answer(request)));
      // The tools install side by side. Each role's parts wait for their own, and report what failed.
      for (const role of this.#plan.roles) this.#plan.install(config, role).catch(() => {});
      if (!this.#plan.roles.includes('edge')) return [];
      await Promise.race([this.#plan.install(config, 'edge'), this.#whenStopping]);
      const helpers = this.#runners.filter(this.#isHelper).map(tryStart);
      await Promise.race([Promise.all(helpers), sleep(helperWaitMs)]);
      for (const edge of this.#runners.filter(isEdge)) await edge.start();
      if (this.#plan.roles.length > 1) progress('The edge has started. Starting the rest');
      return helpers;
    });
    const helpers = await edgeStarted;
    for (const runner of this.#runners.filter((each) => !isEdge(each) && !this.#isHelper(each))) await tryStart(runner);
    await Promise.all(helpers);
    if (this.#phase === 'starting') this.#phase = 'running';
    await this.#gathering;
  }

  async #answer(request: ReloadRequest): Promise<ReloadOutcome> {
    const { upgrade, release } = this.#options;
    if (!upgrade || request.release === release) {
      await this.reload(loadConfig(request.configFile));
      return 'reloaded';
    }
    if (this.#phase === 'starting') throw new CheckError('firstflight is still starting', 'Upgrade once it has.');
    await this.#inTurn(() => upgrade(request));
    return 'upgrading';
  }

  /**
   * Moves every part to the new config. The edge changes last, so visitors never get a config that another part
   * refuses.
   */
  async #reload(config: Config): Promise<void> {
    const [before, next] = [this.#context, this.#contexts.of(config)];
    if (next.socketDir !== before.socketDir) throw new InputError('a change of data_dir needs a restart');
    const working = this.#runners.filter(({ isStarted }) => isStarted);
    const prepared: PreparedReload[] = [];
    const pointedAt = this.#runners.filter(({ part }) => this.#plan.upstreams.includes(part));
    const others = this.#runners.filter((runner) => !pointedAt.includes(runner));
    try {
      await this.#move(pointedAt, next);
      for (const { running } of others) {
        if (running?.prepareReload) prepared.push(await running.prepareReload(next));
      }
      await this.#move(others, next);
      for (const change of prepared.splice(0)) await change.apply();
      this.#context = next;
      next.progress(`Reloaded ${config.file}`);
    } catch (error) {
      for (const change of prepared) await change.discard();
      await this.#move(this.#runners, before).catch(() => {});
      // A move does not wait for a broken part, such as one that the new config has just broken.
      await Promise.allSettled(working.map((runner) => runner.start()));
      throw error;
    }
  }

  /**
   * Moves these parts to a config in parallel, since each may spend a while on a last round. Parts that others depend
   * on go first.
   */
  async #move(runners: readonly PartRunner[], context: PartContext): Promise<void> {
    const isAwaited = ({ part }: PartRunner): boolean => runners.some((other) => other.part.after === part.name);
    this.#contexts.renewDeadline();
    for (const group of [runners.filter(isAwaited), runners.filter((runner) => !isAwaited(runner))]) {
      const results = await Promise.allSettled(group.map((runner) => runner.moveTo(context)));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    }
  }

  async #stop(handOver: boolean): Promise<void> {
    this.#phase = 'stopping';
    this.#stopping.abort();
    await this.#changes;
    this.#contexts.renewDeadline();
    const reversed = this.#runners.toReversed();
    for (const runner of [...reversed.filter(isEdge), ...reversed.filter((each) => !isEdge(each))]) {
      const running = await runner.release();
      const report = (error: unknown): void =>
        this.#context.progress(`${runner.part.name} did not stop cleanly: ${messageOf(error)}`);
      if (!handOver) await running?.finish?.().catch(report);
      await (handOver && running?.handOver ? running.handOver() : running?.stop())?.catch(report);
    }
    if (!handOver) rmSync(this.#context.socketDir, { recursive: true, force: true });
    for (const cleanUp of this.#cleanUps.reverse()) cleanUp();
  }
}
