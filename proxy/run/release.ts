// Which Envoy a binary is, and whether it takes a config.
import { lastLines, run, type RunOptions } from '../../infra/process/child.ts';
import { InputError } from '../../model/errors.ts';

export interface EnvoyRelease {
  /** Such as 1.40.2. */
  readonly version: string;
  readonly minor: number;
}

/**
 * The oldest supported minor release. Older ones cannot load a module's formatter. `attach` tests newer ones in its
 * trial.
 */
const oldestMinor = 39;

/** Parses the output of `envoy --version`. Refuses a release that is too old. */
export function parseRelease(text: string, binary: string): EnvoyRelease {
  const [, version, minor] = /\/(1\.(\d+)\.\d+[\w.-]*)\//.exec(text) ?? [];
  if (version === undefined) throw new InputError(`${binary} does not say which release of Envoy it is`);
  if (Number(minor) >= oldestMinor) return { version, minor: Number(minor) };
  throw new InputError(
    `${binary} is Envoy ${version}, and firstflight needs 1.${oldestMinor} or later`,
    'Upgrade it, or name another binary in FIRSTFLIGHT_ENVOY.',
  );
}

export async function releaseOf(binary: string): Promise<EnvoyRelease> {
  return parseRelease((await run(binary, ['--version'])).stdout, binary);
}

/**
 * Arguments that name the node. SDS needs one, and a team may give theirs on the command line and not in the config.
 */
export const nodeArguments = ['--service-node', 'firstflight', '--service-cluster', 'firstflight'];

/** Why Envoy ended, from its output. It may quote the whole config, keys and all, before it gives the cause. */
export function causeIn(output: string): string {
  const cause = /error (?:`(.*)` )?initializing config(?:uration)? '.*?'(?:: (.*))?/s.exec(output);
  const text = (cause?.[1] ?? cause?.[2]?.split('\n')[0] ?? lastLines(output, 1)).trim();
  return text.length > 600 ? `…${text.slice(-400)}` : text;
}

/** Why `--mode validate` refuses the file, if it does. That mode loads no secret, and no cluster from a file. */
export async function refusalOf(binary: string, file: string, options: RunOptions): Promise<string | undefined> {
  const args = ['--mode', 'validate', '--log-level', 'error', '--config-path', file, ...nodeArguments];
  const { code, stderr } = await run(binary, args, { ...options, mayFail: true, timeoutMs: 600_000 });
  return code === 0 ? undefined : causeIn(stderr);
}
