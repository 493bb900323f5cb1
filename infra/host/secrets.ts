import { randomBytes } from 'node:crypto';
import { linkSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../files.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { codeOf, InputError } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import { type Environment, Secret, secretFromEnvironment } from '../../model/secret.ts';

/** The secret in the data folder's `secrets/NAME`, made on first use. Two processes that race get the same one. */
export function localSecret(dataDir: string, name: string): Secret {
  const path = join(layoutOf(dataDir).secrets, name);
  const existing = readIfPresent(path);
  if (existing !== undefined) return new Secret(existing.trim());
  const draft = `${path}.${process.pid}`;
  writeAtomically(draft, `${randomBytes(32).toString('hex')}\n`);
  try {
    linkSync(draft, path);
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  } finally {
    rmSync(draft);
  }
  return new Secret(readFileSync(path, 'utf8').trim());
}

export interface Secrets {
  readonly collectorToken: Secret;
}

/** The secrets of a config. Each is read on first use, so a machine needs only those of the roles that it runs. */
export function secretsOf(config: PartialConfig, env: Environment): Secrets {
  return {
    get collectorToken() {
      const variable = config.collector.token_env;
      if (variable === undefined) return localSecret(config.data_dir, 'collector-token');
      const token = secretFromEnvironment(env, variable, 'collector.token_env').reveal().trim();
      // The collector would take the first word alone as the token.
      if (!/^[!-~]+$/.test(token))
        throw new InputError(`${variable} must be one word of ASCII characters, with no spaces`);
      return new Secret(token);
    },
  };
}
