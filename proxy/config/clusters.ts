import { isIP } from 'node:net';
import type { Address } from '../../model/address.ts';
import { usualConnections } from '../../model/config/edge.ts';
import { http1Options, responseLimits, siteHttp2Options } from './protocols.ts';
import { type EdgeModel, extension, type Message, seconds, typed } from './model.ts';

export const bufferLimitBytes = 32 << 10;

/** The clusters, which all lead to the site. `grpc` and `upgrades` take what `edge.upstream_protocol` cannot carry. */
export const siteClusters = { usual: 'site', grpc: 'site_grpc', upgrades: 'site_upgrades' } as const;

function cluster({ config: { edge } }: EdgeModel, name: string, { host, port }: Address, protocol: Message): Message {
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
        // Close idle connections before the site does: Node and Apache after 5 s, Gunicorn after 2 s. A request that is
        // sent just as the site closes is lost.
        common_http_protocol_options: { idle_timeout: '1.5s', ...responseLimits },
        ...protocol,
      }),
    },
  };
}

/** The TLS socket for an HTTPS site. It names the expected SAN, since Envoy otherwise checks no name. */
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
  const address = { host, port: Number(url.port || (secure ? 443 : 80)) };
  const { upstream_protocol, upstream_server_name } = model.config.edge;
  const [http1, http2] = [{ http_protocol_options: http1Options }, { http2_protocol_options: siteHttp2Options }];
  const protocols =
    upstream_protocol === 'http2'
      ? {
          [siteClusters.usual]: { explicit_http_config: http2 },
          [siteClusters.upgrades]: { explicit_http_config: http1 },
        }
      : {
          [siteClusters.usual]: { explicit_http_config: http1 },
          [siteClusters.grpc]: { use_downstream_protocol_config: { ...http1, ...http2 } },
        };
  return Object.entries(protocols).map(([name, protocol]) => ({
    ...cluster(model, name, address, protocol),
    transport_socket: secure ? verifiedTls(model, upstream_server_name ?? host) : undefined,
  }));
}
