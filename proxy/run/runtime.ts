// What `up` does for any Envoy, whoever started it: it keeps the shared folder's state and certificates up to date, and
// sends heartbeats for what Envoy says that it serves.
import { existsSync } from 'node:fs';
import type { Bundle } from '../../certs/read.ts';
import type { ServedSplit } from '../../experiment/stages/served.ts';
import { type SplitDecision, decisionFollower } from '../../experiment/stages/split-file.ts';
import { appendEvent } from '../../infra/host/events.ts';
import type { PartContext } from '../../infra/host/part.ts';
import { repeat, type Repeating } from '../../infra/host/repeat.ts';
import { recordsDirOf, sharedDirOf } from '../../model/layout.ts';
import { controlArm } from '../../model/record.ts';
import type { EdgeVitals } from '../../model/vitals.ts';
import { certificatePaths } from '../config/tls.ts';
import { openToEnvoy } from './access.ts';
import { AddressWatch } from './addresses.ts';
import type { EdgeCertificates } from './certificates.ts';
import { keyAccessOf, shareCertificate } from './copies.ts';
import { askEnvoys, type EnvoyAnswer, type Envoys } from './envoys.ts';
import { type Attachment, readAttachment, removeState, saveState } from './folder.ts';
import { checkPatch, wrongAlgorithm } from './gateway/check.ts';
import { ListenerFile } from './listeners.ts';
import { carryOut, inventoryOf, restingDecision } from './state.ts';
import type { FileAccess } from './swap.ts';
import { besideOwnControl, type Withheld } from './withhold.ts';

const heartbeatEveryMs = 5000;
/** While nothing changes, the Envoys are asked and the copies are checked this often. */
const checkEveryMs = 1000;

export class Runtime {
  readonly dir: string;
  readonly certificates: EdgeCertificates;
  readonly listeners = new ListenerFile();
  readonly addresses: AddressWatch;
  /** Sent with the heartbeat, so that the web app's /metrics has them for edges on other machines. */
  vitals: EdgeVitals = {};
  attachment: Attachment | undefined;
  /** The rollout's decision, before any arm is withheld. */
  decision: SplitDecision | undefined;
  /** The split that the state file was last given. */
  split: ServedSplit | undefined;
  withheld: Withheld = {};
  envoys: Envoys = { answers: [], silent: 0 };
  readonly #context: PartContext;
  readonly #decide: () => SplitDecision;
  /** The certificates as the folder has them. */
  readonly #shared = new Map<string, { bundle: Bundle; access: FileAccess | undefined }>();
  #tasks: Record<string, Repeating> = {};
  #rounds: Promise<unknown> = Promise.resolve();
  #checkedAt = -Infinity;
  #beat: { stage: number; at: number } | undefined;

  constructor(context: PartContext, certificates: EdgeCertificates) {
    this.#context = context;
    this.certificates = certificates;
    this.dir = sharedDirOf(context.config);
    this.#decide = decisionFollower(context.config);
    this.addresses = new AddressWatch(recordsDirOf(context.config));
  }

  start(): void {
    // Envoy serves a new chain at once. Until its stage begins, what it does to clients is put down to the old one.
    this.certificates.onRenewal(() => void this.sync().catch(() => {}));
    this.#tasks = {
      'follow the rollout': repeat(250, () => this.#inTurn(performance.now() - this.#checkedAt >= checkEveryMs)),
      'follow the listeners': repeat(500, () => this.listeners.follow(this.attachment, this.certificates.bundles())),
      'sample its records': repeat(1000, () => this.addresses.sample()),
      ...(this.#context.config.edge.gateway && { 'check the patch': repeat(2000, () => checkPatch(this.#context)) }),
    };
  }

  /** Stops following the rollout. Envoy goes on with the state that it has. */
  async stop(): Promise<void> {
    this.certificates.onRenewal(undefined);
    await Promise.all(Object.values(this.#tasks).map((task) => task.stop()));
    await this.#rounds;
  }

  failures(): string[] {
    return Object.entries(this.#tasks).flatMap(([what, task]) =>
      task.failure() ? [`The edge cannot ${what}: ${task.failure()}`] : [],
    );
  }

  /** Brings the folder up to date now, and asks the Envoys. */
  sync(): Promise<void> {
    return this.#inTurn(true);
  }

  /** The Envoys that serve the state. After an abort on a full disk the state is older, and they serve the abort. */
  get following(): EnvoyAnswer[] {
    return this.envoys.answers.filter(({ stage, problem }) => problem === null && stage === this.split?.stage);
  }

  #inTurn(isThorough: boolean): Promise<void> {
    const done = this.#rounds.then(() => this.#round(isThorough));
    this.#rounds = done.catch(() => {});
    return done;
  }

  /** One update of the shared folder. If a step fails, the others still run, and the first failure is thrown at the end. */
  async #round(isThorough: boolean): Promise<void> {
    const failures: unknown[] = [];
    const attempt = (step: () => void): void => {
      try {
        step();
      } catch (error) {
        failures.push(error);
      }
    };
    const before = this.split?.stage;
    // If the stage cannot be read, the last decision stays. Without one everyone gets control, since the stage may be an abort.
    attempt(() => (this.decision = this.#decide()));
    if (isThorough) attempt(() => this.#readAttachment());
    const { attachment } = this;
    // A chain is in place before its arm is opened, and a bad one only after its arm is closed.
    const unfit = this.#unfitCertificates();
    const share = (names: readonly string[]): void =>
      names.forEach((name) => attempt(() => this.#share(attachment!, name, isThorough)));
    if (attachment) {
      if (isThorough) attempt(() => openToEnvoy(this.dir));
      const isMissing = (name: string): boolean => !existsSync(certificatePaths(this.dir, name).chain);
      share([...this.certificates.bundles().keys()].filter((name) => !unfit.includes(name) || isMissing(name)));
      attempt(() => this.#write(attachment));
    }
    if (isThorough || this.split?.stage !== before) {
      this.#checkedAt = performance.now();
      this.envoys = await askEnvoys(this.dir);
      const isClosed = ({ stage, all_control }: EnvoyAnswer): boolean => all_control || stage === this.split?.stage;
      if (attachment && failures.length === 0 && this.envoys.silent === 0 && this.envoys.answers.every(isClosed)) {
        share(unfit);
        if (unfit.length > 0) attempt(() => this.#write(attachment));
      }
      this.#sendHeartbeat();
    }
    if (failures.length > 0) throw failures[0];
  }

  /** Once `attach` has run for the next experiment, this one goes on as it was attached, until the reload. */
  #readAttachment(): void {
    const isOurs = (one: Attachment | undefined): boolean =>
      one?.model.config.experiment.name === this.#context.config.experiment.name;
    const found = readAttachment(this.dir);
    if (!found || isOurs(found) || !isOurs(this.attachment)) this.attachment = found;
  }

  /** The certificates that are used only by arms which are withheld for a fault of their own. */
  #unfitCertificates(): string[] {
    const withheld = this.certificates.withheld();
    const unfit = this.certificates.objections().flatMap(({ arm }) => (Object.hasOwn(withheld, arm) ? arm : []));
    const arms = Object.entries(this.#context.config.experiment.arms);
    const sound = arms.flatMap(([arm, { certificates }]) => (unfit.includes(arm) ? [] : certificates));
    return [...this.certificates.bundles().keys()].filter((name) => !sound.includes(name));
  }

  #share({ model, copied }: Attachment, name: string, isThorough: boolean): void {
    const [bundle, known] = [this.certificates.bundles().get(name), this.#shared.get(name)];
    if (!bundle || !Object.hasOwn(model.certificates, name) || (known?.bundle === bundle && !isThorough)) return;
    // A key that is being renewed may be missing for a moment.
    const isGone = known?.bundle === bundle && !existsSync(bundle.keyFile);
    const access = !copied.includes(name) ? undefined : isGone ? known.access : keyAccessOf(bundle, this.dir);
    shareCertificate(this.dir, name, bundle, access);
    this.#shared.set(name, { bundle, access });
  }

  /** The arms whose certificates a pod's Envoy does not have as the patch expects them. */
  #unpatchedArms({ patch, copied }: Attachment): Withheld {
    if (patch?.state !== 'applied') return {};
    const { config } = this.#context;
    const reasons = Object.entries(config.experiment.arms).flatMap(([arm, { certificates }]) =>
      certificates.flatMap((name) => {
        const bundle = copied.includes(name) && this.certificates.bundles().get(name);
        const waiting = patch.loaded.includes(name) ? undefined : `Envoy has not read certificate ${name} yet.`;
        const reason = bundle && (wrongAlgorithm(config, name, bundle) ?? waiting);
        return reason ? [[arm, reason] as const] : [];
      }),
    );
    return Object.fromEntries(reasons);
  }

  #withheldIn(attachment: Attachment): Withheld {
    const { canMoveControl } = attachment;
    const { config } = this.#context;
    const { arms } = config.experiment;
    const isStale = (name: string): boolean =>
      !arms[controlArm]!.certificates.includes(name) &&
      Object.hasOwn(this.attachment!.model.certificates, name) &&
      this.#shared.get(name)?.bundle.sent !== this.certificates.bundles().get(name)?.sent;
    const stale = Object.keys(arms).filter((arm) => arms[arm]!.certificates.some(isStale));
    const withheld = {
      ...Object.fromEntries(stale.map((arm) => [arm, `It could not be copied to ${this.dir}.`])),
      ...this.#unpatchedArms(attachment),
      ...this.certificates.withheld(),
    };
    return canMoveControl ? withheld : besideOwnControl(withheld, this.certificates.faults(), Object.keys(arms));
  }

  #write(attachment: Attachment): void {
    const { config } = this.#context;
    // A pod splits only once it has seen the patch whole, and has read the chains that Envoy serves to control.
    const knowsControl = config.experiment.arms[controlArm]!.certificates.every((name) => this.#shared.has(name));
    if (attachment.patch && (attachment.patch.state !== 'applied' || !knowsControl)) {
      this.split = undefined;
      return removeState(this.dir);
    }
    this.withheld = this.#withheldIn(attachment);
    const shared = new Map([...this.#shared].map(([name, { bundle }]) => [name, bundle]));
    const inventory = inventoryOf(this.#context, attachment, shared, this.withheld);
    const { state, split } = carryOut(config, inventory, this.decision ?? restingDecision(config.experiment));
    this.split = split;
    saveState(this.dir, state);
  }

  /** A heartbeat says that this experiment's connections are being recorded. A pod whose patch is faulty says that instead. */
  #sendHeartbeat(): void {
    const { split } = this;
    const patch = this.attachment?.patch;
    if (patch?.state === 'faulty' && this.envoys.answers.length > 0)
      return this.#report('unsplit', 0, { experiment: this.#context.config.experiment.name, problem: patch.problem });
    const records = this.following.some(({ counts, write_error }) => counts.listeners > 0 && write_error === null);
    if (!split || !records || this.listeners.problem) return;
    this.#report('heartbeat', split.stage, {
      ...split,
      decision: this.decision?.split.stage,
      ...this.vitals,
      withheld: { ...this.certificates.withheld(), ...this.withheld },
      faults: this.certificates.objections(),
    });
  }

  /** Sends the event at once in a new stage, and otherwise every few seconds. */
  #report(type: string, stage: number, payload: object): void {
    const now = performance.now();
    if (this.#beat?.stage === stage && now - this.#beat.at < heartbeatEveryMs - checkEveryMs / 2) return;
    appendEvent(this.#context.layout, this.#context.edgeName, type, payload);
    this.#beat = { stage, at: now };
  }
}
