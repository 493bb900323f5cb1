import { rmSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { collectorPart } from '../collector/part.ts';
import { spoolPart } from '../collector/spool/part.ts';
import { rolloutPart } from '../experiment/rollout/part.ts';
import { holdInKeepers } from '../infra/process/child.ts';
import { type Lock, tryLock } from '../infra/process/lock.ts';
import { clickhouse, collector, edgeModule, envoy } from '../infra/tools/catalog.ts';
import type { Tool } from '../infra/tools/toolbox.ts';
import { type Address, formatAddress } from '../model/address.ts';
import type { Config } from '../model/config/index.ts';
import { InputError, messageOf } from '../model/errors.ts';
import { layoutOf } from '../model/layout.ts';
import { type ProcessStatus, type RoleName, roleNames, type StackStatus, type StatusDetails } from '../model/status.ts';
import { claimEndpoint } from '../infra/host/endpoints.ts';
import type { Part, PartContext, RunningPart, Surroundings } from '../infra/host/part.ts';
import { secretsOf } from '../infra/host/secrets.ts';
import { readStatus, serveStatus, socketDirOf } from '../infra/host/status.ts';
import { beaconPart } from '../probes/beacon/part.ts';
import { sitePart } from '../probes/site/part.ts';
import { edgePart } from '../proxy/run/part.ts';
import { dashboardRollupsPart } from '../queries/rollups/dashboard-part.ts';
import { verdictRollupsPart } from '../queries/rollups/verdict-part.ts';
import { clientsPart } from '../store/naming/clients-part.ts';
import { networksPart } from '../store/naming/networks-part.ts';
import { storePart } from '../store/part.ts';
import { webPart } from './web/part.ts';

/** In the order in which they start. They stop in the reverse order, so that each can flush into those before it. */
const allParts: readonly Part[] = [
  storePart,
  networksPart,
  verdictRollupsPart,
  dashboardRollupsPart,
  clientsPart,
  collectorPart,
  beaconPart,
  rolloutPart,
  sitePart,
  spoolPart,
  edgePart,
  webPart,
];

const lastRoundMs = 10_000;

export interface Stack {
  status(): Promise<StackStatus>;
  stop(): Promise<void>;
}

interface Started {
  readonly name: string;
  readonly running: RunningPart;
}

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

/** Starts the parts of these roles in order. If one fails, those before it are stopped. */
export async function startStack(
  config: Config,
  surroundings: Surroundings,
  wanted: readonly RoleName[] = roleNames,
): Promise<Stack> {
  const roles = roleNames.filter((role) => wanted.includes(role));
  const lock = await lockDataDir(config);
  const unhold = holdInKeepers(lock.descriptor);
  const context = contextOf(config, surroundings, roles);
  const parts: Started[] = [];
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
    for (const { name, start } of allParts.filter(({ role }) => roles.includes(role))) {
      const running = await start(context);
      if (running) parts.push({ name, running });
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

function contextOf(config: Config, surroundings: Surroundings, roles: readonly RoleName[]): PartContext {
  const { env, toolbox } = surroundings;
  const secrets = secretsOf(config, env);
  const endpoints: Record<string, Address> = {};
  let lastRound: AbortSignal | undefined;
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
    lastRoundDeadline: () => (lastRound ??= AbortSignal.timeout(lastRoundMs)),
    progress: (message) => surroundings.progress(message),
  };
}

function restartWarning({ name, restarts, log }: ProcessStatus): string[] {
  const loss =
    name === 'edge' ? ', and lost the records of its last second and of open connections without a request' : '';
  return restarts === 0 ? [] : [`The ${name} has ended unexpectedly ${restarts} time(s)${loss}. See ${log}`];
}

async function gather(
  context: PartContext,
  parts: readonly Started[],
  phase: string | undefined,
): Promise<StackStatus> {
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
    summary: Object.fromEntries(reports.flatMap(({ name, summary }) => (summary ? [[name, summary]] : []))),
    warnings: [...processes.flatMap(restartWarning), ...reports.flatMap(({ warnings }) => warnings)],
    ...reports.reduce<StatusDetails>((all, { details }) => ({ ...all, ...details }), {}),
  };
}
