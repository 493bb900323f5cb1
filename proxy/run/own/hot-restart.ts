// Replaces one Envoy with the next on the same sockets, by Envoy's hot restart.
//
// The new Envoy is handed the listening sockets, so no connection is refused. The old one *retires*: it accepts
// nothing more, ends each keep-alive connection after its next response, and runs until its last connection is closed.
// Processes are found by their arguments, so it does not matter which `up` started them.
import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { until } from '../../../infra/host/until.ts';
import {
  allPids,
  argumentsOf,
  hasNetworkSocket,
  isListening,
  isRunning,
  startTimeOf,
} from '../../../infra/process/proc.ts';
import { CheckError } from '../../../model/errors.ts';

export interface OwnProcess {
  readonly pid: number;
  readonly startTime: number;
  /** Its restart epoch, one more than its predecessor's. */
  readonly epoch: number;
}

const sharedMemoryDir = '/dev/shm';
/** For --parent-shutdown-time-s, after which Envoy would end its predecessor. We do that ourselves, once it is idle. */
const tenYearsS = 315_360_000;

function hasSharedMemory(): boolean {
  try {
    accessSync(sharedMemoryDir, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Whether the process still runs. The start time guards against a reused pid. */
export const isAlive = ({ pid, startTime }: OwnProcess): boolean => isRunning(pid) && startTimeOf(pid) === startTime;

function signalEnvoy(envoy: OwnProcess, signal: NodeJS.Signals): void {
  if (isAlive(envoy)) process.kill(envoy.pid, signal);
}

export class HotRestart {
  readonly #socketDir: string;
  /** Tells this data folder's Envoys from others on the machine. Envoy puts ten times this in its files' names. */
  readonly #baseId: number;
  #retired: (OwnProcess & { readonly sinceMs: number })[] = [];

  constructor(socketDir: string) {
    this.#socketDir = socketDir;
    const digest = createHash('sha256').update(`${process.getuid?.()} ${socketDir}`).digest();
    this.#baseId = 1 + (digest.readUInt32BE() % 99_999_999);
  }

  get #sharedMemory(): string {
    return join(sharedMemoryDir, `envoy_shared_memory_${this.#baseId * 10}`);
  }

  #socket(role: string, epoch: number): string {
    return join(this.#socketDir, `h_${role}_${this.#baseId * 10 + (epoch % 3)}`);
  }

  /** This data folder's Envoys, the oldest first. */
  processes(): OwnProcess[] {
    const found = allPids().flatMap((pid) => {
      const args = argumentsOf(pid);
      const valueOf = (flag: string): number => (args.includes(flag) ? Number(args[args.indexOf(flag) + 1]) : 0);
      if (args[1] !== '--config-path' || valueOf('--base-id') !== this.#baseId) return [];
      const isOurUser = statSync(`/proc/${pid}`, { throwIfNoEntry: false })?.uid === process.getuid?.();
      return isOurUser ? { pid, startTime: startTimeOf(pid), epoch: valueOf('--restart-epoch') } : [];
    });
    return found.sort((a, b) => a.startTime - b.startTime || a.epoch - b.epoch);
  }

  /** The one that accepts connections, if any does. */
  serving(): OwnProcess | undefined {
    return this.processes().findLast(({ pid }) => isListening(pid) !== false);
  }

  get retiredPids(): number[] {
    return this.#retired.filter(isAlive).map(({ pid }) => pid);
  }

  requirePossible(): void {
    if (hasSharedMemory() && existsSync(this.#sharedMemory)) return;
    throw new CheckError(
      `Envoy hands its sockets on through a file in ${sharedMemoryDir}, which is missing or could not be made`,
      `Restart up, with ${sharedMemoryDir} writable. systemd empties it at a user's logout, unless RemoveIPC is off.`,
    );
  }

  /**
   * Prepares the next Envoy's start, and gives its arguments. If it cannot be handed the sockets, it binds its own
   * beside them.
   */
  async next(): Promise<string[]> {
    const identity = ['--base-id', String(this.#baseId)];
    if (!hasSharedMemory()) return [...identity, '--disable-hot-restart'];
    const parent = this.serving();
    const canSucceed = parent && [this.#sharedMemory, this.#socket('parent', parent.epoch)].every(existsSync);
    const epoch = canSucceed ? parent.epoch + 1 : 0;
    if (epoch > 0) await this.#clearStartingFlag();
    if (epoch > 1) this.#spareRetired(epoch);
    return [
      identity,
      ['--restart-epoch', String(epoch)],
      ['--socket-path', join(this.#socketDir, 'h'), '--socket-mode', '600'],
      ['--parent-shutdown-time-s', String(tenYearsS), '--skip-hot-restart-parent-stats'],
    ].flat();
  }

  /**
   * Clears the flag in the shared memory's last 8 bytes that says an Envoy is starting. One that failed to start leaves
   * it set, which would block all later ones.
   */
  async #clearStartingFlag(): Promise<void> {
    const file = await open(this.#sharedMemory, 'r+');
    await file.write(Buffer.alloc(8), 0, 8, (await file.stat()).size - 8).finally(() => file.close());
  }

  /**
   * Keeps retired Envoys running through another reload. An Envoy that is replaced tells its own predecessor to exit,
   * which would cut the downloads and WebSockets that the last reload spared. The predecessor's socket is therefore
   * replaced by a link to the sender's own, which nothing reads any more. Socket names repeat every three epochs.
   */
  #spareRetired(epoch: number): void {
    rmSync(this.#socket('parent', epoch - 2), { force: true });
    symlinkSync(this.#socket('child', epoch - 1), this.#socket('parent', epoch - 2));
  }

  /**
   * Marks all Envoys but `current` as retired. If `current` was not hot-restarted, the others would go on accepting, so
   * they are stopped.
   */
  retireAllBut(current: OwnProcess): void {
    const others = this.processes().filter(({ pid }) => pid !== current.pid);
    const sinceMs = (pid: number): number => this.#retired.find((one) => one.pid === pid)?.sinceMs ?? performance.now();
    this.#retired = others.map((one) => ({ ...one, sinceMs: sinceMs(one.pid) }));
    if (current.epoch === 0)
      for (const one of others.filter(({ pid }) => isListening(pid))) signalEnvoy(one, 'SIGTERM');
  }

  /**
   * Ends the retired Envoys that have no connection left. They have no admin interface, so /proc is read. That hides
   * the sockets of a program with file capabilities, which is ended after `unknownMs` instead.
   */
  endIdle(unknownMs: number): void {
    this.#retired = this.#retired.filter(isAlive);
    for (const one of this.#retired) {
      if (!(hasNetworkSocket(one.pid) ?? performance.now() - one.sinceMs < unknownMs)) signalEnvoy(one, 'SIGTERM');
    }
  }

  /** Waits for the retired ones' connections. */
  async drain(withinMs: number): Promise<void> {
    await until(() => (this.endIdle(Infinity), this.#retired.length === 0), { withinMs, everyMs: 200 });
  }

  /** Ends every Envoy. SIGTERM comes first, so that each records the connections that are still open. */
  async endAll(): Promise<void> {
    const all = this.processes();
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      for (const one of all) signalEnvoy(one, signal);
      await until(() => !all.some(isAlive), { withinMs: 10_000, everyMs: 20 });
    }
    rmSync(this.#sharedMemory, { force: true });
  }
}
