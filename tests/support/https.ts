import { request } from 'node:https';
import type { TLSSocket } from 'node:tls';

/** One verified request for shop.example.com, and the serial number of the certificate behind it. */
export function fetchPage(endpoint: string, options: object) {
  const [host, port] = endpoint.split(':');
  const headers = { host: 'shop.example.com' };
  return new Promise<{ status: number; serial: string; socket: TLSSocket }>((resolve, reject) => {
    const base = { host, port, headers, servername: headers.host, path: '/bytes/100', agent: false, timeout: 60_000 };
    const sent = request({ ...base, ...options }, (response) => {
      const socket = response.socket as TLSSocket;
      const serial = socket.getPeerCertificate().serialNumber;
      response
        .resume()
        .on('error', reject)
        .on('end', () => resolve({ status: response.statusCode!, serial, socket }));
    });
    sent
      .on('timeout', () => sent.destroy(new Error('timed out')))
      .on('error', reject)
      .end();
  });
}
