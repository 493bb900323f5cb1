import { type EdgeModel, extension, type Message } from './model.ts';

/**
 * The listener for a load balancer's health checks, if the config has one. Envoy itself answers at any path: 200 while
 * it serves, and 503 once it is about to stop. The answer depends on neither the site nor any other component.
 */
export function healthListeners({ config: { edge } }: EdgeModel): Message[] {
  if (!edge.health_listen) return [];
  const { host, port } = edge.health_listen;
  const type = 'filters.network.http_connection_manager.v3.HttpConnectionManager';
  const manager = extension('envoy.filters.network.http_connection_manager', type, {
    stat_prefix: 'health',
    // HAProxy checks with HTTP/1.0 and no Host.
    http_protocol_options: { accept_http_10: true, default_host_for_http_10: 'health' },
    request_headers_timeout: '5s',
    common_http_protocol_options: { idle_timeout: '30s' },
    route_config: {},
    http_filters: [
      extension('envoy.filters.http.health_check', 'filters.http.health_check.v3.HealthCheck', {
        pass_through_mode: false,
      }),
      extension('envoy.filters.http.router', 'filters.http.router.v3.Router'),
    ],
  });
  return [
    {
      name: 'health',
      stat_prefix: 'health',
      address: { socket_address: { address: host, port_value: port, ipv4_compat: host === '::' || undefined } },
      filter_chains: [{ filters: [manager] }],
    },
  ];
}
