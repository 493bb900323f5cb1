// What pages and probes are told about their connection, and the route by which pages report back.
import type { Address } from '../../../model/address.ts';
import { fieldsAt, listOf, messagesOf } from '../fields.ts';
import { type ArmChain, extension, fromState, type Message, state, typed } from '../model.ts';
import { matchesRegex } from './matcher.ts';

const beaconPrefix = '/.well-known/firstflight/';
const clusterName = 'firstflight_beacon';

export function beaconCluster({ host, port }: Address): Message {
  const endpoint = { address: { socket_address: { address: host, port_value: port } } };
  const options = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';
  return {
    name: clusterName,
    connect_timeout: '1s',
    load_assignment: { cluster_name: clusterName, endpoints: [{ lb_endpoints: [{ endpoint }] }] },
    typed_extension_protocol_options: {
      [options]: typed(options, {
        // Node closes an idle connection after 5 s.
        common_http_protocol_options: { idle_timeout: '1.5s' },
        explicit_http_config: { http_protocol_options: {} },
      }),
    },
  };
}

/** Whether the beacon's route can be added, which needs lists of routes inline in the connection manager. */
export function takesBeaconRoute(manager: Message): boolean {
  const hosts = messagesOf(fieldsAt(manager, 'route_config').virtual_hosts);
  return hosts.length > 0 && hosts.every(({ matcher }) => matcher === undefined);
}

/** The manager's `route_config`, with the beacon's route before the others. */
export function withBeaconRoute(manager: Message, { source }: ArmChain): Message {
  const headers = {
    'x-firstflight-client': '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%',
    'x-firstflight-arm': fromState(state.arm),
    'x-firstflight-connection': fromState(state.id),
    'x-firstflight-source': source,
  };
  const route = {
    match: { prefix: beaconPrefix },
    route: { cluster: clusterName, timeout: '5s' },
    request_headers_to_remove: ['cookie', 'authorization'],
    request_headers_to_add: Object.entries(headers).map(([key, value]) => ({
      header: { key, value },
      append_action: 'OVERWRITE_IF_EXISTS_OR_ADD',
    })),
  };
  const config = fieldsAt(manager, 'route_config');
  const hosts = messagesOf(config.virtual_hosts).map((host) => ({ ...host, routes: [route, ...listOf(host.routes)] }));
  return { ...config, virtual_hosts: hosts };
}

/**
 * The filter that appends a Server-Timing header to the site's own. It is the one header that a page's script can read.
 */
function serverTiming(metrics: Record<string, string>): Message {
  const value = Object.entries(metrics).map(([name, text]) => `ff-${name};desc="${text}"`);
  const append = {
    header: { key: 'server-timing', value: value.join(', ') },
    append_action: 'APPEND_IF_EXISTS_OR_ADD',
  };
  return extension('firstflight.server_timing', 'filters.http.header_mutation.v3.HeaderMutation', {
    mutations: { response_mutations: [{ append }] },
  });
}

/** The filter that adds the connection's id, arm and resumption to every response to a probe. */
export function probeTiming(arm: string): Message {
  return serverTiming({ connection: fromState(state.id), arm, resumed: fromState(state.resumed) });
}

/**
 * The filter that adds the connection's id to responses for pages, and for requests without Sec-Fetch-Dest. It skips
 * the beacon's own paths, since the script is the same for all visitors.
 */
export function pageTiming(): Message {
  const header = (header_name: string): Message => ({
    name: header_name,
    typed_config: typed('envoy.type.matcher.v3.HttpRequestHeaderMatchInput', { header_name }),
  });
  const destination = header('sec-fetch-dest');
  const predicate = [matchesRegex(destination, '.+'), { not_matcher: matchesRegex(destination, 'document') }];
  const isOurs = { single_predicate: { input: header(':path'), value_match: { prefix: beaconPrefix } } };
  const skip = { action: extension('skip', 'filters.common.matcher.action.v3.SkipFilter') };
  const matchers = [{ and_matcher: { predicate } }, isOurs].map((predicate) => ({ predicate, on_match: skip }));
  return extension('firstflight.page_timing', 'common.matching.v3.ExtensionWithMatcher', {
    extension_config: serverTiming({ connection: fromState(state.id) }),
    xds_matcher: { matcher_list: { matchers } },
  });
}
