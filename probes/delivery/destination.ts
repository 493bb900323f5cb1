import { rootCertificates } from 'node:tls';
import { dialable, formatAddress, isLoopback, parseAddress } from '../../model/address.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';
import type { Collector } from './collector.ts';
import { recordedEndpoints } from '../../infra/host/endpoints.ts';
import { secretsOf } from '../../infra/host/secrets.ts';
import type { StackStatus } from '../../model/status.ts';
import { readCertificates } from '../../certs/roots.ts';

const tokenVariable = 'FIRSTFLIGHT_COLLECTOR_TOKEN';

function remoteCollector(url: string, config: PartialConfig, env: Environment): Collector {
  const { token_env = config.collector.token_env, ca } = config.probes.collector;
  const { protocol, hostname, username, password } = new URL(url);
  if (username || password)
    throw new InputError(`the collector's URL holds a login; put the token in ${tokenVariable}`);
  if (protocol !== 'https:' && !isLoopback(hostname.replace(/^\[|\]$/g, ''))) {
    throw new InputError(`the collector ${url} is on another machine, so its URL must start with https://`);
  }
  if (token_env === undefined && !env[tokenVariable]) {
    throw new InputError(`the collector needs its token: set ${tokenVariable}, or name probes.collector.token_env`);
  }
  return {
    url,
    token: secretFromEnvironment(env, token_env ?? tokenVariable, 'probes.collector.token_env'),
    tls: ca ? { ca: [...rootCertificates, ...readCertificates(ca, "the collector's root")] } : undefined,
  };
}

/**
 * The collector of this data folder. Call it for each delivery: a restart may move the port, and a renewal changes the
 * certificate.
 */
export function localCollector(config: PartialConfig, env: Environment): Collector {
  const address = parseAddress(recordedEndpoints(config.data_dir).collector ?? '');
  if (!address) throw new Error('its address is not recorded in the data folder');
  const { tls } = config.collector;
  return {
    url: `${tls ? 'https' : 'http'}://${formatAddress(dialable(address))}`,
    token: secretsOf(config, env).collectorToken,
    // Its certificate is for the name that other machines use. Here, that very certificate is the one to trust.
    tls: tls && {
      ca: readCertificates(tls.chain, "the collector's chain")[0],
      allowPartialTrustChain: true,
      checkServerIdentity: () => undefined,
    },
  };
}

/** Where results go: the named collector, else that of the stack in this data folder, else nowhere. */
export function destinationOf(
  config: PartialConfig,
  env: Environment,
  status: StackStatus | undefined,
): (() => Collector) | undefined {
  const { url } = config.probes.collector;
  if (url !== undefined) {
    const collector = remoteCollector(url, config, env);
    return () => collector;
  }
  const hasStack = status !== undefined || config.edge !== undefined;
  if (!hasStack || recordedEndpoints(config.data_dir).collector === undefined) return undefined;
  // Called once now, so that a missing token is an input error and not a later outage.
  localCollector(config, env);
  return () => localCollector(config, env);
}
