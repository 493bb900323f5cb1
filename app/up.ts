import { rmSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { holdInKeepers } from '../infra/process/child.ts';
import { type Lock, tryLock } from '../infra/process/lock.ts';
import type { ProcessStatus } from '../infra/process/supervisor.ts';
import { clickhouse, collector, edgeModule, envoy } from '../infra/tools/catalog.ts';
import type { Tool } from '../infra/tools/toolbox.ts';
import { type Address, formatAddress } from '../model/address.ts';
import type { Config } from '../model/config/index.ts';
import { InputError, messageOf } from '../model/errors.ts';
import { layoutOf } from '../model/layout.ts';
import type { Cli } from './cli/context.ts';
import { discover } from './discover.ts';
import { claimEndpoint } from '../infra/host/endpoints.ts';
import { type Role, type RoleContext, type RoleName, roleNames, type RunningRole } from '../infra/host/part.ts';
import { secretsOf } from '../infra/host/secrets.ts';
import type { RunningService, Service } from '../infra/host/service.ts';
import { readStatus, serveStatus, socketDirOf, type StackStatus } from '../infra/host/status.ts';

export type Surroundings = Pick<Cli, 'env' | 'toolbox' | 'progress'>;

export interface Stack {
  status(): Promise<StackStatus>;
  stop(): Promise<void>;
}

interface Part {
  readonly name: string;
  readonly running: RunningService & Partial<Pick<RunningRole, 'process'>>;
}

const loadRole: Record<RoleName, () => Promise<Role>> = {
  store: async () => (await import('../store/part.ts')).storeRole,
  collector: async () => (await import('../collector/part.ts')).collectorRole,
  edge: async () => (await import('../proxy/run/part.ts')).edgeRole,
  web: async () => (await import('./web/part.ts')).webRole,
};

/** Installs what the roles need, all at once. */
export async function installRoles(
  config: Config,
  { toolbox }: Surroundings,
  roles: readonly RoleName[],
  optional: readonly Tool[] = [],
): Promise<void> {
  const needed = [
    ...(roles.includes('store') && config.store.url === undefined ? [clickhouse] : []),
    ...(roles.includes('collector') ? [collector] : []),
    ...(roles.includes('edge') ? [envoy] : []),
  ];
  // Without its module the edge still serves, and says why.
  await toolbox.ensureAll(needed, [...(roles.includes('edge') && config.edge.module ? [edgeModule] : []), ...optional]);
}

/** Starts the roles in order. If one fails, those before it are stopped. */
export async function startStack(
  config: Config,
  surroundings: Surroundings,
  wanted: readonly RoleName[] = roleNames,
): Promise<Stack> {
  const roles = roleNames.filter((role) => wanted.includes(role));
  const lock = await lockDataDir(config);
  const unhold = holdInKeepers(lock.descriptor);
  const context = contextOf(config, surroundings, roles);
  const parts: Part[] = [];
  let phase: 'starting' | 'stopping' | undefined = 'starting';
  let gathering: Promise<StackStatus> | undefined;
  const status = (): Promise<StackStatus> =>
    (gathering ??= gather(context, [...parts], phase).finally(() => (gathering = undefined)));
  let stopServing: (() => void) | undefined;
  let stopped: Promise<void> | undefined;

  async function stopAll(): Promise<void> {
    phase = 'stopping';
    for (let part = parts.pop(); part; part = parts.pop()) {
      const { name } = part;
      await part.running.stop().catch((error) => context.progress(`${name} did not stop cleanly: ${messageOf(error)}`));
    }
    stopServing?.();
    rmSync(context.socketDir, { recursive: true, force: true });
    unhold();
    lock.release();
  }

  try {
    stopServing = await serveStatus(config.data_dir, status);
    await installRoles(config, surroundings, roles);
    const services = await discover<Service>(new URL('services/', import.meta.url));
    for (const role of roles) {
      for (const [name, service] of services) {
        const running = service.role === role ? await service.start(context) : undefined;
        if (running) parts.push({ name, running });
      }
      parts.push({ name: role, running: await (await loadRole[role]())(context) });
    }
  } catch (error) {
    await stopAll();
    throw error;
  }
  phase = undefined;
  await gathering;
  return { status, stop: () => (stopped ??= stopAll()) };
}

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

function contextOf(config: Config, surroundings: Surroundings, roles: readonly RoleName[]): RoleContext {
  const { env, toolbox } = surroundings;
  const secrets = secretsOf(config, env);
  const endpoints: Record<string, Address> = {};
  return {
    config,
    layout: layoutOf(config.data_dir),
    env,
    toolbox,
    roles,
    edgeName: config.edge.name ?? hostname(),
    endpoints,
    listenOn: async (name, configured) => (endpoints[name] ??= await claimEndpoint(config.data_dir, name, configured)),
    socketDir: socketDirOf(config.data_dir),
    deriveKey: secrets.deriveKey,
    get collectorToken() {
      return secrets.collectorToken;
    },
    progress: (message) => surroundings.progress(message),
  };
}

function restartWarning({ name, restarts, log }: ProcessStatus): string[] {
  const loss =
    name === 'edge' ? ', and lost the records of its last second and of open connections without a request' : '';
  return restarts === 0 ? [] : [`The ${name} has ended unexpectedly ${restarts} time(s)${loss}. See ${log}`];
}

async function gather(context: RoleContext, parts: readonly Part[], phase: string | undefined): Promise<StackStatus> {
  const processes = parts.flatMap(({ running }) => running.process?.() ?? []);
  const problems = [
    ...(phase ? [`firstflight is ${phase}`] : []),
    ...processes.filter(({ state }) => state !== 'running').map(({ name, state }) => `${name} is ${state}`),
  ];
  const answers = await Promise.all(
    parts.map(async ({ name, running }) => {
      try {
        const report = await running.report?.();
        return report ? [{ name, ...report }] : [];
      } catch (error) {
        problems.push(`${name} does not work: ${messageOf(error)}`);
        return [];
      }
    }),
  );
  const reports = answers.flat();
  return {
    healthy: problems.length === 0,
    problems,
    pid: process.pid,
    roles: context.roles,
    processes,
    endpoints: Object.fromEntries(Object.entries(context.endpoints).map(([name, at]) => [name, formatAddress(at)])),
    summary: Object.fromEntries(reports.map(({ name, summary }) => [name, summary])),
    warnings: [...processes.flatMap(restartWarning), ...reports.flatMap(({ warnings }) => warnings)],
    ...Object.fromEntries(reports.map(({ name, details }) => [name, details])),
  };
}
