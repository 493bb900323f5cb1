// A team's own config, changed to serve what one arm serves. Only certificates and `tls_params` change.
import { isDeepStrictEqual } from 'node:util';
import { fieldsAt, fieldsOf, isMessage, listOf, messagesOf } from '../fields.ts';
import { type Message, typed } from '../model.ts';
import { type EnvoyConfig, listenersOf, type SplitListener } from '../transform/bootstrap.ts';
import { routingOf, tlsContextOf } from '../transform/routing.ts';
import type { SplitSite } from '../transform/sites.ts';

type Path = readonly (string | number)[];

/** A certificate of the arm, as the team's config is to name it. */
export interface KeptCertificate {
  readonly isRsa: boolean;
  /** Envoy's `TlsCertificate`, with the team's own files. */
  readonly source: Message;
  /** For a filter chain that uses SDS files: this certificate's SDS file, and the folder that Envoy is to watch. */
  readonly secretFile: string;
  readonly watched: string;
}

export interface KeptArm {
  readonly name: string;
  /** By the config's name. */
  readonly certificates: ReadonlyMap<string, KeptCertificate>;
  /** The fields of `tls_params` that the arm sets. */
  readonly tlsParams: Message;
  /** For each entry of a `common_tls_context`, the config's name for its certificate, if it has one. */
  namesIn(context: Message): (string | undefined)[];
}

export interface Detached {
  readonly bootstrap: Message;
  readonly listeners: Message | undefined;
  /** The new SDS files, by path. */
  readonly secrets: ReadonlyMap<string, Message>;
  /** Each chain that was split, with its transport socket as it is to be. */
  readonly chains: readonly { readonly sites: readonly SplitSite[]; readonly socket: unknown }[];
}

const camelCase = (name: string): string => name.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase());

/** A copy with the value at a path changed. Fields keep their spelling, and a lone value counts as a list of one. */
export function changedAt(value: unknown, [step, ...rest]: Path, change: (old: unknown) => unknown): unknown {
  if (step === undefined) return change(value);
  if (typeof step === 'number') {
    return Array.isArray(value)
      ? value.with(step, changedAt(value[step], rest, change))
      : changedAt(value, rest, change);
  }
  const message = isMessage(value) ? value : {};
  const key = camelCase(step) in message ? camelCase(step) : step;
  return { ...message, [key]: changedAt(message[key], rest, change) };
}

/** The path from a transport socket to its `common_tls_context`. */
const commonPathOf = (socket: unknown): Path =>
  fieldsAt(socket, 'typed_config').type_url === undefined
    ? ['typed_config', 'common_tls_context']
    : ['typed_config', 'value', 'common_tls_context'];

/**
 * A filter chain's new list of certificates. Added entries take the place of the first dropped one. If none is dropped,
 * RSA goes first, since Envoy falls back on the first certificate.
 */
function arranged(entries: unknown[], isDropped: boolean[], added: { entry: unknown; isRsa: boolean }[]): unknown[] {
  const of = (isRsa: boolean): unknown[] => added.filter((one) => one.isRsa === isRsa).map(({ entry }) => entry);
  const gap = isDropped.indexOf(true);
  if (gap < 0) return [...of(true), ...entries, ...of(false)];
  return entries.flatMap((entry, index) =>
    index === gap ? [...of(true), ...of(false)] : isDropped[index] ? [] : [entry],
  );
}

class Detaching {
  readonly files = new Map<string, Message>();
  readonly statics = new Map<string, Message>();
  readonly #arm: KeptArm;
  readonly #taken: unknown[];

  constructor(bootstrap: Message, arm: KeptArm) {
    this.#arm = arm;
    this.#taken = messagesOf(fieldsAt(bootstrap, 'static_resources').secrets).map(({ name }) => name);
  }

  /**
   * Adds a secret of the same kind as the filter chain's others, in an SDS file or static, and returns its reference.
   */
  #secretFor(certificate: string, isFromFile: boolean): Message {
    const { source, secretFile, watched } = this.#arm.certificates.get(certificate)!;
    let name = certificate;
    for (let count = 2; this.#taken.includes(name); count++) name = `${certificate}-${count}`;
    if (!isFromFile) return (this.statics.set(name, { name, tls_certificate: source }), { name });
    const tls_certificate = { ...source, watched_directory: { path: watched } };
    const secret = typed('envoy.extensions.transport_sockets.tls.v3.Secret', { name, tls_certificate });
    this.files.set(secretFile, { resources: [secret] });
    return { name, sds_config: { path_config_source: { path: secretFile } } };
  }

  socketFor(sites: readonly SplitSite[]): unknown {
    const { name: arm, certificates, tlsParams } = this.#arm;
    const { chain } = sites[0]!.original;
    const common = fieldsAt(tlsContextOf(chain), 'common_tls_context');
    const field =
      listOf(common.tls_certificates).length > 0 ? 'tls_certificates' : 'tls_certificate_sds_secret_configs';
    const [entries, present] = [listOf(common[field]), this.#arm.namesIn(common)];
    const isFromFile = messagesOf(entries).some(({ sds_config }) => sds_config !== undefined);
    const offered = new Set(sites.flatMap(({ offers }) => offers[arm]!.certificates));
    const added = [...offered]
      .filter((name) => !present.includes(name))
      .map((name) => ({
        entry: field === 'tls_certificates' ? certificates.get(name)!.source : this.#secretFor(name, isFromFile),
        isRsa: certificates.get(name)!.isRsa,
      }));
    const isDropped = present.map(
      (name) => sites.some(({ today }) => today.includes(name!)) && !certificates.has(name!),
    );
    const changes: [Path, unknown][] = Object.entries(tlsParams)
      .filter(([key, value]) => !isDeepStrictEqual(fieldsOf(common.tls_params)[key], value))
      .map(([key, value]) => [['tls_params', key], value]);
    if (added.length > 0 || isDropped.includes(true)) changes.push([[field], arranged(entries, isDropped, added)]);
    const base = commonPathOf(chain.transport_socket);
    return changes.reduce(
      (socket, [path, value]) => changedAt(socket, [...base, ...path], () => value),
      chain.transport_socket,
    );
  }
}

/** A copy of the config that serves `arm`. `split` are the listeners that the transform split in this config. */
export function servingArm(config: EnvoyConfig, split: readonly SplitListener[], arm: KeptArm): Detached {
  const work = new Detaching(config.bootstrap, arm);
  const chains: Detached['chains'][number][] = [];
  const { fixed, discovered } = listenersOf(config);
  const changed = (file: Message, listeners: typeof fixed, base: Path): Message => {
    let result: unknown = file;
    for (const [number, given] of listeners.entries()) {
      const own = split.find(({ place }) => place === given.place)?.sites;
      const places = own ? routingOf(given).chains.map(({ place }) => place) : [];
      for (const [place, sites] of Map.groupBy(own ?? [], ({ original }) => original.place)) {
        const socket = work.socketFor(sites);
        const way = sites[0]!.original.isDefault ? ['default_filter_chain'] : ['filter_chains', places.indexOf(place)];
        result = changedAt(result, [...base, number, ...way, 'transport_socket'], () => socket);
        chains.push({ sites, socket });
      }
    }
    return result as Message;
  };
  const listeners = config.lds && changed(config.lds.response, discovered, ['resources']);
  const bootstrap = changed(config.bootstrap, fixed, ['static_resources', 'listeners']);
  const withSecrets = (old: unknown): unknown[] => [...listOf(old), ...work.statics.values()];
  return {
    bootstrap:
      work.statics.size > 0
        ? (changedAt(bootstrap, ['static_resources', 'secrets'], withSecrets) as Message)
        : bootstrap,
    listeners,
    secrets: work.files,
    chains,
  };
}

/** The bootstrap, reading its listeners from another file. */
export function withListenersIn(bootstrap: Message, file: string): Message {
  const base = ['dynamic_resources', 'lds_config'];
  const way = fieldsAt(bootstrap, ...base).path_config_source ? ['path_config_source', 'path'] : ['path'];
  return changedAt(bootstrap, [...base, ...way], () => file) as Message;
}
