import type { Toolbox } from '../tools/toolbox.ts';
import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import type { Layout } from '../../model/layout.ts';
import type { Environment, Secret } from '../../model/secret.ts';
import type { ProcessStatus, RoleName, StatusDetails } from '../../model/status.ts';

/** What a command passes to the code that it runs: the environment, the tools and a way to report progress. */
export interface Surroundings {
  readonly env: Environment;
  readonly toolbox: Toolbox;
  /** True for `up`, whose Envoy goes on serving if `up` dies. Any other command's Envoy ends with the command. */
  readonly isService?: boolean | undefined;
  /** Tells the user of a step that takes a while, or of trouble. */
  progress(message: string): void;
}

export interface PartContext extends Surroundings {
  readonly config: Config;
  readonly layout: Layout;
  /** The roles that this `up` runs. */
  readonly roles: readonly RoleName[];
  /** `edge.name`, or the machine's host name. */
  readonly edgeName: string;
  /**
   * The address for the listener `name`, which `status` then shows under `endpoints`: `configured` once it is known to
   * be free, else a loopback port that is kept over restarts while it stays free.
   */
  listenOn(name: string, configured?: Address): Promise<Address>;
  /** Shows and records a listener whose address the part chose itself, or with undefined, that it is gone. */
  announce(name: string, address: Address | undefined): void;
  /** Where a role has listened so far. */
  readonly endpoints: Readonly<Record<string, Address>>;
  /** A folder for Unix sockets, whose paths may not be longer than 107 bytes. */
  readonly socketDir: string;
  /** What OTLP clients send as their bearer token. */
  readonly collectorToken: Secret;
  /** One deadline for all the work that parts do on the store as they stop. It runs from the first call. */
  lastRoundDeadline(): AbortSignal;
}

export interface PartReport {
  /** Merged into `status --json`. */
  readonly details?: StatusDetails;
  /** Shown by `status` as text, behind the part's name. */
  readonly summary?: readonly string[];
  /** What an operator should look into, each a sentence. */
  readonly warnings: readonly string[];
  /** What is broken, with how to mend it. Any makes `status` unhealthy. */
  readonly problems?: readonly string[];
}

/** A new config that a part has checked. Either `apply` or `discard` is called, once. */
export interface PreparedReload {
  /** If this rejects, the part goes on as it was. */
  apply(): Promise<void>;
  discard(): Promise<void>;
}

export interface RunningPart {
  /** The child process, if the part has one on this machine. */
  process?(): ProcessStatus | undefined;
  /** What `status` shows of the part. A rejection makes `status` unhealthy. */
  report?(): PartReport | Promise<PartReport>;
  /** Checks a new config and changes nothing yet. A part that has this takes a new config without a restart. */
  prepareReload?(context: PartContext): Promise<PreparedReload>;
  /** Called in place of `stop` before an upgrade: leaves the part's process serving, for the next release. */
  handOver?(): Promise<void>;
  /** Called before `stop` when `up` ends, and not at a reload or an upgrade, through which the edge goes on serving. */
  finish?(): Promise<void>;
  /** Flushes, then stops. */
  stop(): Promise<void>;
}

/** Anything that `up` runs: a child process, a server or a recurring job. `app/roles/` lists them in order. */
export interface Part {
  readonly name: string;
  /** The part runs wherever this role does. */
  readonly role: RoleName;
  /** The name of a part that must have started first, where both run on one machine. */
  readonly after?: string;
  /** What it reads of the config. A reload restarts it when that changes. Left out: the whole config. */
  readonly uses?: (config: Config) => unknown;
  /**
   * Resolves once the part works, or to undefined if the config has no use for it. A failure leaves nothing running.
   * A start that can take long gives up at `stopping`.
   */
  start(context: PartContext, stopping?: AbortSignal): Promise<RunningPart | undefined>;
}
