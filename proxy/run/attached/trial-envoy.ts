// Finds the Envoy binary for a trial, and runs it briefly on a loopback port.
import type { Surroundings } from '../../../infra/host/part.ts';
import { until } from '../../../infra/host/until.ts';
import { spawnChild, stopChild } from '../../../infra/process/child.ts';
import { listeningSockets } from '../../../infra/process/proc.ts';
import { envoy as pinnedEnvoy } from '../../../infra/tools/catalog.ts';
import { CheckError, messageOf } from '../../../model/errors.ts';
import type { Environment } from '../../../model/secret.ts';
import { causeIn, type EnvoyRelease, nodeArguments, releaseOf } from '../release.ts';

export interface TrialEnvoy {
  readonly binary: string;
  readonly version: string;
  readonly env: Environment;
}

/**
 * The Envoy on PATH, whichever release that is. Undefined if FIRSTFLIGHT_ENVOY names a binary, which takes precedence.
 */
export const envoyOnPath = ({ env, toolbox }: Surroundings): string | undefined =>
  env[pinnedEnvoy.setting] ? undefined : toolbox.which('envoy');

/** The team's Envoy, else the pinned one. */
export async function findEnvoy(around: Surroundings): Promise<TrialEnvoy & EnvoyRelease> {
  const binary = envoyOnPath(around) ?? (await around.toolbox.ensure(pinnedEnvoy));
  return { binary, env: around.env, ...(await releaseOf(binary)) };
}

/** Runs `work` once Envoy listens on `port`. Throws a CheckError, with Envoy's own complaint if it made one. */
export async function withTrialEnvoy<T>(
  { binary, env }: Omit<TrialEnvoy, 'version'>,
  { file, cwd, port }: { file: string; cwd: string; port: number },
  work: (stop: () => Promise<void>) => Promise<T>,
): Promise<T> {
  const args = ['--config-path', file, '--disable-hot-restart', '--concurrency', '1', '--log-level', 'warn'];
  const child = spawnChild(binary, [...args, ...nodeArguments], { cwd, env, stdio: ['ignore', 'ignore', 'pipe'] });
  let output = '';
  child.on('error', (error) => (output += messageOf(error))).stderr!.on('data', (chunk: Buffer) => (output += chunk));
  try {
    const hasEnded = (): boolean => child.exitCode !== null || child.signalCode !== null;
    const isListening = (): boolean => listeningSockets(process.pid).some((socket) => socket.port === port);
    await until(() => hasEnded() || isListening(), { withinMs: 120_000, everyMs: 50 });
    if (!isListening()) throw new CheckError(`it does not start: ${causeIn(output)}`);
    return await work(() => stopChild(child));
  } catch (error) {
    const rejected = /(?:rejected|[Ff]ailed to (?:load|rotate))[^\n]{0,300}/.exec(output)?.[0];
    throw new CheckError(`${messageOf(error)}${rejected ? `\nEnvoy said: ${rejected}` : ''}`);
  } finally {
    await stopChild(child);
  }
}
