// The clients of the trial: one real handshake and request each.
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect, type ConnectionOptions, createSecureContext } from 'node:tls';

/** Whether this Node supports a key exchange group. Before OpenSSL 3.5, it has no ML-KEM. */
export function hasGroup(ecdhCurve: string): boolean {
  try {
    return Boolean(createSecureContext({ ecdhCurve }));
  } catch {
    return false;
  }
}

/** The TLS options of each kind of client. Without steering, the last would get ECDSA from Envoy and then fail. */
export const trialClients = {
  'a current client': {},
  'a client without ECDSA': { maxVersion: 'TLSv1.2', ciphers: 'aRSA:@SECLEVEL=0' },
  'a client that must be steered to RSA': { maxVersion: 'TLSv1.2', sigalgs: 'RSA+SHA256:ECDSA+SHA224' },
} as const satisfies Record<string, ConnectionOptions>;

export interface ObservedHandshake {
  /** The leaf's SHA-256 fingerprint. */
  readonly leaf: string | undefined;
  /** The fingerprints of all the certificates that were sent, starting with the leaf. */
  readonly chain: readonly string[];
  /** The version, the group and the cipher, as Envoy names them. */
  readonly negotiated: readonly string[];
  readonly resumed: boolean;
  readonly session: Buffer | undefined;
}

/**
 * Makes one handshake and one request. `source` and `destinationPort` go into a PROXY header. The certificate chain is
 * not verified here, since `certs check` does that.
 */
export async function trialVisit(
  port: number,
  source: string,
  destinationPort: number,
  options: ConnectionOptions,
): Promise<ObservedHandshake> {
  const tcp = connectTcp({ host: '127.0.0.1', port, signal: AbortSignal.timeout(20_000) });
  try {
    await once(tcp, 'connect');
    tcp.write(`PROXY TCP4 ${source} 192.0.2.1 40000 ${destinationPort}\r\n`);
    const socket = connect({
      socket: tcp,
      rejectUnauthorized: false,
      minVersion: 'TLSv1',
      ciphers: 'DEFAULT:@SECLEVEL=0',
      ...options,
    });
    let session: Buffer | undefined;
    socket.on('session', (ticket: Buffer) => (session = ticket));
    await once(socket, 'secureConnect');
    const chain: string[] = [];
    for (let one = socket.getPeerX509Certificate(); one; one = one.issuerCertificate) chain.push(one.fingerprint256);
    const seen = { leaf: chain[0], chain, resumed: socket.isSessionReused() };
    socket.write('GET / HTTP/1.1\r\nhost: trial\r\nconnection: close\r\n\r\n');
    const answer = await text(socket);
    if (!answer.startsWith('HTTP/1.1 204')) throw new Error('the request got no answer');
    return { ...seen, session, negotiated: /^x-terms: (.*)/m.exec(answer)?.[1]?.split(' ') ?? [] };
  } finally {
    tcp.destroy();
  }
}
