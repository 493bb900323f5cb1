// Which Envoy a binary is.
import { run } from '../../infra/process/child.ts';
import { InputError } from '../../model/errors.ts';

export interface EnvoyRelease {
  /** Such as 1.40.2. */
  readonly version: string;
  readonly minor: number;
  /** Why the module cannot be used with it, if it cannot. */
  readonly moduleObstacle: string | undefined;
}

/** The minor versions of Envoy 1 that are tested. */
export const supportedEnvoys = { oldest: 38, newest: 40 };
/** 1.38 cannot load a log formatter from a module. */
const oldestWithModule = 39;

/** From what `envoy --version` prints. Refuses a release that is too old. */
export function parseRelease(text: string, binary: string): EnvoyRelease {
  const [, version, minorText] = /\/(1\.(\d+)\.\d+[\w.-]*)\//.exec(text) ?? [];
  if (version === undefined) throw new InputError(`${binary} does not say which release of Envoy it is`);
  const { oldest, newest } = supportedEnvoys;
  const minor = Number(minorText);
  if (minor < oldest) {
    throw new InputError(
      `${binary} is Envoy ${version}, and firstflight needs 1.${oldest} to 1.${newest}`,
      'Upgrade it, or name another binary in FIRSTFLIGHT_ENVOY.',
    );
  }
  // The module repeats Envoy's choice of certificate, which another release or TLS library may make differently.
  const fits = minor >= oldestWithModule && minor <= newest && /\/BoringSSL\s*$/.test(text);
  const needs = `the module needs Envoy 1.${oldestWithModule} to 1.${newest} with BoringSSL`;
  return {
    version,
    minor,
    moduleObstacle: fits ? undefined : `${needs}, and this is ${text.trim().split('/').slice(-4).join(' ')}`,
  };
}

export async function releaseOf(binary: string): Promise<EnvoyRelease> {
  return parseRelease((await run(binary, ['--version'])).stdout, binary);
}
