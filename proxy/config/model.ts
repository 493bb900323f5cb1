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

/** All that Envoy's config depends on. Paths are as Envoy sees them. */
export interface EdgeModel {
  readonly config: Pick<Config, 'hostname' | 'edge' | 'experiment'>;
  readonly edgeName: string;
  readonly listen: Address;
  /** By arm. An arm that is left out has no probe port. */
  readonly probes: Readonly<Record<string, Address>>;
  /** The origin of the site. */
  readonly upstream: string;
  /** The roots for an HTTPS upstream. */
  readonly upstreamCaFile: string;
  readonly beacon?: Address | undefined;
  /** By the config's name. */
  readonly certificates: Readonly<Record<string, EdgeCertificate>>;
  readonly recorder: EdgeRecorder;
  /** Holds `sds/` and `state/`. It stands inside a format string, so it may contain none of `:`, `)` and `%`. */
  readonly dir: string;
  readonly logFile: string;
  readonly adminSocket: string;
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

/** One filter chain: the connections that are served and recorded alike. */
export interface ArmChain {
  /** The arm that is recorded. */
  readonly arm: string;
  /** The arm whose certificates and TLS settings it has. */
  readonly servedAs: string;
  readonly source: 'visitor' | 'probe';
}

/** Names of a connection's filter state. The module uses the same ones. */
export const state = {
  id: 'firstflight.id',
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

/** What a way of recording adds to a listener. */
export interface Recording {
  /** Before the PROXY header is read. */
  readonly firstListenerFilters: Message[];
  /** These hold the connection until its ClientHello is whole. */
  readonly inspectors: Message[];
  networkFilters(chain: ArmChain): Message[];
  readonly httpFilters: Message[];
  /** Fields of the HTTP connection manager, which log a connection at its first request. */
  httpLog(chain: ArmChain): Message;
  /** Logs, at their close, the connections that had no request. */
  readonly listenerLog: Message[];
}

export const negotiated = stateValue(
  state.tls,
  '%DOWNSTREAM_TLS_VERSION% %DOWNSTREAM_TLS_CIPHER% %DOWNSTREAM_TLS_GROUP%',
);

export function fileLog(model: EdgeModel, format: Message, filter?: Message): Message {
  const fields = { path: model.logFile, log_format: format };
  return { ...extension('envoy.access_loggers.file', 'access_loggers.file.v3.FileAccessLog', fields), filter };
}
