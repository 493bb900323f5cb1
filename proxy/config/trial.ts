// Small stand-ins for a team's config, on which `attach` tries the experiment. They have the TLS context of each split
// chain, and none of the team's filters, logs or upstreams.
import { fieldsAt, listOf, messagesOf, withSettings } from './fields.ts';
import { extension, type Message } from './model.ts';
import type { EnvoyConfig, SplitListener } from './transform/bootstrap.ts';
import { type NamedChain, routingOf, tlsContextOf } from './transform/routing.ts';
import type { SplitSite } from './transform/sites.ts';

/** A transport socket without the settings that request a client certificate, log keys, or wait for a control plane. */
function selfContained(transport_socket: unknown): Message {
  const context = tlsContextOf({ transport_socket })!;
  const common = Object.entries(fieldsAt(context, 'common_tls_context'));
  return withSettings(transport_socket, {
    ...context,
    require_client_certificate: undefined,
    session_ticket_keys_sds_secret_config: undefined,
    common_tls_context: Object.fromEntries(common.filter(([key]) => !/validation_context|key_log/.test(key))),
  });
}

const proxyProtocol = extension('proxy', 'filters.listener.proxy_protocol.v3.ProxyProtocol');

const answering = extension('http', 'filters.network.http_connection_manager.v3.HttpConnectionManager', {
  stat_prefix: 'trial',
  delayed_close_timeout: '0s',
  route_config: {
    // Node cannot name a hybrid group, so Envoy reports what was negotiated.
    response_headers_to_add: [
      { header: { key: 'x-terms', value: '%DOWNSTREAM_TLS_VERSION% %DOWNSTREAM_TLS_GROUP% %DOWNSTREAM_TLS_CIPHER%' } },
    ],
    virtual_hosts: [
      { name: 'all', domains: ['*'], routes: [{ match: { prefix: '/' }, direct_response: { status: 204 } }] },
    ],
  },
  http_filters: [extension('router', 'filters.http.router.v3.Router')],
});

function withListeners(team: EnvoyConfig, listeners: readonly Message[]): EnvoyConfig {
  const secrets = listOf(fieldsAt(team.bootstrap, 'static_resources').secrets);
  // Runtime flags can change what Envoy does in a handshake.
  const layers = messagesOf(fieldsAt(team.bootstrap, 'layered_runtime').layers).filter(
    ({ static_layer }) => static_layer,
  );
  return { file: team.file, bootstrap: { static_resources: { listeners, secrets }, layered_runtime: { layers } } };
}

/** The split listeners with only what chooses among their chains. It is for `--mode validate`, which binds no port. */
export function routingConfig(team: EnvoyConfig, split: readonly SplitListener[]): EnvoyConfig {
  const listeners = split.map((given) => {
    const { address, filter_chain_matcher } = given.listener;
    const { chains, inspector } = routingOf(given);
    const sites = new Map(given.sites.map((site) => [site.original.place, site]));
    const bare = ({ place, chain: { name, filter_chain_match } }: NamedChain): Message => ({
      name,
      filter_chain_match,
      transport_socket: sites.has(place) ? selfContained(sites.get(place)!.original.chain.transport_socket) : undefined,
      filters: [answering],
    });
    const filter_chains = chains.filter(({ isDefault }) => !isDefault).map(bare);
    const [default_filter_chain] = chains.filter(({ isDefault }) => isDefault).map(bare);
    const listener_filters = [proxyProtocol, ...listOf(inspector)];
    return { address, listener_filters, filter_chain_matcher, filter_chains, default_filter_chain };
  });
  return withListeners(team, listeners);
}

export interface TrialConfig {
  readonly config: EnvoyConfig;
  /** One site for each distinct TLS context and group of names, with the destination port that leads to it. */
  readonly targets: readonly { readonly site: SplitSite; readonly port: number }[];
}

/** One listener for real handshakes. A client chooses a socket, counted from 1, by the destination port in its PROXY header. */
export function contextsConfig(team: EnvoyConfig, sockets: readonly unknown[], port: number): EnvoyConfig {
  const filter_chains = sockets.map((socket, index) => ({
    filter_chain_match: { destination_port: index + 1 },
    transport_socket: JSON.parse(JSON.stringify(selfContained(socket))) as Message,
    filters: [answering],
  }));
  const listener = {
    name: 'trial',
    address: { socket_address: { address: '127.0.0.1', port_value: port } },
    // It must never share a port with an Envoy that serves.
    enable_reuse_port: false,
    listener_filters: [proxyProtocol, extension('inspector', 'filters.listener.tls_inspector.v3.TlsInspector')],
    filter_chains,
  };
  return withListeners(team, [listener]);
}

export function trialConfig(team: EnvoyConfig, sites: readonly SplitSite[], port: number): TrialConfig {
  const socketOf = ({ original }: SplitSite): unknown => original.chain.transport_socket;
  const byContext = [...Map.groupBy(sites, (site) => JSON.stringify(selfContained(socketOf(site))))];
  const sockets = byContext.map(([, [site]]) => socketOf(site!));
  return {
    config: contextsConfig(team, sockets, port),
    targets: byContext.flatMap(([, own], index) =>
      [...Map.groupBy(own, ({ number }) => number).values()].map(([site]) => ({ site: site!, port: index + 1 })),
    ),
  };
}
