// The reverse proxy. It changes as little of a site's traffic as it can: paths and the Server header pass as they are.
import {
  type ArmChain,
  type EdgeModel,
  extension,
  fromState,
  type Message,
  type Recording,
  seconds,
  state,
} from './model.ts';

const beaconPrefix = '/.well-known/firstflight/';
const clientAddress = '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%';

/** Sites trust these to come from their proxy. Envoy itself replaces X-Forwarded-Proto. */
const spoofable = [
  'forwarded',
  'x-forwarded-host',
  'x-forwarded-port',
  'x-forwarded-prefix',
  'x-forwarded-scheme',
  'x-forwarded-server',
  'x-forwarded-ssl',
  'x-client-ip',
  'true-client-ip',
];

function overwrite(headers: Record<string, string>): Message[] {
  return Object.entries(headers).map(([key, value]) => ({
    header: { key, value },
    append_action: 'OVERWRITE_IF_EXISTS_OR_ADD',
  }));
}

/** Added beside the site's own, since it is the one header that a page's script can read. */
function serverTiming(metrics: Record<string, string>): Message[] {
  const value = Object.entries(metrics).map(([name, text]) => `ff-${name};desc="${text}"`);
  return [{ header: { key: 'server-timing', value: value.join(', ') }, append_action: 'APPEND_IF_EXISTS_OR_ADD' }];
}

function routes(model: EdgeModel, { arm, source }: ArmChain): Message[] {
  const site = {
    match: { prefix: '/' },
    route: {
      cluster: 'site',
      // The default would cut off a download or an event stream after 15 s.
      timeout: '0s',
      host_rewrite_literal: model.config.edge.upstream_host,
      retry_policy: { retry_on: 'connect-failure,reset-before-request', num_retries: 1 },
    },
  };
  if (!model.beacon) return [site];
  const beacon = {
    match: { prefix: beaconPrefix },
    route: { cluster: 'beacon', timeout: '5s' },
    request_headers_to_remove: ['cookie', 'authorization'],
    request_headers_to_add: overwrite({
      'x-firstflight-client': clientAddress,
      'x-firstflight-arm': arm,
      'x-firstflight-connection': fromState(state.id),
      'x-firstflight-source': source,
    }),
  };
  if (source === 'probe') return [beacon, site];
  const navigation = {
    name: 'sec-fetch-dest',
    string_match: { safe_regex: { regex: '(document)?' } },
    treat_missing_header_as_empty: true,
  };
  const page = {
    ...site,
    match: { prefix: '/', headers: [navigation] },
    response_headers_to_add: serverTiming({ connection: fromState(state.id) }),
  };
  return [beacon, page, site];
}

function routeConfig(model: EdgeModel, chain: ArmChain): Message {
  const forProbes = {
    connection: fromState(state.id),
    arm: chain.arm,
    ...(model.recorder.kind === 'module' && { resumed: fromState(state.resumed) }),
  };
  return {
    virtual_hosts: [{ name: 'site', domains: ['*'], routes: routes(model, chain) }],
    request_headers_to_remove: spoofable,
    request_headers_to_add: overwrite({ 'x-forwarded-for': clientAddress, 'x-real-ip': clientAddress }),
    response_headers_to_add: chain.source === 'probe' ? serverTiming(forProbes) : undefined,
  };
}

export function httpConnectionManager(model: EdgeModel, chain: ArmChain, recording: Recording): Message {
  const { edge, hostname } = model.config;
  const router = extension('envoy.filters.http.router', 'filters.http.router.v3.Router', {
    suppress_envoy_headers: true,
  });
  const type = 'filters.network.http_connection_manager.v3.HttpConnectionManager';
  return extension('envoy.filters.network.http_connection_manager', type, {
    stat_prefix: chain.source,
    use_remote_address: true,
    skip_xff_append: true,
    generate_request_id: false,
    server_header_transformation: 'PASS_THROUGH',
    request_headers_timeout: seconds(edge.request_headers_timeout),
    stream_idle_timeout: seconds(edge.stream_idle_timeout),
    common_http_protocol_options: {
      idle_timeout: seconds(edge.idle_timeout),
      // CGI and its heirs read X_Forwarded_For as X-Forwarded-For.
      headers_with_underscores_action: 'DROP_HEADER',
    },
    http_protocol_options: { accept_http_10: true, default_host_for_http_10: hostname },
    http2_protocol_options: {
      max_concurrent_streams: 100,
      initial_stream_window_size: 64 << 10,
      initial_connection_window_size: 1 << 20,
      allow_connect: true,
    },
    upgrade_configs: [{ upgrade_type: 'websocket' }],
    route_config: routeConfig(model, chain),
    http_filters: [...recording.httpFilters, router],
    ...recording.httpLog(chain),
  });
}
