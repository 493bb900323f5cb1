// The edge as a part of `up`: the runtime, and for firstflight's own edge also a supervisor for Envoy.
import { existsSync } from 'node:fs';
import { isFatal } from '../../certs/problem.ts';
import { recordedEndpoints } from '../../infra/host/endpoints.ts';
import { appendEvent } from '../../infra/host/events.ts';
import type { Part, PartContext, PartReport, PreparedReload, RunningPart } from '../../infra/host/part.ts';
import { repeat, type Repeating } from '../../infra/host/repeat.ts';
import { type Lock, tryLock } from '../../infra/process/lock.ts';
import type { Address } from '../../model/address.ts';
import { InputError } from '../../model/errors.ts';
import { runsOwnEnvoy, sharedDirOf } from '../../model/layout.ts';
import type { EdgeStatus, ProcessStatus } from '../../model/status.ts';
import { TeamConfig } from './attached/input.ts';
import { attachedPathsOf } from './attached/paths.ts';
import { type EdgeCertificates, startCertificates } from './certificates.ts';
import { reportOn } from './findings.ts';
import { type Attachment, readAttachment, upLockOf } from './folder.ts';
import { isEdgeEndpoint, type OwnPlan, planOwnEdge, recordedListeners } from './own/plan.ts';
import { type Launching, OwnEnvoy } from './own/supervisor.ts';
import { Runtime } from './runtime.ts';
import { newBlockingFaults } from './withhold.ts';

const repairEveryMs = 3000;

/** A config that has been checked, and has changed nothing yet. Only our own edge has a plan. */
interface Candidate {
  readonly context: PartContext;
  readonly certificates: EdgeCertificates;
  readonly plan: OwnPlan | undefined;
}

/** Checks a config, and throws if it cannot serve at all. `held` are the listeners of the Envoy that runs now. */
async function candidateOf(
  context: PartContext,
  held: Record<string, Address>,
  from?: EdgeCertificates,
): Promise<Candidate> {
  const certificates = startCertificates(context, from);
  try {
    const isOwn = runsOwnEnvoy(context.config);
    return { context, certificates, plan: isOwn ? await planOwnEdge(context, certificates, held) : undefined };
  } catch (error) {
    await certificates.stop();
    throw error;
  }
}

function requireTeamConfig({ config }: PartContext): void {
  const paths = attachedPathsOf(config);
  if (paths) new TeamConfig(paths.file, paths.workdir);
}

/**
 * Checks the edge's config, and changes nothing. Throws if the edge could not start, or if the `running` edge would
 * lose an arm. Returns the reasons for anything that the edge would have to serve without.
 */
export async function checkEdge(context: PartContext, running: EdgeStatus | undefined): Promise<string[]> {
  requireTeamConfig(context);
  const held = running || new OwnEnvoy(context).isServing ? recordedListeners(context) : {};
  const { certificates, plan } = await candidateOf(context, held);
  await certificates.stop();
  const fatal = certificates.faults().filter(({ problem }) => isFatal(problem));
  const lost = fatal.filter(({ arm }) => running && !Object.hasOwn(running.withheld ?? {}, arm));
  if (lost.length > 0) throw new InputError([...new Set(lost.map(({ reason }) => reason))].join('\n'));
  return [...new Set([...Object.values(certificates.withheld()), ...Object.values(plan?.lacks ?? {})])];
}

function listenersIn({ listeners, model }: Attachment): Record<string, Address> {
  return Object.fromEntries([
    ...listeners.map((address, index) => [index === 0 ? 'edge' : `edge.${index + 1}`, address]),
    ...Object.entries(model.probes).map(([arm, address]) => [`probe.${arm}`, address]),
  ]) as Record<string, Address>;
}

export class Edge implements RunningPart {
  readonly own: OwnEnvoy | undefined;
  readonly #dir: string;
  #context: PartContext;
  #present: (Candidate & { readonly runtime: Runtime }) | undefined;
  #lock: Lock | undefined;
  #announced = '';
  /** A reload has been prepared, and neither applied nor discarded yet. */
  #isReloading = false;
  #changes: Promise<unknown> = Promise.resolve();
  #tasks: Record<string, Repeating> = {};

  constructor(context: PartContext, launching?: Launching) {
    this.#context = context;
    this.#dir = sharedDirOf(context.config);
    this.own = runsOwnEnvoy(context.config) ? new OwnEnvoy(context, launching) : undefined;
  }

  async start(): Promise<this> {
    try {
      await this.#lockFolder(2000);
      await this.#renew();
    } catch (error) {
      // If an Envoy from an earlier `up` is still serving, stay up and keep retrying. Otherwise the start fails.
      if (!this.own?.isServing)
        return this.#stopRuntime()
          .finally(() => this.#lock?.release())
          .then(() => Promise.reject(error));
    }
    this.#tasks = {
      'repair itself': repeat(repairEveryMs, () => this.#inTurn(() => this.#repair())),
      'name its ports': repeat(500, () => this.#announce()),
    };
    return this;
  }

  process(): ProcessStatus | undefined {
    return this.own?.status();
  }

  async report(): Promise<PartReport> {
    // Wait for pending changes, since neither Envoy has an admin interface during a hot restart.
    await this.#changes;
    const failures = Object.entries(this.#tasks).flatMap(([what, task]) =>
      task.failure() ? [`The edge cannot ${what}: ${task.failure()}`] : [],
    );
    if (!this.#present) {
      const meanwhile = this.own?.isServing ? 'The last one serves, and follows only an abort' : 'Nothing is served';
      return { warnings: failures, problems: [`No new Envoy has started, which is tried again. ${meanwhile}.`] };
    }
    const { runtime } = this.#present;
    // The runtime's own loop reports any failure of this.
    await runtime.sync().catch(() => {});
    const common = reportOn(this.#context, runtime);
    const own = await this.own?.report();
    const { edge } = common.details;
    return {
      details: { ...common.details, ...(edge && own && { edge: { ...edge, ...own.details } }) },
      summary: [...common.summary, ...(own?.summary ?? [])],
      warnings: [...common.warnings, ...(own?.warnings ?? [])],
      problems: [...common.problems, ...(own?.problems ?? []), ...failures],
    };
  }

  prepareReload(context: PartContext): Promise<PreparedReload> {
    return this.#inTurn(async () => {
      if (sharedDirOf(context.config) !== this.#dir) {
        throw new InputError(
          'a change between edge.listen and edge.envoy_config, or of edge.shared_dir, needs a restart',
        );
      }
      requireTeamConfig(context);
      this.own?.requireHotRestart();
      const next = await this.#candidateOf(context);
      // A start can leave out what does not work. A reload is refused instead, unless the running edge lacks it too.
      const known = this.#present?.plan?.lacks ?? {};
      const reasons = [
        ...Object.entries(next.plan?.lacks ?? {}).flatMap(([what, why]) => (Object.hasOwn(known, what) ? [] : why)),
        ...newBlockingFaults(next.certificates.faults(), this.#present?.certificates.faults() ?? []),
      ];
      if (reasons.length > 0) {
        await next.certificates.stop();
        throw new InputError([...new Set(reasons)].join('\n'));
      }
      this.#isReloading = true;
      const settle = (how: () => Promise<void>) => () => this.#inTurn(how).finally(() => (this.#isReloading = false));
      return { apply: settle(() => this.#reloadTo(next)), discard: settle(() => next.certificates.stop()) };
    });
  }

  /** Leaves Envoy serving, for the next `up` to take over. */
  async handOver(): Promise<void> {
    await Promise.all(Object.values(this.#tasks).map((task) => task.stop()));
    await this.own?.release();
    await this.#stopRuntime();
    this.#lock?.release();
  }

  /** A team's Envoy goes on with the state that it has, and its later records wait in the shared folder. */
  async stop(): Promise<void> {
    await Promise.all(Object.values(this.#tasks).map((task) => task.stop()));
    const { config, layout, edgeName } = this.#context;
    const wasAttached = this.#present?.runtime.attachment !== undefined;
    await this.own?.giveNotice();
    await this.#stopRuntime();
    await this.own?.stop();
    this.#lock?.release();
    if (wasAttached) appendEvent(layout, edgeName, 'edge_stopped', { experiment: config.experiment.name });
  }

  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const done = this.#changes.then(change);
    this.#changes = done.catch(() => {});
    return done;
  }

  /**
   * Locks the shared folder, or two `up`s with different data folders would overwrite each other's stages. For our own
   * edge, the data folder's lock does this.
   */
  async #lockFolder(waitMs: number): Promise<void> {
    if (this.own || !existsSync(this.#dir) || (this.#lock && existsSync(upLockOf(this.#dir)))) return;
    this.#lock?.release();
    this.#lock = await tryLock(upLockOf(this.#dir), waitMs);
    if (!this.#lock)
      throw new InputError(
        `another firstflight works in ${this.#dir}`,
        'Stop that one, or set another edge.shared_dir.',
      );
  }

  #candidateOf(context: PartContext, from = this.#present?.certificates): Promise<Candidate> {
    const held = this.#present?.plan?.endpoints ?? (this.own?.isServing ? recordedListeners(context) : {});
    return candidateOf(context, held, from);
  }

  async #repair(): Promise<void> {
    await this.#lockFolder(0).catch((error: unknown) => this.#stopRuntime().then(() => Promise.reject(error)));
    if (this.#isReloading) return;
    const present = this.#present;
    if (present && !(await present.plan?.couldImprove())) return;
    if (present) this.own?.requireHotRestart();
    await this.#renew();
  }

  /** Starts over with the present config. */
  async #renew(from?: EdgeCertificates): Promise<void> {
    await this.#replaceBy(await this.#candidateOf(this.#context, from));
  }

  async #reloadTo(next: Candidate): Promise<void> {
    const before = this.#present?.certificates;
    try {
      await this.#replaceBy(next);
    } catch (error) {
      // The old Envoy still serves, but has closed its admin interface. A hot restart with its config restores that.
      await this.#renew(before).catch(() => {});
      throw error;
    }
  }

  async #stopRuntime(): Promise<void> {
    const present = this.#present;
    this.#present = undefined;
    await Promise.all([present?.runtime.stop(), present?.certificates.stop()]);
  }

  async #replaceBy(next: Candidate): Promise<void> {
    await this.#stopRuntime();
    const runtime = new Runtime(next.context, next.certificates);
    try {
      if (next.plan) await this.own!.run(next.plan, runtime);
    } catch (error) {
      await next.certificates.stop();
      throw error;
    }
    await runtime.sync().catch(() => {});
    runtime.start();
    this.#present = { ...next, runtime };
    this.#context = next.context;
    this.#announce();
  }

  #announce(): void {
    const attachment = this.#present?.runtime.attachment ?? (this.own ? undefined : readAttachment(this.#dir));
    const endpoints = this.#present?.plan?.endpoints ?? (attachment && listenersIn(attachment));
    if (!endpoints || JSON.stringify(endpoints) === this.#announced) return;
    const context = this.#context;
    const names = Object.keys({ ...recordedEndpoints(context.layout.root), ...context.endpoints, ...endpoints });
    for (const name of names.filter(isEdgeEndpoint)) context.announce(name, endpoints[name]);
    this.#announced = JSON.stringify(endpoints);
  }
}

export const edgePart: Part = {
  name: 'edge',
  role: 'edge',
  start: (context) => new Edge(context).start(),
};
