import { z } from 'zod';
import type { Address } from '../address.ts';
import { InputError } from '../errors.ts';
import { address, duration, filePath, hostname, name, scalar, size } from './fields.ts';
import { tlsSchema } from './tls.ts';

const upstream = scalar('demo, or an http:// or https:// URL with no path, such as http://127.0.0.1:3000', (text) => {
  if (text === 'demo') return text;
  const url = /^https?:\/\//i.test(text) ? URL.parse(text) : null;
  return url && url.href === `${url.origin}/` && url.port !== '0' ? url.origin : undefined;
});

export const usualConnections = 50_000;

const upgrade = scalar('the name of a protocol, such as websocket or SPDY/3.1', (text) =>
  /^[\w./-]{1,40}$/.test(text) && !/^(h2c|connect)$/i.test(text) ? text.toLowerCase() : undefined,
);

const namespace = scalar('the name of a namespace', (text) =>
  /^[a-z0-9][a-z0-9-]{0,62}$/.test(text) ? text : undefined,
);

const timeout = duration.refine((ms) => ms > 0, 'must be above 0');

export const edgeSchema = z
  .strictObject({
    name: name.optional().describe("The value of the `edge` column. (default: the machine's host name)"),
    envoy_config: filePath
      .optional()
      .describe('The bootstrap file of your own Envoy, as YAML or JSON, in place of `listen` and `upstream`.'),
    envoy_workdir: filePath
      .optional()
      .describe("Where your Envoy runs, and its relative paths start. (default: this file's folder)"),
    gateway: filePath
      .optional()
      .describe(
        "Your Envoy Gateway's resources, as `kubectl get -o yaml` prints them, in place of `listen` and `upstream`.",
      ),
    namespace: namespace.optional().describe("Where that Gateway's Envoy pods run. (default: `envoy-gateway-system`)"),
    xds_name_scheme_v2: z
      .boolean()
      .optional()
      .describe('Whether Envoy Gateway has its runtime flag `XDSNameSchemeV2` on. (default: `false`)'),
    shared_dir: filePath
      .optional()
      .describe(
        'The folder that your Envoy shares with firstflight, and does not start without. (default: `firstflight-envoy`)',
      ),
    listen: address
      .optional()
      .describe('The public address. `[::]:443` takes IPv4 and IPv6. (default: required without `envoy_config`)'),
    upstream: upstream
      .optional()
      .describe(
        "The site's `http://` or `https://` origin, or `demo` for the test site. (default: required without `envoy_config`)",
      ),
    upstream_ca: filePath.optional().describe("PEM roots that verify an HTTPS upstream. (default: the system's roots)"),
    upstream_server_name: hostname
      .optional()
      .describe("The name that an HTTPS upstream must prove. (default: the URL's host)"),
    upstream_host: hostname.optional().describe("The `Host` header that the site gets. (default: the visitor's)"),
    upstream_protocol: z
      .enum(['http1', 'http2'])
      .default('http1')
      .describe(
        '`http1` or `http2`, which is cleartext for an `http://` site. Either way, gRPC uses HTTP/2 and upgrades use HTTP/1.1.',
      ),
    upgrades: z
      .array(upgrade)
      .max(8)
      .default(['websocket'])
      .describe('Up to 8 protocols that a connection may switch to. An offer of any other is ignored.'),
    proxy_protocol: z.boolean().default(false).describe('Require a PROXY v1 or v2 header on `listen`.'),
    workers: z.int().min(1).max(1024).optional().describe("Envoy's worker threads. (default: one for each core)"),
    tls: tlsSchema.optional().describe('TLS settings for all arms.'),
    ticket_keys: filePath.optional().describe('A file of session ticket keys that a fleet shares.'),
    ticket_rotation: duration
      .refine((ms) => ms >= 1000, 'must be at least 1s')
      .prefault('12h')
      .describe('How often ticket keys change. A ticket is accepted for two to three periods.'),
    handshake_timeout: timeout
      .prefault('15s')
      .describe('The time for the ClientHello to arrive, and again for the handshake to end.'),
    request_headers_timeout: timeout.prefault('30s').describe("The time for a request's headers to arrive."),
    stream_idle_timeout: timeout
      .prefault('5m')
      .describe('How long a request, response or WebSocket may be idle. Its total time is not limited.'),
    idle_timeout: timeout.prefault('1h').describe('How long a connection may have no request.'),
    connect_timeout: timeout.prefault('5s').describe('The time for connecting to the site.'),
    health_listen: address.optional().describe("A plain HTTP address for a load balancer's health checks."),
    drain_notice: duration
      .refine((ms) => ms <= 3_600_000, 'must be at most 1h')
      .prefault('0')
      .describe('How long a stopping edge fails that check before it stops accepting. At most `1h`.'),
    drain_timeout: duration.prefault('10s').describe('How long a stopping edge waits for requests under way.'),
    max_connections: z
      .int()
      .min(1)
      .max(10_000_000)
      .optional()
      .describe(
        'Further connections are closed at once and have no row; `status` counts them. Each connection takes two file descriptors. (default: 50,000, or what fits `ulimit -n`, down to 2,000)',
      ),
    max_memory: size
      .refine((bytes) => bytes >= 64e6, 'must be at least 64MB')
      .prefault('2GiB')
      .describe("Envoy's heap. At 95% it ends keep-alive, and at 98% it answers 503."),
  })
  .superRefine((edge, context) => {
    const refuse = (keys: readonly (keyof typeof edge)[], message: string): void =>
      keys
        .filter((key) => edge[key] !== undefined)
        .forEach((key) => context.addIssue({ code: 'custom', path: [key], message }));
    if (edge.gateway !== undefined) {
      refuse(['name'], "cannot be set with gateway, since each pod's edge has the pod's name");
      return refuse(['envoy_config', 'envoy_workdir', 'listen', 'upstream', 'tls'], 'cannot be set with gateway');
    }
    refuse(['namespace', 'xds_name_scheme_v2'], 'needs gateway');
    if (edge.envoy_config !== undefined) {
      return refuse(['listen', 'upstream', 'tls'], "cannot be set with envoy_config, since Envoy's own config decides");
    }
    refuse(['envoy_workdir', 'shared_dir'], 'needs envoy_config');
    for (const [key, example] of [
      ['listen', 'an IP address and a port, such as 127.0.0.1:8443'],
      ['upstream', 'demo, or a URL such as http://127.0.0.1:3000'],
    ] as const) {
      const message = `is missing; it must be ${example}. For your own Envoy, set envoy_config instead`;
      if (edge[key] === undefined) context.addIssue({ code: 'custom', path: [key], message });
    }
    if (!edge.upstream?.startsWith('https:'))
      refuse(['upstream_ca', 'upstream_server_name'], 'needs an https:// upstream');
  });

/** The address and upstream of firstflight's own edge. Throws if the config names a team's Envoy instead. */
export function ownEdgeOf({ listen, upstream }: z.output<typeof edgeSchema>): { listen: Address; upstream: string } {
  if (listen && upstream) return { listen, upstream };
  throw new InputError('this needs edge.listen and edge.upstream, and the config names an Envoy of your own');
}
