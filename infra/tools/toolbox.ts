import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { CheckError, InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { tryLock } from '../process/lock.ts';

/** A program or library that firstflight needs and does not contain. */
export interface Tool {
  readonly name: string;
  /** The environment variable that names the user's own copy. */
  readonly setting: string;
  /** Its path, if it is on PATH in a version that fits, or in the cache. Changes nothing. */
  find(toolbox: Toolbox): Promise<string | undefined>;
  /** Why this machine cannot install it, with the exact command that would help. */
  obstacle(toolbox: Toolbox): Promise<string | undefined>;
  install(toolbox: Toolbox): Promise<void>;
}

export const installTimeoutMs = 30 * 60_000;

/** How long a failed install is remembered. Callers share one failure, and a long-running `up` then tries again. */
const failureKeptMs = 60_000;

/** Finds tools: from a setting, else on PATH, else by a pinned install into the user's cache folder. */
export class Toolbox {
  readonly env: Environment;
  readonly cacheDir: string;
  readonly progress: (message: string) => void;
  readonly #ensured = new Map<string, Promise<string>>();

  constructor(env: Environment, progress: (message: string) => void) {
    this.env = env;
    this.cacheDir = resolve(
      env.FIRSTFLIGHT_CACHE || join(env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'firstflight'),
    );
    this.progress = progress;
  }

  /** Looks on PATH, and in the places where an ordinary user's PATH misses servers and toolchains. */
  which(...commands: string[]): string | undefined {
    return this.everywhere(...commands)[0];
  }

  /** Every copy, in the order of `which`. */
  everywhere(...commands: string[]): string[] {
    const extra = ['/usr/sbin', '/sbin', '/usr/local/go/bin', join(homedir(), '.cargo/bin')];
    const folders = [...(this.env.PATH ?? '').split(delimiter).filter(Boolean), ...extra];
    return commands.flatMap((command) => folders.map((folder) => resolve(folder, command))).filter(isExecutable);
  }

  /** The tool's path, without installing it. */
  async find(tool: Tool): Promise<string | undefined> {
    const chosen = this.env[tool.setting];
    if (!chosen) return tool.find(this);
    const path = chosen.includes('/') ? resolve(chosen) : this.which(chosen);
    if (path === undefined || !existsSync(path))
      throw new InputError(`${tool.setting} is ${chosen}, which does not exist`);
    return path;
  }

  /** The tool's path, after installing it if need be. Calls for different tools run in parallel. */
  ensure(tool: Tool): Promise<string> {
    const known = this.#ensured.get(tool.name);
    if (known) return known;
    const path = this.#ensure(tool);
    this.#ensured.set(tool.name, path);
    path.catch(() => setTimeout(() => this.#ensured.delete(tool.name), failureKeptMs).unref());
    return path;
  }

  /**
   * Installs all in parallel. If a needed tool cannot be installed, it downloads nothing, and the error also names the
   * optional ones that cannot, so that the user can get them all at once. An optional tool's failed install is reported
   * when that tool is next asked for.
   */
  async ensureAll(needed: readonly Tool[], optional: readonly Tool[] = []): Promise<void> {
    const problems = await Promise.all(needed.map((tool) => this.#problemWith(tool)));
    if (problems.some(Boolean)) {
      problems.push(...(await Promise.all(optional.map((tool) => this.#problemWith(tool).catch(() => undefined)))));
      const settings = [...needed, ...optional].filter((_, index) => problems[index]).map(({ setting }) => setting);
      throw new CheckError(problems.filter(Boolean).join('\n'), `Or set ${settings.join(', ')} to your own copy.`);
    }
    const ensure = (tool: Tool): Promise<string> => this.ensure(tool);
    await Promise.all([...needed.map(ensure), Promise.allSettled(optional.map(ensure))]);
  }

  async #problemWith(tool: Tool): Promise<string | undefined> {
    const obstacle = (await this.find(tool)) === undefined ? await tool.obstacle(this) : undefined;
    return obstacle && `${tool.name} is missing. ${obstacle}`;
  }

  /** Runs `work` while no other firstflight on this machine does work of that name. */
  async exclusively<T>(name: string, work: () => Promise<T>): Promise<T> {
    const lock = await tryLock(join(this.cacheDir, `${name}.lock`), installTimeoutMs);
    if (!lock) throw new CheckError(`another firstflight is still installing ${name}`);
    try {
      return await work();
    } finally {
      lock.release();
    }
  }

  /** For a command that times things: waits while any firstflight with this cache builds a tool, on the same cores. */
  async awaitBuilds(): Promise<void> {
    const entries = existsSync(this.cacheDir) ? readdirSync(this.cacheDir) : [];
    const partial = entries.filter((entry) => entry.endsWith('.partial'));
    for (const name of entries.flatMap((entry) => /^(.+)\.lock$/.exec(entry)?.[1] ?? [])) {
      if (!partial.some((folder) => folder.startsWith(`${name}-`))) continue;
      // An install that was interrupted has left its folder, and holds no lock.
      const free = await tryLock(join(this.cacheDir, `${name}.lock`));
      free?.release();
      if (free) continue;
      this.progress(`Waiting until ${name} is installed, since that would disturb the timings`);
      await this.exclusively(name, async () => {});
    }
  }

  async #ensure(tool: Tool): Promise<string> {
    const found = await this.find(tool);
    if (found !== undefined) return found;
    const obstacle = await tool.obstacle(this);
    if (obstacle)
      throw new CheckError(`${tool.name} is missing. ${obstacle}`, `Or set ${tool.setting} to your own copy.`);
    return this.exclusively(tool.name, async () => {
      if ((await tool.find(this)) === undefined) {
        const started = Date.now();
        this.progress(`Installing ${tool.name}`);
        await tool.install(this);
        this.progress(`Installed ${tool.name} in ${Math.round((Date.now() - started) / 1000)} s`);
      }
      const path = await tool.find(this);
      if (path === undefined) throw new CheckError(`${tool.name} was installed, but cannot be found`);
      return path;
    });
  }
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
