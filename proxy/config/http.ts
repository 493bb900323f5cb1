// The reverse proxy. It changes as little of a site's traffic as it can: paths and the Server header pass as they are.
import { siteClusters } from './clusters.ts';
import { type EdgeModel, extension, type Message, seconds } from './model.ts';
import { anyBut, http1Options, maxHeaders, maxRequestHeadersKb } from './protocols.ts';

const clientAddress = '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%';

/**
 * Headers to strip from requests, since sites trust them to come from a proxy. Envoy replaces X-Forwarded-Proto itself.
 */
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

function siteRoute(model: EdgeModel, cluster: string, match: Message = {}): Message {
  return {
    match: { prefix: '/', ...match },
    route: {
      cluster,
      // The default would cut off a download or an event stream after 15 s.
      timeout: '0s',
      host_rewrite_literal: model.config.edge.upstream_host,
      retry_policy: { retry_on: 'connect-failure,reset-before-request', num_retries: 1 },
    },
  };
}

function routeConfig(model: EdgeModel): Message {
  const exception =
    model.config.edge.upstream_protocol === 'http2'
      ? siteRoute(model, siteClusters.upgrades, { headers: [{ name: 'upgrade', present_match: true }] })
      : siteRoute(model, siteClusters.grpc, { grpc: {} });
  return {
    virtual_hosts: [{ name: 'site', domains: ['*'], routes: [exception, siteRoute(model, siteClusters.usual)] }],
    request_headers_to_remove: spoofable,
    request_headers_to_add: overwrite({ 'x-forwarded-for': clientAddress, 'x-real-ip': clientAddress }),
  };
}

export function httpConnectionManager(model: EdgeModel): Message {
  const { edge, hostname } = model.config;
  const router = extension('envoy.filters.http.router', 'filters.http.router.v3.Router', {
    suppress_envoy_headers: true,
  });
  const type = 'filters.network.http_connection_manager.v3.HttpConnectionManager';
  return extension('envoy.filters.network.http_connection_manager', type, {
    stat_prefix: 'visitor',
    use_remote_address: true,
    skip_xff_append: true,
    generate_request_id: false,
    server_header_transformation: 'PASS_THROUGH',
    max_request_headers_kb: maxRequestHeadersKb,
    // Without it Envoy swallows the site's 103 Early Hints too.
    proxy_100_continue: true,
    request_headers_timeout: seconds(edge.request_headers_timeout),
    stream_idle_timeout: seconds(edge.stream_idle_timeout),
    common_http_protocol_options: {
      idle_timeout: seconds(edge.idle_timeout),
      max_headers_count: maxHeaders,
      // CGI and interfaces derived from it read X_Forwarded_For as X-Forwarded-For.
      headers_with_underscores_action: 'DROP_HEADER',
    },
    http_protocol_options: {
      ...http1Options,
      accept_http_10: true,
      default_host_for_http_10: hostname,
      allow_custom_methods: true,
      // Ignore an Upgrade header for any other protocol, as HTTP allows. Envoy would answer 403, and some Java clients
      // always send one.
      ignore_http_11_upgrade: [{ safe_regex: { regex: anyBut(edge.upgrades) } }],
    },
    http2_protocol_options: {
      max_concurrent_streams: 128,
      initial_stream_window_size: 64 << 10,
      initial_connection_window_size: 1 << 20,
      allow_connect: true,
    },
    upgrade_configs: [...new Set(edge.upgrades)].map((upgrade_type) => ({ upgrade_type })),
    route_config: routeConfig(model),
    http_filters: [router],
  });
}
