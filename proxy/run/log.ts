import { statSync } from 'node:fs';
import { signalChild } from '../../infra/process/proc.ts';
import type { RunningEnvoy } from './envoy.ts';

/**
 * Has every Envoy open the log anew once it has been rotated. Several may write to it, and the first to do so hides
 * from the others that it was missing, so the file is known by its inode.
 */
export class LogFollower {
  readonly #file: string;
  /** The file that was there when each Envoy was last told, by pid. */
  #told = new Map<number, number | undefined>();

  constructor(file: string) {
    this.#file = file;
  }

  /** `formerPids` are Envoys that have given up their admin interface. */
  async follow(envoy: RunningEnvoy | undefined, formerPids: readonly number[]): Promise<void> {
    const inode = statSync(this.#file, { throwIfNoEntry: false })?.ino;
    const isBehind = (pid: number): boolean => !this.#told.has(pid) || this.#told.get(pid) !== inode;
    for (const pid of formerPids.filter(isBehind)) signalChild(pid, 'SIGUSR1');
    const status = envoy?.status();
    const pid = status?.state === 'running' ? status.pid : null;
    if (pid !== null && (inode === undefined || isBehind(pid))) await envoy?.admin.call('POST', '/reopen_logs');
    this.#told = new Map([...formerPids, ...(pid === null ? [] : [pid])].map((each) => [each, inode]));
  }
}
