// Asks the team's own Envoy binary whether it takes a config.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeAtomically } from '../../../infra/files.ts';
import type { Surroundings } from '../../../infra/host/part.ts';
import { lastLines, run } from '../../../infra/process/child.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import { forValidation } from '../../config/attach.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import { type EnvoyRelease, releaseOf } from '../release.ts';
import type { AttachedPaths } from './folder.ts';

export interface Validator {
  readonly binary: string;
  readonly release: EnvoyRelease;
  /** Such as `Envoy 1.40.2`. */
  readonly name: string;
  /** Why Envoy refuses the config, if it does. */
  refusalOf(config: EnvoyConfig): Promise<string | undefined>;
}

/** The binary in FIRSTFLIGHT_ENVOY, else the one on PATH, whichever release that is, else the pinned one. */
export async function findValidator(
  { env, toolbox }: Surroundings,
  { dir, workdir }: AttachedPaths,
): Promise<Validator> {
  const binary = (env[envoy.setting] ? undefined : toolbox.which('envoy')) ?? (await toolbox.ensure(envoy));
  const release = await releaseOf(binary);
  async function refusalOf(config: EnvoyConfig): Promise<string | undefined> {
    const file = join(dir, `validate-${process.pid}.json`);
    writeAtomically(file, JSON.stringify(forValidation(config)));
    try {
      // A team may name its node on the command line, and secrets need one.
      const node = ['--service-node', 'validate', '--service-cluster', 'validate'];
      const args = ['--mode', 'validate', '--log-level', 'error', '--config-path', file, ...node];
      const { code, stderr } = await run(binary, args, { cwd: workdir, env, mayFail: true, timeoutMs: 600_000 });
      if (code === 0) return undefined;
      const cause = /error initializing configuration '.*?': (.*)/.exec(stderr)?.[1] ?? lastLines(stderr, 1);
      // Envoy may quote the whole config, keys and all, before it gives the cause.
      return cause.length > 600 ? `…${cause.slice(-400)}` : cause;
    } finally {
      rmSync(file);
    }
  }
  return { binary, release, name: `Envoy ${release.version}`, refusalOf };
}
