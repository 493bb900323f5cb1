import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';

/**
 * A loopback proxy that tunnels to port 443 of the allowed hosts and refuses all else. Firefox can only redirect every
 * host or none, so the site under test bypasses this proxy and all other traffic goes through it. Gives its port.
 */
export async function startHostFilter(allowed: Readonly<Record<string, string>>): Promise<number> {
  const destinations = new Map(Object.entries(allowed).map(([host, to]) => [`${host}:443`, to]));
  const server = createServer((_request, response) => response.writeHead(403).end());
  server.on('connect', (request, client) => {
    const host = destinations.get(request.url ?? '');
    client.on('error', () => {});
    if (host === undefined) return void client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    const remote = connect({ host, port: 443, noDelay: true }, () => {
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      client.pipe(remote).pipe(client);
    });
    remote.on('error', () => client.destroy());
    client.on('close', () => remote.destroy());
  });
  await once(server.unref().listen(0, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}
