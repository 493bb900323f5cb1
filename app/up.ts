import { makePrivateDir } from '../infra/files.ts';
import { PartContexts } from '../infra/host/context.ts';
import type { Surroundings } from '../infra/host/part.ts';
import { Stack, type StackOptions } from '../infra/host/stack.ts';
import type { Tool } from '../infra/tools/toolbox.ts';
import type { Config } from '../model/config/index.ts';
import { type RoleName, roleNames } from '../model/status.ts';
import { printable } from '../model/text.ts';
import { requirePodsStore } from '../store/in-cluster.ts';
import type { Role } from './roles/role.ts';

/**
 * Loads each role's code, only where it runs, which keeps an edge's process small. The edge starts first, after its
 * helpers, and stops first. The other parts start in this order and stop in the reverse, so that each can flush into
 * those before it.
 */
const loaders: Readonly<Record<RoleName, () => Promise<Role>>> = {
  store: async () => (await import('./roles/store.ts')).storeRole,
  collector: async () => (await import('./roles/collector.ts')).collectorRole,
  edge: async () => (await import('./roles/edge.ts')).edgeRole,
  web: async () => ({ parts: [(await import('./web/part.ts')).webPart] }),
};

const loadRoles = (names: readonly RoleName[]): Promise<Role[]> =>
  Promise.all(Object.entries(loaders).flatMap(([name, load]) => (names.includes(name as RoleName) ? load() : [])));

/** Installs what the roles need, all at once. */
export async function installRoles(
  config: Config,
  { toolbox }: Surroundings,
  roles: readonly RoleName[],
  optional: readonly Tool[] = [],
): Promise<void> {
  const tools = (await loadRoles(roles)).flatMap((role) => role.tools?.(config) ?? []);
  await toolbox.ensureAll(tools, optional);
}

export async function startStack(
  config: Config,
  surroundings: Surroundings,
  wanted: readonly RoleName[] = roleNames,
  options: StackOptions = {},
): Promise<Stack> {
  requirePodsStore(config);
  const roles = await loadRoles(wanted);
  const plan = {
    roles: roleNames.filter((role) => wanted.includes(role)),
    parts: roles.flatMap(({ parts }) => parts),
    upstreams: roles.flatMap(({ upstreams = [] }) => upstreams),
    beforeEdge: roles.flatMap(({ beforeEdge = [] }) => beforeEdge),
    install: (latest: Config, role: RoleName) => installRoles(latest, surroundings, [role]),
  };
  return Stack.start(config, surroundings, plan, options);
}

/** Installs the tools, and throws what would keep a role from starting. An `up` may be running meanwhile. */
export async function checkStack(
  config: Config,
  surroundings: Surroundings,
  roles: readonly RoleName[],
): Promise<void> {
  requirePodsStore(config);
  await installRoles(config, surroundings, roles);
  for (const role of await loadRoles(roles)) {
    if (!role.check) continue;
    makePrivateDir(config.data_dir);
    const warnings = await role.check(new PartContexts(surroundings, roles).of(config));
    for (const warning of warnings) surroundings.progress(printable(`Warning: ${warning}`));
  }
}
