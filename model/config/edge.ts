import { z } from 'zod';
import { address, duration, filePath, hostname, name, scalar, size } from './fields.ts';
import { tlsSchema } from './tls.ts';

const upstream = scalar('demo, or an http:// or https:// URL with no path, such as http://127.0.0.1:3000', (text) => {
  if (text === 'demo') return text;
  const url = /^https?:\/\//i.test(text) ? URL.parse(text) : null;
  return url && url.href === `${url.origin}/` && url.port !== '0' ? url.origin : undefined;
});

export const usualConnections = 50_000;

const timeout = duration.refine((ms) => ms > 0, 'must be above 0');

export const edgeSchema = z
  .strictObject({
    name: name.optional(),
    listen: address,
    upstream,
    /** The roots that an HTTPS upstream is verified against. Left out: the system's. */
    upstream_ca: filePath.optional(),
    /** The name that an HTTPS upstream must prove. Left out: the URL's host. */
    upstream_server_name: hostname.optional(),
    /** Replaces the visitor's Host header. */
    upstream_host: hostname.optional(),
    /** How the site is spoken to. gRPC calls keep their HTTP/2, and upgrades use HTTP/1.1, either way. */
    upstream_protocol: z.enum(['http1', 'http2']).default('http1'),
    proxy_protocol: z.boolean().default(false),
    module: z.boolean().default(true),
    /** Left out: one for each core. */
    workers: z.int().min(1).max(1024).optional(),
    tls: tlsSchema.optional(),
    /** A file of keys that a fleet shares and rotates. */
    ticket_keys: filePath.optional(),
    ticket_rotation: duration.refine((ms) => ms >= 1000, 'must be at least 1s').prefault('12h'),
    handshake_timeout: timeout.prefault('15s'),
    request_headers_timeout: timeout.prefault('30s'),
    stream_idle_timeout: timeout.prefault('5m'),
    idle_timeout: timeout.prefault('1h'),
    connect_timeout: timeout.prefault('5s'),
    /** A plain HTTP port for a balancer's health checks. */
    health_listen: address.optional(),
    /** How long a stop fails that check before it stops accepting. */
    drain_notice: duration.refine((ms) => ms <= 3_600_000, 'must be at most 1h').prefault('0'),
    drain_timeout: duration.prefault('10s'),
    /** Left out: `usualConnections`, or fewer if the limit on open files is too low for that. */
    max_connections: z.int().min(1).max(10_000_000).optional(),
    max_memory: size.refine((bytes) => bytes >= 64e6, 'must be at least 64MB').prefault('2GiB'),
  })
  .superRefine((edge, context) => {
    for (const key of ['upstream_ca', 'upstream_server_name'] as const) {
      if (edge[key] === undefined || edge.upstream.startsWith('https:')) continue;
      context.addIssue({ code: 'custom', path: [key], message: 'needs an https:// upstream' });
    }
  });
