// Runs the Envoy of firstflight's own edge. It serves on if `up` dies, and the next `up` takes it over as a reload does.
import { readdirSync, rmSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { makePrivateDir } from '../../../infra/files.ts';
import type { PartContext } from '../../../infra/host/part.ts';
import { repeat, type Repeating } from '../../../infra/host/repeat.ts';
import { Backoff } from '../../../infra/host/supervisor.ts';
import { until } from '../../../infra/host/until.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import { CheckError } from '../../../model/errors.ts';
import type { ProcessStatus } from '../../../model/status.ts';
import { envoyArguments } from '../../config/bootstrap.ts';
import type { EdgeReport } from '../certificates.ts';
import { removeUnused, saveAttachment } from '../folder.ts';
import type { Runtime } from '../runtime.ts';
import { Admin } from './admin.ts';
import { TlsContexts } from './contexts.ts';
import { EdgeHealth, type HealthKey } from './health.ts';
import { launchEnvoy, trimLog } from './launch.ts';
import { configFileIn, type OwnPlan, writeOwnConfig } from './plan.ts';
import { isAlive, type OwnProcess, HotRestart } from './hot-restart.ts';
import { eraseRandomKeys, TicketKeys } from './tickets.ts';

/** `prefix` is a command, such as taskset, to put in front of Envoy's. */
export interface Launching {
  readonly prefix?: readonly string[];
}

interface Running {
  readonly plan: OwnPlan;
  readonly tickets: TicketKeys;
  readonly health: EdgeHealth;
  envoy: OwnProcess & { readonly startedAt: Date; ended(): string | undefined };
  restarts: number;
}

async function drain(admin: Admin, timeoutMs: number): Promise<void> {
  // The first makes responses end their connection; the second stops accepting.
  await admin.call('POST', '/healthcheck/fail');
  await admin.call('POST', '/drain_listeners');
  const underWay =
    '^http\\.(visitor|probe)\\.downstream_rq_active$|^listener\\.(public|probe_.+)\\.downstream_pre_cx_active$';
  // Idle connections are not waited for: Envoy closes one only after its next response.
  let quietRounds = 0;
  const isQuiet = async (): Promise<boolean> => {
    quietRounds = (await admin.sum(underWay)) === 0 ? quietRounds + 1 : 0;
    return quietRounds >= 3;
  };
  await until(isQuiet, { withinMs: timeoutMs, everyMs: 50 });
}

export class OwnEnvoy {
  readonly admin: Admin;
  readonly #launching: Launching;
  readonly #hotRestart: HotRestart;
  readonly #logFile: string;
  #context: PartContext;
  #running: Running | undefined;
  #tasks: Record<string, Repeating> = {};

  constructor(context: PartContext, launching: Launching = {}) {
    this.#context = context;
    this.#launching = launching;
    this.#hotRestart = new HotRestart(context.socketDir);
    this.#logFile = join(context.layout.logs, 'edge.log');
    this.admin = new Admin(join(context.socketDir, 'edge.sock'));
  }

  /** Whether an Envoy of this data folder accepts connections, whichever `up` started it. */
  get isServing(): boolean {
    return this.#hotRestart.serving() !== undefined;
  }

  requireHotRestart(): void {
    this.#hotRestart.requirePossible();
  }

  status(): ProcessStatus | undefined {
    if (!this.#running) return undefined;
    const { envoy, restarts } = this.#running;
    const state = isAlive(envoy)
      ? ({ state: 'running', pid: envoy.pid, started_at: envoy.startedAt.toISOString() } as const)
      : ({ state: 'restarting', pid: null, started_at: null } as const);
    return { name: 'edge', ...state, restarts, log: this.#logFile };
  }

  /**
   * Starts the plan's Envoy, which replaces the one that serves, if any. If this fails, the old one goes on serving.
   */
  async run(plan: OwnPlan, runtime: Runtime): Promise<void> {
    await this.release();
    const { context, model } = plan;
    const attachment = writeOwnConfig(model, context.config.file);
    saveAttachment(model.dir, attachment);
    const tickets = new TicketKeys(context);
    const contexts = new TlsContexts(this.admin, model, tickets);
    contexts.writeKeys();
    // Envoy starts even if the stage cannot be read or the records' folder cannot be made: visitors come first.
    await runtime.sync().catch(() => {});
    await mkdir(model.records, { recursive: true, mode: 0o700 }).catch(() => {});
    const health = new EdgeHealth(this.admin, model);
    const running = (this.#running = { plan, tickets, health, envoy: await this.#launch(plan), restarts: 0 });
    this.#context = context;
    removeUnused(model.dir, [attachment]);
    // A data folder of format 20 has a folder for each config.
    for (const name of readdirSync(model.dir).filter((one) => /^(generation-|checked-)/.test(one))) {
      rmSync(join(model.dir, name), { recursive: true, force: true });
    }
    const updateContexts = (): Promise<void> => contexts.update(running.envoy.pid, runtime.certificates.bundles());
    // A failure here is reported by the repeating task below.
    await updateContexts().catch(() => {});
    const backoff = new Backoff();
    this.#tasks = {
      'restart Envoy': repeat(100, (stopping) => this.#restartIfEnded(running, backoff, stopping)),
      'update its TLS contexts': repeat(250, updateContexts),
      'end its earlier Envoys': repeat(1000, () => this.#hotRestart.endIdle(context.config.edge.idle_timeout)),
      'read its counters': repeat(5000, async () => {
        const { upstream_failing, descriptors } = (await health.report(running.envoy.pid)).details;
        runtime.vitals = { upstream_failing, descriptors };
      }),
      'trim its log': repeat(5000, () => trimLog(this.#logFile)),
    };
  }

  async #launch({ context, model }: OwnPlan): Promise<Running['envoy']> {
    const { toolbox, socketDir, isService } = context;
    makePrivateDir(socketDir);
    const binary = await toolbox.ensure(envoy);
    const args = [
      '--config-path',
      configFileIn(model.dir),
      ...(await this.#hotRestart.next()),
      ...envoyArguments(model),
    ];
    // Only the new Envoy may answer here.
    rmSync(model.adminSocket, { force: true });
    const startedAt = new Date();
    const { ended } = await launchEnvoy({
      command: [...(this.#launching.prefix ?? []), binary, ...args],
      env: toolbox.env,
      logFile: this.#logFile,
      outlivesUs: isService === true,
      ready: async () => (await this.admin.sum('^listener_manager\\.workers_started$')) === 1,
    });
    const started = this.#hotRestart.processes().at(-1);
    if (!started) throw new CheckError('edge did not start: it ended at once', `Its log is ${this.#logFile}`);
    this.#hotRestart.retireAllBut(started);
    return { ...started, startedAt, ended };
  }

  async #restartIfEnded(running: Running, backoff: Backoff, stopping: AbortSignal): Promise<void> {
    const how = running.envoy.ended();
    if (how === undefined) return;
    const waitMs = backoff.next();
    this.#context.progress(`edge ${how}; restarting it in ${waitMs / 1000} s (see ${this.#logFile})`);
    await sleep(waitMs, undefined, { signal: stopping });
    running.restarts++;
    running.envoy = await this.#launch(running.plan);
    this.#context.progress('edge is running again');
  }

  async report(): Promise<
    (EdgeReport<HealthKey | 'ticket_keys' | 'retired_pids'> & { problems: string[] }) | undefined
  > {
    if (!this.#running) return undefined;
    const { plan, tickets, health, envoy } = this.#running;
    const { details, summary, warnings, problems } = await health.report(envoy.pid);
    const retired = this.#hotRestart.retiredPids;
    const failures = Object.entries(this.#tasks).flatMap(([what, task]) =>
      task.failure() ? [`The edge cannot ${what}: ${task.failure()}`] : [],
    );
    const lacks = Object.entries(plan.lacks).filter(([name]) => name !== 'tickets');
    return {
      details: { ...details, ticket_keys: tickets.source, retired_pids: retired },
      summary: [
        ...summary,
        ...(retired.length > 0 ? [`earlier Envoys finish their connections (pid ${retired.join(', ')})`] : []),
      ],
      warnings: [...warnings, ...tickets.warnings(), ...failures],
      problems: [...problems, ...lacks.map(([name, reason]) => `The edge serves without ${name}: ${reason}`)],
    };
  }

  /** Ends the supervision, and leaves Envoy serving. */
  async release(): Promise<void> {
    await Promise.all(Object.values(this.#tasks).map((task) => task.stop()));
    [this.#tasks, this.#running] = [{}, undefined];
  }

  /** Fails the health check, and goes on serving for `edge.drain_notice`, so that a balancer can stop sending. */
  async giveNotice(): Promise<void> {
    // An Envoy that does not answer has nothing to drain.
    await this.admin.call('POST', '/healthcheck/fail').then(
      () => sleep(this.#context.config.edge.drain_notice),
      () => {},
    );
  }

  /** Lets requests finish, ends every Envoy, and erases the private keys and ticket keys. */
  async stop(): Promise<void> {
    await this.release();
    const { config, layout } = this.#context;
    const { drain_timeout } = config.edge;
    await Promise.all([drain(this.admin, drain_timeout).catch(() => {}), this.#hotRestart.drain(drain_timeout)]);
    await this.#hotRestart.endAll();
    for (const name of ['certificates', 'sds']) rmSync(join(layout.edge, name), { recursive: true, force: true });
    eraseRandomKeys(this.#context);
  }
}
