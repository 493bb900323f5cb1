import type { ProcessStatus } from '../process/supervisor.ts';
import type { Toolbox } from '../tools/toolbox.ts';
import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import type { Layout } from '../../model/layout.ts';
import type { Environment, Secret } from '../../model/secret.ts';

/** In the order in which they start. They stop in the reverse order, so that each can flush into the one before. */
export const roleNames = ['store', 'collector', 'edge', 'web'] as const;
export type RoleName = (typeof roleNames)[number];

export interface RoleContext {
  readonly config: Config;
  readonly layout: Layout;
  readonly env: Environment;
  readonly toolbox: Toolbox;
  /** The roles that this `up` runs. */
  readonly roles: readonly RoleName[];
  /** `edge.name`, or the machine's host name. */
  readonly edgeName: string;
  /**
   * The address for the listener `name`, which `status` then shows under `endpoints`: `configured` once it is known to
   * be free, else a loopback port that is kept over restarts while it stays free.
   */
  listenOn(name: string, configured?: Address): Promise<Address>;
  /** Where a role has listened so far. */
  readonly endpoints: Readonly<Record<string, Address>>;
  /** A folder for Unix sockets, whose paths may not be longer than 107 bytes. */
  readonly socketDir: string;
  /** Bytes derived from the deployment's secret: every edge gets the same ones for the same purpose. */
  deriveKey(purpose: string, bytes: number): Buffer;
  /** What OTLP clients send as their bearer token. */
  readonly collectorToken: Secret;
  progress(message: string): void;
}

export interface RoleReport {
  /** Shown by `status --json` under the role's name. */
  readonly details: Readonly<Record<string, unknown>>;
  /** Shown by `status` as text. */
  readonly summary: readonly string[];
  /** What an operator should look into, each a sentence. */
  readonly warnings: readonly string[];
}

export interface RunningRole {
  /** Undefined where the role has no process here, as with an existing ClickHouse. */
  process(): ProcessStatus | undefined;
  report(): Promise<RoleReport>;
  /** Flushes, then stops. */
  stop(): Promise<void>;
}

/** Resolves once the role works. If it fails, it leaves nothing running. */
export type Role = (context: RoleContext) => Promise<RunningRole>;
