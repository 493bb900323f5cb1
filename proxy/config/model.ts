import { createHash } from 'node:crypto';
import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { type TlsSettings, tlsSettings } from '../../model/tls.ts';

/** What the edge needs to know of a certificate. */
export interface EdgeCertificate {
  /** The key type, as the `cert_key` column shows it. */
  readonly keyType: string;
  readonly names: readonly string[];
}

/** All that the experiment's part of Envoy's config depends on. Paths are as Envoy sees them. */
export interface ExperimentModel {
  readonly config: Pick<Config, 'hostname' | 'aliases' | 'experiment'> & {
    readonly rollout: Pick<Config['rollout'], 'arm'>;
    readonly collector: Pick<Config['collector'], 'log_limit'>;
  };
  /** The edge's name. It is empty in a config that many pods share. */
  readonly edgeName: string;
  /** The probe ports, by arm. An arm that is left out has none. */
  readonly probes: Readonly<Record<string, Address>>;
  readonly beacon?: Address | undefined;
  /** The certificates, by their names in the config. */
  readonly certificates: Readonly<Record<string, EdgeCertificate>>;
  /**
   * The chain files of configured certificates that no arm uses, by name. A filter chain that serves one is split too.
   */
  readonly former?: Readonly<Record<string, string>> | undefined;
  /** 39 for Envoy 1.39. */
  readonly envoyMinor: number;
  /** The shared folder, the folder for the records, and the module's file. */
  readonly dir: string;
  readonly records: string;
  readonly module: string;
}

/** firstflight's own edge: the experiment, and a reverse proxy to put it on. */
export interface EdgeModel extends ExperimentModel {
  readonly config: ExperimentModel['config'] & Pick<Config, 'edge'>;
  readonly listen: Address;
  /** The origin of the site. */
  readonly upstream: string;
  /** The roots for an HTTPS upstream. */
  readonly upstreamCaFile: string;
  readonly adminSocket: string;
}

/** A copy with only an ExperimentModel's fields. It holds no key or secret, so it can be saved in the shared folder. */
export function experimentPartOf(model: ExperimentModel): ExperimentModel {
  const { edgeName, probes, beacon, former, envoyMinor, dir, records, module } = model;
  const { hostname, aliases, experiment, rollout, collector } = model.config;
  const config = {
    hostname,
    aliases,
    experiment,
    rollout: { arm: rollout.arm },
    collector: { log_limit: collector.log_limit },
  };
  const described = Object.entries(model.certificates).map(
    ([name, { keyType, names }]) => [name, { keyType, names }] as const,
  );
  return {
    config,
    edgeName,
    probes,
    beacon,
    certificates: Object.fromEntries(described),
    former,
    envoyMinor,
    dir,
    records,
    module,
  };
}

export const digestOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 16);

/** A part of Envoy's config. */
export type Message = Record<string, unknown>;

export function typed(type: string, fields: Message = {}): Message {
  return { '@type': `type.googleapis.com/${type}`, ...fields };
}

/** An extension with its `typed_config`. `type` is relative to `envoy.extensions`. */
export function extension(name: string, type: string, fields: Message = {}): Message {
  return { name, typed_config: typed(`envoy.extensions.${type}`, fields) };
}

export function seconds(ms: number): string {
  return `${ms / 1000}s`;
}

export function armTls({ edge, experiment }: EdgeModel['config'], arm: string): TlsSettings {
  const settings = tlsSettings(edge.tls, experiment.arms[arm]?.tls);
  if (settings.min_version > settings.max_version) {
    throw new InputError(
      `experiment.arms.${arm} allows no TLS version: tls.min_version is ${settings.min_version} ` +
        `and tls.max_version is ${settings.max_version}`,
    );
  }
  return settings;
}

/** What one arm has to offer a client that asks for one site. */
export interface Offer {
  /** The certificates' names in the config. RSA comes first, since Envoy serves the first when none fits a client. */
  readonly certificates: readonly string[];
  /** Envoy's `tls_params`. */
  readonly tlsParams: Message;
  /**
   * Whether to steer: clients that would fail on the ECDSA certificate that Envoy picks go to an RSA-only filter chain.
   */
  readonly steers: boolean;
}

/** One filter chain of the experiment: the connections that are served and recorded alike. */
export interface ArmChain {
  readonly arm: string;
  readonly source: 'visitor' | 'probe';
  readonly offer: Offer;
  /** Each arm's offer for the same site. */
  readonly offers: Readonly<Record<string, Offer>>;
}

/** Names of a connection's filter state. The module uses the same ones. */
export const state = {
  id: 'firstflight.id',
  arm: 'firstflight.arm',
  tags: 'firstflight.tags',
  tls: 'firstflight.tls',
  resumed: 'firstflight.resumed',
} as const;

export function fromState(key: string): string {
  return `%FILTER_STATE(${key}:PLAIN)%`;
}
