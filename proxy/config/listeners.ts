// The public listener of firstflight's own edge, before the experiment is added.
import { controlArm } from '../../model/record.ts';
import { bufferLimitBytes } from './clusters.ts';
import { httpConnectionManager } from './http.ts';
import { armTls, type EdgeModel, extension, type Message, seconds } from './model.ts';
import { secretOfCertificate, secretFromFile, ticketSecret, tlsParams } from './tls.ts';
import type { Host } from './transform/host.ts';
import { rsaFirst } from './transform/sites.ts';

/** The PROXY protocol filter, which accepts versions 1 and 2. */
const proxyProtocol = extension(
  'envoy.filters.listener.proxy_protocol',
  'filters.listener.proxy_protocol.v3.ProxyProtocol',
);

export function ownHost(model: EdgeModel): Host {
  const control = model.config.experiment.arms[controlArm]!.certificates.filter((name) => model.certificates[name]);
  return {
    owned: true,
    certificatesIn: () =>
      rsaFirst(model, control).map((certificate) => ({
        certificate,
        names: model.certificates[certificate]!.names,
        secret: secretFromFile(model, secretOfCertificate(certificate)),
      })),
    tlsParamsOf: (arm) => tlsParams(armTls(model.config, arm)),
    contextOf: (arm) => ({ session_ticket_keys_sds_secret_config: secretFromFile(model, ticketSecret(arm)) }),
  };
}

function transportSocket(model: EdgeModel): Message {
  const host = ownHost(model);
  return extension('envoy.transport_sockets.tls', 'transport_sockets.tls.v3.DownstreamTlsContext', {
    common_tls_context: {
      alpn_protocols: ['h2', 'http/1.1'],
      tls_params: host.tlsParamsOf(controlArm),
      tls_certificate_sds_secret_configs: host.certificatesIn({}).map(({ secret }) => secret),
    },
    // Otherwise a client whose SNI matches no certificate gets RSA, even if it supports ECDSA.
    full_scan_certs_on_sni_mismatch: true,
    ...host.contextOf(controlArm),
  });
}

export function publicListener(model: EdgeModel): Message {
  const { edge } = model.config;
  const { host, port } = model.listen;
  const timeout = seconds(edge.handshake_timeout);
  return {
    name: 'public',
    stat_prefix: 'public',
    address: { socket_address: { address: host, port_value: port, ipv4_compat: host === '::' || undefined } },
    per_connection_buffer_limit_bytes: bufferLimitBytes,
    listener_filters_timeout: timeout,
    listener_filters: edge.proxy_protocol ? [proxyProtocol] : [],
    filter_chains: [
      {
        name: 'site',
        transport_socket: transportSocket(model),
        // Without it, a client that stalls in the handshake stays for the idle timeout.
        transport_socket_connect_timeout: timeout,
        filters: [httpConnectionManager(model)],
      },
    ],
  };
}
