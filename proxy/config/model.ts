import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { type TlsSettings, tlsSettings } from '../../model/tls.ts';

/** What the edge needs to know of a certificate. */
export interface EdgeCertificate {
  /** As `cert_key` shows it. */
  readonly keyType: string;
  readonly names: readonly string[];
  readonly chainFile: string;
  readonly keyFile: string;
  /** Envoy reads both files again when something is moved into this folder. */
  readonly watchedDirectory: string;
}

export type EdgeRecorder =
  | { readonly kind: 'module'; readonly file: string }
  | { readonly kind: 'stock' }
  /** Control alone, with no split and no record: the baseline for what firstflight costs. */
  | { readonly kind: 'none' };

/** All that the experiment's part of Envoy's config depends on. Paths are as Envoy sees them. */
export interface ExperimentModel {
  readonly config: Pick<Config, 'hostname' | 'aliases' | 'edge' | 'experiment' | 'rollout'>;
  readonly edgeName: string;
  /** By arm. An arm that is left out has no probe port. */
  readonly probes: Readonly<Record<string, Address>>;
  readonly beacon?: Address | undefined;
  /** By the config's name. */
  readonly certificates: Readonly<Record<string, EdgeCertificate>>;
  readonly recorder: EdgeRecorder;
  /** 38 for Envoy 1.38. Left out: the newest that is supported. */
  readonly envoyMinor?: number | undefined;
  /** Holds `sds/` and `state/`. It stands inside a format string, so it may contain none of `:`, `)` and `%`. */
  readonly dir: string;
  readonly logFile: string;
}

/** firstflight's own edge: the experiment, and a reverse proxy to put it on. */
export interface EdgeModel extends ExperimentModel {
  readonly listen: Address;
  /** The origin of the site. */
  readonly upstream: string;
  /** The roots for an HTTPS upstream. */
  readonly upstreamCaFile: string;
  readonly adminSocket: string;
}

export function envoyHas(model: ExperimentModel, minor: number): boolean {
  return (model.envoyMinor ?? Infinity) >= minor;
}

/** A part of Envoy's config. */
export type Message = Record<string, unknown>;

export function typed(type: string, fields: Message = {}): Message {
  return { '@type': `type.googleapis.com/${type}`, ...fields };
}

/** `type` is below `envoy.extensions`. */
export function extension(name: string, type: string, fields: Message = {}): Message {
  return { name, typed_config: typed(`envoy.extensions.${type}`, fields) };
}

export function seconds(ms: number): string {
  return `${ms / 1000}s`;
}

export function armTls({ edge, experiment }: ExperimentModel['config'], arm: string): TlsSettings {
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
  /** By the config's name, RSA first: when nothing fits a client, Envoy serves the first. */
  readonly certificates: readonly string[];
  /** Envoy's `tls_params`. */
  readonly tlsParams: Message;
  /** Clients that Envoy's choice of the ECDSA certificate would break are sent to a chain with RSA alone. */
  readonly steers: boolean;
}

/** One filter chain of the experiment: the connections that are served and recorded alike. */
export interface ArmChain {
  /** The arm that is recorded. */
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
  chain: 'firstflight.chain',
  network: 'firstflight.network',
  unit: 'firstflight.unit',
  stamp: 'firstflight.stamp',
  tls: 'firstflight.tls',
  resumed: 'firstflight.resumed',
  acceptedAt: 'firstflight.accepted_at',
  helloAt: 'firstflight.hello_at',
  doneAt: 'firstflight.done_at',
} as const;

export function fromState(key: string): string {
  return `%FILTER_STATE(${key}:PLAIN)%`;
}

export function stateValue(key: string, format: string, formatters?: Message[]): Message {
  return {
    object_key: key,
    factory_key: 'envoy.string',
    format_string: { text_format_source: { inline_string: format }, formatters },
  };
}

export function setOnAccept(...values: Message[]): Message {
  const type = 'filters.listener.set_filter_state.v3.Config';
  return extension('envoy.filters.listener.set_filter_state', type, { on_accept: values });
}

export function setAfterHandshake(...values: Message[]): Message {
  const type = 'filters.network.set_filter_state.v3.Config';
  return extension('envoy.filters.network.set_filter_state', type, { on_downstream_tls_handshake: values });
}

export function setOnConnection(...values: Message[]): Message {
  const type = 'filters.network.set_filter_state.v3.Config';
  return extension('envoy.filters.network.set_filter_state', type, { on_new_connection: values });
}

/** What a way of recording adds to a listener. */
export interface Recording {
  /** Before the listener's own filters, such as the one that reads a PROXY header. */
  readonly firstListenerFilters: Message[];
  /** Whether it takes the JA4 from Envoy's TLS inspector. */
  readonly needsInspector: boolean;
  /** After the listener's own filters. With the inspector, they hold a connection until its ClientHello is whole. */
  lastListenerFilters(chains: readonly ArmChain[]): Message[];
  networkFilters(chain: ArmChain): Message[];
  readonly httpFilters: Message[];
  /** When `requestLog` needs Envoy to log a request, besides at its end. */
  readonly requestMoment: 'DownstreamStart' | 'DownstreamPeriodic';
  /** Logs a connection at its first request. */
  readonly requestLog: Message;
  /** Logs a connection that is not HTTP as one that had a request. */
  dataLog(filter: Message): Message;
  /** Logs a connection at its close; without the filter, every one. The store prefers a record with a request. */
  closeLog(inOurChains?: Message): Message;
}

/** The TLS version, cipher and group. Envoy 1.38 cannot name the group. */
export function negotiated(model: ExperimentModel): string {
  return `%DOWNSTREAM_TLS_VERSION% %DOWNSTREAM_TLS_CIPHER% ${envoyHas(model, 39) ? '%DOWNSTREAM_TLS_GROUP%' : '-'}`;
}

/** How often Envoy logs what is still open, where a recording asks for that. */
export const flushInterval = '3s';

/** Passes the first periodic log of something that stays open, and none after it. */
export const isYoung = {
  duration_filter: { comparison: { op: 'LE', value: { default_value: 5900, runtime_key: 'firstflight.young' } } },
};

export function fileLog(model: ExperimentModel, format: Message, filter?: Message): Message {
  const fields = { path: model.logFile, log_format: format };
  return { ...extension('envoy.access_loggers.file', 'access_loggers.file.v3.FileAccessLog', fields), filter };
}
