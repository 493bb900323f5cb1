import type { RoleContext, RoleName, RoleReport } from './part.ts';

export interface RunningService {
  /** Shown by `status` under the service's name. */
  report?(): RoleReport | Promise<RoleReport>;
  stop(): Promise<void>;
}

/** Something that runs inside `up` beside a role. Each file in `services/` exports one by default. */
export interface Service {
  /** It starts just before this role, and stops just after it. */
  readonly role: RoleName;
  /** Gives undefined where the config does not call for it. */
  start(context: RoleContext): Promise<RunningService | undefined>;
}
