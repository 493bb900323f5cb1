import { isIP } from 'node:net';
import type { Address } from '../../model/address.ts';
import { usualConnections } from '../../model/config/edge.ts';
import { type EdgeModel, extension, type Message, seconds, typed } from './model.ts';

export const bufferLimitBytes = 32 << 10;

function cluster({ config: { edge } }: EdgeModel, name: string, { host, port }: Address): Message {
  const endpoint = { address: { socket_address: { address: host, port_value: port } } };
  // Envoy's default of 1,024 would turn a busy site's visitors away.
  const limit = Math.max(edge.max_connections ?? usualConnections, 1024);
  const options = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';
  return {
    name,
    ...(isIP(host) ? { type: 'STATIC' } : { type: 'STRICT_DNS', dns_lookup_family: 'V4_PREFERRED' }),
    connect_timeout: seconds(edge.connect_timeout),
    per_connection_buffer_limit_bytes: bufferLimitBytes,
    circuit_breakers: {
      thresholds: [{ max_connections: limit, max_pending_requests: limit, max_requests: limit, max_retries: 1024 }],
    },
    load_assignment: { cluster_name: name, endpoints: [{ lb_endpoints: [{ endpoint }] }] },
    typed_extension_protocol_options: {
      [options]: typed(options, {
        // Node and Apache close an idle connection after 5 s, Gunicorn after 2. A request that crosses that is lost.
        common_http_protocol_options: { idle_timeout: '1.5s' },
        explicit_http_config: { http_protocol_options: {} },
      }),
    },
  };
}

/** Envoy checks no name unless it is told one. */
function verifiedTls(model: EdgeModel, name: string): Message {
  return extension('envoy.transport_sockets.tls', 'transport_sockets.tls.v3.UpstreamTlsContext', {
    sni: isIP(name) ? undefined : name,
    common_tls_context: {
      tls_params: { tls_maximum_protocol_version: 'TLSv1_3' },
      validation_context: {
        trusted_ca: { filename: model.upstreamCaFile },
        match_typed_subject_alt_names: [{ san_type: isIP(name) ? 'IP_ADDRESS' : 'DNS', matcher: { exact: name } }],
      },
    },
  });
}

export function clusters(model: EdgeModel): Message[] {
  const url = new URL(model.upstream);
  const secure = url.protocol === 'https:';
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const site = {
    ...cluster(model, 'site', { host, port: Number(url.port || (secure ? 443 : 80)) }),
    transport_socket: secure ? verifiedTls(model, model.config.edge.upstream_server_name ?? host) : undefined,
  };
  return [site];
}
