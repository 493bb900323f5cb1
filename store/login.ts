import { dialable, formatAddress, parseAddress } from '../model/address.ts';
import type { PartialConfig } from '../model/config/index.ts';
import { CheckError } from '../model/errors.ts';
import { type Environment, Secret, secretFromEnvironment } from '../model/secret.ts';
import { recordedEndpoints } from '../infra/host/endpoints.ts';
import { localSecret } from '../infra/host/secrets.ts';

/** `admin` owns the schema, `ingest` may only deliver records, and `reader` may only read the public views. */
export type Access = 'admin' | 'ingest' | 'reader';

export interface Login {
  readonly url: string;
  readonly user: string;
  readonly password: Secret;
}

export function embeddedPassword(config: PartialConfig, access: Access | 'edge'): Secret {
  return localSecret(config.data_dir, `store-${access}`);
}

/** False where the config names a variable for the password, and this machine does not set it. */
export function hasLogin({ store }: PartialConfig, env: Environment, access: Access): boolean {
  const { password_env } = (access === 'admin' ? undefined : store[access]) ?? store;
  return password_env === undefined || Boolean(env[password_env]);
}

export function loginOf(config: PartialConfig, env: Environment, access: Access): Login {
  const { store } = config;
  if (store.url === undefined) {
    const address = store.listen ?? parseAddress(recordedEndpoints(config.data_dir).store ?? '');
    if (!address) throw new CheckError('the embedded store is not running', 'Start it with: firstflight up');
    return {
      url: `http://${formatAddress(dialable(address))}`,
      user: access,
      password: embeddedPassword(config, access),
    };
  }
  const own = access === 'admin' ? undefined : store[access];
  const { user = 'default', password_env } = own ?? store;
  const key = own ? `store.${access}.password_env` : 'store.password_env';
  return {
    url: store.url,
    user,
    password: password_env ? secretFromEnvironment(env, password_env, key) : new Secret(''),
  };
}
