// What every experiment runs in: a scratch folder, the cores, the rounds, and whatever must be stopped afterwards.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { cpus, release, tmpdir } from 'node:os';
import { join } from 'node:path';
import { busyShare } from '../infra/process/busy.ts';
import { taskset } from '../infra/tools/bench.ts';
import type { Toolbox } from '../infra/tools/toolbox.ts';
import { CheckError, InputError } from '../model/errors.ts';

export interface Effort {
  readonly rounds: number;
  /** How long one case runs in one round. */
  readonly runMs: number;
  readonly quick: boolean;
}

export interface LabOptions extends Effort {
  readonly toolbox: Toolbox;
  readonly progress: (message: string) => void;
  readonly signal?: AbortSignal;
}

export interface Machine {
  readonly cpu: string;
  readonly cores: number;
  readonly kernel: string;
  /** The share of all cores that was in use just before the first run. */
  readonly busy_before: number;
}

/** `0-2,5` gives 0, 1, 2 and 5. */
export function parseCores(list: string): number[] {
  return list.split(',').flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  });
}

export class Lab {
  readonly toolbox: Toolbox;
  readonly effort: Effort;
  readonly signal: AbortSignal;
  readonly progress: (message: string) => void;
  readonly machine: Machine;
  /** Command prefixes that pin the server to one core, and everything else to the others. */
  readonly onServerCore: readonly string[];
  readonly onClientCores: readonly string[];
  readonly clientThreads: number;
  readonly #warnings = new Map<string, string>();
  readonly #cleanUps: (() => unknown)[] = [];

  constructor(options: LabOptions, pin: string, busy: number) {
    const { rounds, runMs, quick } = options;
    this.toolbox = options.toolbox;
    this.effort = { rounds, runMs, quick };
    this.signal = options.signal ?? new AbortController().signal;
    this.progress = options.progress;
    const cores = parseCores(/^Cpus_allowed_list:\s*(\S+)/m.exec(readFileSync('/proc/self/status', 'utf8'))![1]!);
    this.machine = { cpu: cpus()[0]?.model ?? 'unknown', cores: cores.length, kernel: release(), busy_before: busy };
    this.onServerCore = [pin, '-c', String(cores.at(-1))];
    this.onClientCores = [pin, '-c', (cores.length > 1 ? cores.slice(0, -1) : cores).join(',')];
    this.clientThreads = Math.max(1, Math.min(4, cores.length - 2));
    if (cores.length === 1)
      this.warn('The client shares the only core with the server. Use the figures per CPU-second.');
    if (busy > 0.25) {
      this.warn(`This machine was already ${Math.round(busy * 100)}% busy. That harms times more than CPU costs.`);
    }
  }

  get warnings(): string[] {
    return [...this.#warnings.values()];
  }

  /** Adds a warning, unless there is one already that differs only in its numbers. */
  warn(message: string, about = ''): void {
    const key = about + message.replace(/\d+/g, '');
    if (!this.#warnings.has(key)) this.#warnings.set(key, about ? `${about}: ${message}` : message);
  }

  /** Makes a folder that only this user can read, and removes it at the end. */
  makeDir(): string {
    const dir = mkdtempSync(join(tmpdir(), 'firstflight-bench-'));
    const remove = (): void => rmSync(dir, { recursive: true, force: true, maxRetries: 3 });
    // It may hold a copy of the user's key, so a second Ctrl-C must remove it too.
    process.setMaxListeners(0).once('exit', remove);
    this.defer(() => (process.off('exit', remove), remove()));
    return dir;
  }

  defer(cleanUp: () => unknown): void {
    this.#cleanUps.push(cleanUp);
  }

  /** Runs `work`, then the clean-ups that it deferred, last first. */
  async scoped<T>(work: () => Promise<T>): Promise<T> {
    const earlier = this.#cleanUps.length;
    try {
      return await work();
    } finally {
      for (const cleanUp of this.#cleanUps.splice(earlier).reverse()) await cleanUp();
    }
  }

  stopIfInterrupted(): void {
    if (this.signal.aborted) throw new CheckError('interrupted, so there is no result');
  }

  /** Runs every case once in each round, in alternating order so that drift favours none. Gives each case's rounds. */
  async interleave<Case, Run>(
    title: string,
    cases: readonly Case[],
    run: (each: Case, round: number) => Promise<Run>,
    rounds = this.effort.rounds,
  ): Promise<Run[][]> {
    const results = cases.map((): Run[] => []);
    const started = Date.now();
    let reported = started;
    const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
    this.progress(`${title}: ${counted(cases.length, 'case')}, ${counted(rounds, 'round')}`);
    for (let round = 0, done = 0; round < rounds; round++) {
      for (const [index, each] of round % 2 === 0 ? cases.entries() : [...cases.entries()].reverse()) {
        results[index]!.push(await run(each, round));
        this.stopIfInterrupted();
        const share = ++done / (rounds * cases.length);
        if (Date.now() - reported < 10_000 || share === 1) continue;
        reported = Date.now();
        const leftS = Math.ceil((((reported - started) / share) * (1 - share)) / 1000);
        this.progress(`  ${Math.round(share * 100)}%, about ${leftS} s left`);
      }
    }
    return results;
  }
}

export async function withLab<T>(options: LabOptions, work: (lab: Lab) => Promise<T>): Promise<T> {
  if (process.platform !== 'linux') throw new InputError('bench needs Linux');
  await options.toolbox.awaitBuilds();
  const lab = new Lab(options, await options.toolbox.ensure(taskset), await busyShare());
  try {
    return await lab.scoped(() => work(lab));
  } catch (error) {
    // Ctrl-C also reaches the load generator, so an error from it is only the interruption.
    lab.stopIfInterrupted();
    throw error;
  }
}
