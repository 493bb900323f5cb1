// Starts one Envoy so that it can outlive this process.
import { type ChildProcess, spawn } from 'node:child_process';
import { closeSync, copyFileSync, openSync, readFileSync, statSync, truncateSync } from 'node:fs';
import { dirname } from 'node:path';
import { makePrivateDir } from '../../../infra/files.ts';
import { until } from '../../../infra/host/until.ts';
import { lastLines, signalGroup, spawnChild } from '../../../infra/process/child.ts';
import { CheckError, messageOf } from '../../../model/errors.ts';
import type { Environment } from '../../../model/secret.ts';

export interface LaunchSpec {
  readonly command: readonly string[];
  readonly env: Environment;
  readonly logFile: string;
  /** If not, it ends with this process, even if that is killed. */
  readonly outlivesUs: boolean;
  /** A rejection counts as not ready. */
  ready(): Promise<boolean>;
}

const readyWithinMs = 90_000;
const logLimitBytes = 8 << 20;
/** Envoy asks the kernel to end it with its parent, so it gets a parent that does nothing but wait. */
const parentScript = 'trap "" HUP; "$@"; exit $?';

const sizeOf = (file: string): number => statSync(file, { throwIfNoEntry: false })?.size ?? 0;

/** Envoy holds its log open, so the file itself stays. */
export function trimLog(file: string): void {
  if (sizeOf(file) <= logLimitBytes) return;
  copyFileSync(file, `${file}.1`);
  truncateSync(file);
}

function startParent({ command, env, logFile, outlivesUs }: LaunchSpec): ChildProcess {
  makePrivateDir(dirname(logFile));
  const log = openSync(logFile, 'a', 0o600);
  try {
    const args = ['-c', parentScript, 'firstflight-edge', ...command];
    const options = { env, cwd: '/', stdio: ['ignore' as const, log, log] };
    return outlivesUs ? spawn('/bin/sh', args, { ...options, detached: true }) : spawnChild('/bin/sh', args, options);
  } finally {
    closeSync(log);
  }
}

/** Resolves once Envoy is ready. `ended` tells how it ended, when it has. */
export async function launchEnvoy(spec: LaunchSpec): Promise<{ ended(): string | undefined }> {
  const offset = sizeOf(spec.logFile);
  const parent = startParent(spec);
  let ended: string | undefined;
  parent.once('error', (error) => (ended = `could not run: ${messageOf(error)}`));
  parent.once('exit', (code, signal) => {
    ended = signal || code! > 128 ? `was ended by signal ${signal ?? code! - 128}` : `exited with status ${code}`;
  });
  const isSettled = async (): Promise<boolean> => (await spec.ready().catch(() => false)) || ended !== undefined;
  const settled = await until(isSettled, { withinMs: readyWithinMs, everyMs: 50 });
  if (settled && ended === undefined) return { ended: () => ended };
  if (ended === undefined) signalGroup(parent.pid!, 'SIGKILL');
  const output = readFileSync(spec.logFile).subarray(offset).toString();
  throw new CheckError(
    `edge did not start: it ${ended ?? `was not ready after ${readyWithinMs / 1000} s`}\n${lastLines(output)}`,
    `Its log is ${spec.logFile}`,
  );
}
