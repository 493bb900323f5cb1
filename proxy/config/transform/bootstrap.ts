// Adds the experiment to an Envoy config: a team's, or that of firstflight's own edge. The input is never changed.
import { InputError } from '../../../model/errors.ts';
import { fieldsAt, fieldsOf, kindOf, listOf, mapMessages } from '../fields.ts';
import { digestOf, type ExperimentModel, type Message } from '../model.ts';
import { isPredictable, moduleLoader, processSettings } from '../module.ts';
import { beaconCluster, takesBeaconRoute } from './beacon.ts';
import { managerOf } from './filters.ts';
import type { Host } from './host.ts';
import { probedSites, probeListener, splitListener } from './listener.ts';
import { chainThatSpeaksFirst, hiddenRouting, isQuic, type PlacedListener, placed } from './routing.ts';
import { lacksAddresses, type Routing, routingOf, tlsContextOf } from './routing.ts';
import { experimentNames, nameGroups, type SplitSite, sitesOf } from './sites.ts';

export interface EnvoyConfig {
  readonly bootstrap: Message;
  /** The bootstrap's path, for error messages. */
  readonly file?: string;
  /** The file that `lds_config` names, and its content. */
  readonly lds?: { readonly file: string; readonly response: Message } | undefined;
}

export interface SplitListener {
  readonly listener: Message;
  readonly place: string;
  readonly sites: readonly SplitSite[];
}

export interface Transformed {
  readonly bootstrap: Message;
  /** A digest that identifies this config. Each Envoy process reports the mark of the one that it runs. */
  readonly mark: string;
  /** The content that replaces the LDS file's, and the symlink through which Envoy must read it. */
  readonly lds: { readonly response: Message; readonly link: string } | undefined;
  readonly split: readonly SplitListener[];
  /** A sentence for each thing that the experiment cannot observe or cannot leave unchanged. */
  readonly warnings: readonly string[];
}

export function listenersOf({ bootstrap, file, lds }: EnvoyConfig): Record<'fixed' | 'discovered', PlacedListener[]> {
  return {
    fixed: placed(fieldsAt(bootstrap, 'static_resources').listeners, `${file}: static_resources.listeners`),
    discovered: placed(fieldsOf(lds?.response).resources, `${lds?.file}: resources`),
  };
}

/** Filters that keep a count or a budget. Each copy of a chain has its own. */
const counting = ['LocalRateLimit', 'ConnectionLimit', 'BandwidthLimit', 'AdaptiveConcurrency', 'AdmissionControl'];

function warningsAbout(model: ExperimentModel, { original: { chain, place }, offers }: SplitSite): string[] {
  const kinds = new Set<string>();
  mapMessages(chain.filters, (message) => (kinds.add(kindOf(message)), message));
  const manager = managerOf(chain);
  return [
    ...counting
      .filter((kind) => kinds.has(kind))
      .map((kind) => `${place}: each arm has its own ${kind}, so together they let more through than the limit.`),
    ...(manager
      ? []
      : [`${place} is not HTTP: had_request says that the client sent data, and no user agent is known.`]),
    ...(Object.values(offers).every((offer) => isPredictable(model, offer))
      ? []
      : [`${place} has tls_params that firstflight cannot follow, so cert_key and ecdsa_outlook will be NULL.`]),
    ...(model.beacon && manager && !takesBeaconRoute(manager)
      ? [`${place} gets no beacon, since its routes are not a list in route_config.`]
      : []),
  ];
}

/** The listener's sites, or nothing if it has none. Throws if it may have some that cannot be split. */
function plan(
  model: ExperimentModel,
  host: Host,
  given: PlacedListener,
  warnings: string[],
): { routing: Routing; sites: SplitSite[] }[] {
  if (isQuic(given.listener)) {
    warnings.push(
      `${given.place} is a QUIC listener, and is left alone. Visitors who move to HTTP/3 get today's certificates and ` +
        'are not recorded, so the experiment sees only their first connections, and says nothing about HTTP/3.',
    );
    return [];
  }
  const routing = routingOf(given);
  const wrapped = routing.chains.filter(
    ({ chain }) =>
      !tlsContextOf(chain) && JSON.stringify(chain.transport_socket ?? '').includes('DownstreamTlsContext'),
  );
  warnings.push(...wrapped.map(({ place }) => `${place} is left alone, since another transport socket wraps its TLS.`));
  const hidden = hiddenRouting(routing);
  if (hidden && (given.listener.fcds_config || routing.chains.some(({ chain }) => tlsContextOf(chain)))) {
    throw new InputError(
      `${given.place}: ${hidden}, so it cannot be known which of them serve ${model.config.hostname}`,
    );
  }
  const sites = sitesOf(model, host, routing, (place, reason) =>
    warnings.push(`${place} is left alone, since ${reason}.`),
  );
  if (sites.length === 0) return [];
  if (given.listener.internal_listener) {
    warnings.push(`${given.place} is left alone, since an internal listener does not see the client's socket.`);
    return [];
  }
  if (lacksAddresses(given.listener)) {
    warnings.push(
      `${given.place} is left alone, since a Unix socket without the PROXY protocol shows no client's address.`,
    );
    return [];
  }
  const waiting = chainThatSpeaksFirst(routing);
  if (waiting) {
    throw new InputError(
      `${given.place}: reading the ClientHello would hold up the clients of ${waiting.place} that wait for the server`,
      'Add envoy.filters.listener.tls_inspector, with filter_disabled for their ports.',
    );
  }
  if (
    given.listener.filter_chain_matcher &&
    JSON.stringify(given.listener.access_log)?.includes('%FILTER_CHAIN_NAME%')
  ) {
    warnings.push(
      `${given.place}: in its own log, FILTER_CHAIN_NAME ends in the arm for the connections that are split.`,
    );
  }
  warnings.push(...sites.flatMap((site) => warningsAbout(model, site)));
  return [{ routing, sites }];
}

/** The limit on keys and values in the output. Writing this many takes about 20 s and 1.5 GB. */
const maxOutputValues = 3_000_000;

/**
 * The number of keys and values once serialised. Copies of a chain share most objects, so `known` caches their sizes.
 */
function sizeOf(value: unknown, known = new Map<object, number>()): number {
  if (typeof value !== 'object' || value === null) return 1;
  if (!known.has(value)) {
    const key = Array.isArray(value) ? 0 : 1;
    known.set(
      value,
      Object.values(value).reduce((sum: number, field) => sum + key + sizeOf(field, known), 1),
    );
  }
  return known.get(value)!;
}

/** The config with the experiment added. Throws an InputError, with the place and the reason, if that is impossible. */
export function withExperiment(config: EnvoyConfig, model: ExperimentModel, host: Host): Transformed {
  const { fixed, discovered } = listenersOf(config);
  const warnings: string[] = [];
  const plans = [...fixed, ...discovered].flatMap((given) => plan(model, host, given, warnings));
  const served = new Set(plans.flatMap(({ sites }) => sites.flatMap(({ names }) => names)));
  const unserved = experimentNames(model).find((name) => !served.has(name));
  if (unserved !== undefined && !host.owned) {
    throw new InputError(
      [
        `${config.file}: no filter chain ends TLS for ${unserved} with a certificate that is listed under certificates`,
        ...new Set(warnings),
      ].join('\n'),
      'List the certificates that are served today, even if no arm has them. `firstflight init --envoy` finds them.',
    );
  }

  const byPlace = new Map(
    plans.map(({ routing, sites }) => [routing.place, splitListener(model, host, routing, sites)]),
  );
  const changed = (listeners: PlacedListener[]): Message[] =>
    listeners.map(({ listener, place }) => byPlace.get(place) ?? listener);
  const probed = probedSites(plans.flatMap(({ sites }) => sites));
  const like = plans[0]?.routing;
  const probes = Object.entries(model.probes).map(([arm, at]) => probeListener(model, host, { arm, at, like }, probed));
  if (sizeOf([...byPlace.values(), ...probes]) > maxOutputValues) {
    throw new InputError(
      `${config.file}: with a copy of each split chain for each arm, it would have over ${maxOutputValues / 1e6} million keys and values`,
      'Move the routes to a file of their own with rds, or have fewer arms.',
    );
  }
  // Probe listeners go into the LDS file if a split listener is there, since their chains may use clusters that Envoy
  // loads only after its static listeners.
  const probesAreDiscovered = discovered.some(({ place }) => byPlace.has(place));
  const asResource = (listener: Message): Message => ({
    '@type': 'type.googleapis.com/envoy.config.listener.v3.Listener',
    ...listener,
  });

  const changesControl = plans.some(({ sites }) => sites.some((site) => site.changesControl));
  const settings = { ...processSettings(model, nameGroups(model)), changes_control: changesControl || undefined };
  // An Envoy keeps its module and these settings until it restarts, so listeners that need others go to another folder.
  const lds = config.lds && {
    source: config.lds.file,
    link: `${model.dir}/lds/${digestOf([settings, model.module, config.lds.file])}/listeners${/\.ya?ml$/i.test(config.lds.file) ? '.yaml' : '.json'}`,
  };
  const bootstrap = fieldsOf(config.bootstrap);
  const resources = fieldsAt(bootstrap, 'static_resources');
  const listeners = [...changed(fixed), ...(probesAreDiscovered ? [] : probes)];
  const clusters = [...listOf(resources.clusters), ...(model.beacon ? [beaconCluster(model.beacon)] : [])];
  const mark = digestOf([bootstrap, listeners, clusters, settings, model.module]);
  const loader = moduleLoader(model, { ...settings, mark, lds });
  return {
    mark,
    bootstrap: { ...bootstrap, static_resources: { ...resources, listeners: [loader, ...listeners], clusters } },
    lds: lds && {
      link: lds.link,
      response: {
        ...fieldsOf(config.lds!.response),
        resources: [...changed(discovered), ...(probesAreDiscovered ? probes.map(asResource) : [])],
      },
    },
    split: plans.map(({ routing: { listener, place }, sites }) => ({ listener, place, sites })),
    warnings: [...new Set(warnings)],
  };
}
