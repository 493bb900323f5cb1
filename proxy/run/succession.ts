// One Envoy after another on the same sockets, by Envoy's hot restart.
//
// The new Envoy is handed the listening sockets, so no connection is refused. The old one *retires*: it accepts
// nothing more, ends each keep-alive connection after its next response, and runs until its last connection is closed.
import { createHash } from 'node:crypto';
import { accessSync, constants, existsSync, rmSync, symlinkSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import { until } from '../../infra/host/until.ts';
import { hasNetworkSocket, isOwnChild, signalChild } from '../../infra/process/proc.ts';
import { CheckError } from '../../model/errors.ts';

/** A running Envoy that is no longer supervised, and the folder that it runs in. */
interface Former {
  readonly pid: number;
  readonly dir: string;
}

/** What one release leaves for the next, so fields may be added and never changed. */
interface Lineage {
  /** The Envoy that has the sockets, and waits to be succeeded. Each successor has the next epoch. */
  holder: (Former & { readonly epoch: number }) | undefined;
  retired: (Former & { readonly sinceMs: number })[];
}

export interface HotRestart {
  readonly epoch: number;
  /** For this start, and for one after a crash, which has nobody to succeed. */
  readonly args: string[];
  readonly restartArgs: string[];
}

const sharedMemoryDir = '/dev/shm';
/** Envoy ends its predecessor after this time. We do that ourselves, once it is idle. */
const tenYearsS = 315_360_000;

function hasSharedMemory(): boolean {
  try {
    accessSync(sharedMemoryDir, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export class Succession {
  readonly #socketDir: string;
  /** Tells this data folder's Envoys from others on the machine. Envoy puts ten times this in its files' names. */
  readonly #baseId: number;
  readonly #isPossible = hasSharedMemory();
  #lineage: Lineage = { holder: undefined, retired: [] };

  /** Takes over the Envoys that an earlier release left in this process. */
  constructor(socketDir: string) {
    this.#socketDir = socketDir;
    const digest = createHash('sha256').update(`${process.getuid?.()} ${socketDir}`).digest();
    this.#baseId = 1 + (digest.readUInt32BE() % 99_999_999);
    try {
      const { holder, retired } = JSON.parse(readIfPresent(this.#handoverFile) ?? '') as Lineage;
      const isOurs = ({ pid }: Former): boolean => isOwnChild(pid);
      this.#lineage = { holder: holder && isOurs(holder) ? holder : undefined, retired: retired.filter(isOurs) };
    } catch {
      // There was no upgrade.
    }
    rmSync(this.#handoverFile, { force: true });
  }

  get #handoverFile(): string {
    return join(this.#socketDir, 'envoys.json');
  }

  get #sharedMemory(): string {
    return join(sharedMemoryDir, `envoy_shared_memory_${this.#baseId * 10}`);
  }

  /** An Envoy is serving that nothing supervises. */
  get hasHolder(): boolean {
    return this.#lineage.holder !== undefined && isOwnChild(this.#lineage.holder.pid);
  }

  get retiredPids(): number[] {
    return this.#lineage.retired.map(({ pid }) => pid);
  }

  get pids(): number[] {
    return this.#formers.map(({ pid }) => pid);
  }

  get dirsInUse(): string[] {
    return this.#formers.map(({ dir }) => dir);
  }

  get #formers(): Former[] {
    const { holder, retired } = this.#lineage;
    return holder ? [holder, ...retired] : retired;
  }

  requirePossible(): void {
    if (this.#isPossible && existsSync(this.#sharedMemory)) return;
    throw new CheckError(
      `Envoy hands its sockets on through a file in ${sharedMemoryDir}, which is missing or could not be made`,
      `Restart up, with ${sharedMemoryDir} writable. systemd empties it at a user's logout, unless RemoveIPC is off.`,
    );
  }

  hold(holder: Lineage['holder']): void {
    this.#lineage.holder = holder;
  }

  /** Makes way for the next Envoy, and gives its arguments. */
  async next(): Promise<HotRestart> {
    if (!this.#isPossible) return { epoch: 0, args: ['--disable-hot-restart'], restartArgs: ['--disable-hot-restart'] };
    const epoch = this.hasHolder ? this.#lineage.holder!.epoch + 1 : 0;
    if (epoch > 0) await this.#clearStartingFlag();
    if (epoch > 1) this.#spareRetired(epoch);
    const argsOf = (epoch: number): string[] =>
      [
        ['--restart-epoch', String(epoch)],
        ['--base-id', String(this.#baseId)],
        ['--socket-path', join(this.#socketDir, 'h'), '--socket-mode', '600'],
        ['--parent-shutdown-time-s', String(tenYearsS), '--skip-hot-restart-parent-stats'],
      ].flat();
    return { epoch, args: argsOf(epoch), restartArgs: argsOf(0) };
  }

  /** The memory's last word says that an Envoy is starting. One that failed leaves it set, which bars all others. */
  async #clearStartingFlag(): Promise<void> {
    const file = await open(this.#sharedMemory, 'r+');
    await file.write(Buffer.alloc(8), 0, 8, (await file.stat()).size - 8).finally(() => file.close());
  }

  /**
   * An Envoy that is succeeded tells its own predecessor to exit, so a second reload would cut the downloads and
   * WebSockets that the first one spared. The predecessor's socket is therefore replaced by a link to the sender's
   * own, which nothing reads any more. The names go round in threes.
   */
  #spareRetired(epoch: number): void {
    const socket = (role: string, of: number): string =>
      join(this.#socketDir, `h_${role}_${this.#baseId * 10 + (of % 3)}`);
    rmSync(socket('parent', epoch - 2), { force: true });
    symlinkSync(socket('child', epoch - 1), socket('parent', epoch - 2));
  }

  /** The next Envoy accepts. */
  retireHolder(): void {
    const { holder, retired } = this.#lineage;
    if (holder) retired.push({ pid: holder.pid, dir: holder.dir, sinceMs: Date.now() });
    this.#lineage.holder = undefined;
  }

  /**
   * Ends the retired Envoys that have no connection left. They have no admin interface, so the kernel is asked. It
   * does not tell of a program with file capabilities, which gets `unknownMs`.
   */
  endIdle(unknownMs: number): void {
    this.#lineage.retired = this.#lineage.retired.filter(({ pid }) => isOwnChild(pid));
    for (const { pid, sinceMs } of this.#lineage.retired) {
      if (!(hasNetworkSocket(pid) ?? Date.now() - sinceMs < unknownMs)) signalChild(pid, 'SIGTERM');
    }
  }

  /** Waits for their connections, and then ends them all, which logs the connections that are still open. */
  async drainAll(drainMs: number): Promise<void> {
    const areGone = (): boolean => !this.#formers.some(({ pid }) => isOwnChild(pid));
    const areDrained = (): boolean => (this.endIdle(Infinity), areGone());
    await until(areDrained, { withinMs: drainMs, everyMs: 200 });
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      for (const { pid } of this.#formers) signalChild(pid, signal);
      await until(areGone, { withinMs: 10_000, everyMs: 50 });
    }
  }

  /** No Envoy runs any more. */
  close(): void {
    rmSync(this.#sharedMemory, { force: true });
  }

  handOver(): void {
    writeAtomically(this.#handoverFile, JSON.stringify(this.#lineage));
  }
}
