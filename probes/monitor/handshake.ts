// A handshake that can use one kind of key only. A modern client is always given the ECDSA chain, and never sees the other.
import { constants, type X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { Duplex } from 'node:stream';
import tls, { type SecureContext, type TLSSocket } from 'node:tls';
import type { Address } from '../../model/address.ts';
import type { KeyKind } from '../../model/config/monitor.ts';
import { codeOf, messageOf } from '../../model/errors.ts';
import { checkProtocol } from '../../model/probe-mark.ts';
import { ciphers } from '../../model/tls.ts';
import { groupInServerHello } from './server-hello.ts';

export interface HandshakeRequest {
  readonly address: Address;
  readonly hostname: string;
  readonly key: KeyKind;
  /** The caller's deadline. */
  readonly signal: AbortSignal;
}

export interface CompletedHandshake {
  readonly kind: 'completed';
  /** As sent, leaf first. */
  readonly chain: readonly X509Certificate[];
  /** Whether an OCSP response came with it. */
  readonly stapled: boolean;
  readonly version: string | undefined;
  readonly cipher: string;
  readonly group: string | undefined;
  readonly tlsMs: number;
}

/** `refused`: the server ended the handshake, as one without such a key does. `broken`: anything else. */
export type Handshake = CompletedHandshake | { readonly kind: 'refused' | 'broken'; readonly reason: string };

const tls13Ciphers = ['TLS_AES_128_GCM_SHA256', 'TLS_AES_256_GCM_SHA384', 'TLS_CHACHA20_POLY1305_SHA256'];
const withHashes = (scheme: string): string[] => ['sha256', 'sha384', 'sha512'].map((hash) => `${scheme}_${hash}`);
const [pss, pkcs1] = [withHashes('rsa_pss_rsae'), withHashes('rsa_pkcs1')];
const ecdsa = ['ecdsa_secp256r1_sha256', 'ecdsa_secp384r1_sha384', 'ecdsa_secp521r1_sha512'];

/**
 * The signature schemes to offer. Some servers, such as Java's, hold the signatures within their chain to them too.
 * `only` leaves a server no other key: TLS 1.3 allows PKCS#1 in certificates alone, and in TLS 1.2 the suites decide.
 * `first` allows any chain, but lets a TLS 1.3 server choose its other key.
 */
const schemes = {
  rsa: { only: [...pss, ...pkcs1], first: [...pss, ...pkcs1, ...ecdsa] },
  ecdsa: { only: [...ecdsa, ...pkcs1], first: [...ecdsa, ...pss, ...pkcs1] },
};
type Offer = keyof (typeof schemes)[KeyKind];
const keyTypes: Readonly<Record<KeyKind, string>> = { rsa: 'rsa', ecdsa: 'ec' };

/** A browser's offer, whatever the machine's OpenSSL config prefers. `*` sends a key share. ML-KEM came in 3.5. */
const hasMlKem = process.versions.openssl.localeCompare('3.5', 'en', { numeric: true }) >= 0;
const ecdhCurve = `${hasMlKem ? '*X25519MLKEM768:*' : ''}X25519:P-256:P-384:P-521`;
const ianaGroups: Readonly<Record<string, string>> = { X25519: 'x25519', prime256v1: 'secp256r1' };

const contexts = new Map<string, SecureContext>();

/**
 * A TLS context that offers one kind of key. It trusts no root: the chain is checked afterwards, by the browsers' rules
 * and not by OpenSSL's.
 */
function contextFor(key: KeyKind, offer: Offer): SecureContext {
  // The edge's suites are those that browsers offer.
  const suites = ciphers.map(({ name }) => name).filter((name) => name.includes('ECDSA') === (key === 'ecdsa'));
  const context =
    contexts.get(`${key} ${offer}`) ??
    tls.createSecureContext({
      // Unlike OpenSSL, browsers take a 1024-bit key, and a server that lacks RFC 5746's renegotiation extension.
      ciphers: [...tls13Ciphers, ...suites, '@SECLEVEL=1'].join(':'),
      secureOptions: constants.SSL_OP_LEGACY_SERVER_CONNECT,
      sigalgs: schemes[key][offer].join(':'),
      ecdhCurve,
      ca: [],
    });
  contexts.set(`${key} ${offer}`, context);
  return context;
}

/** The same connection, with the first bytes that arrive copied to `received`. */
function tapped(socket: Socket, received: Buffer[]): Duplex {
  const tap = new Duplex({
    read() {},
    write: (chunk: Buffer, _encoding, done) => void socket.write(chunk, done),
    final: (done) => void socket.end(done),
  });
  socket.on('data', (chunk: Buffer) => {
    if (socket.bytesRead - chunk.length < 16_384) received.push(chunk);
    tap.push(chunk);
  });
  socket.on('end', () => tap.push(null)).on('error', (error) => tap.destroy(error));
  return tap;
}

function describe(secure: TLSSocket, received: Buffer, stapled: boolean, tlsMs: number): CompletedHandshake {
  const chain: X509Certificate[] = [];
  for (let next = secure.getPeerX509Certificate(); next && !chain.includes(next); next = next.issuerCertificate) {
    chain.push(next);
  }
  const { name } = (secure.getEphemeralKeyInfo() ?? {}) as { name?: string };
  return {
    kind: 'completed',
    chain,
    stapled,
    version: secure.getProtocol()?.replace('TLSv', ''),
    cipher: secure.getCipher().standardName,
    group: groupInServerHello(received) ?? (name && (ianaGroups[name] ?? name)),
    tlsMs,
  };
}

function failure(error: unknown, hadReply: boolean): Handshake {
  const code = codeOf(error) ?? '';
  const alert = /ALERT_(\w+)$/.exec(code)?.[1] ?? /_(UNRECOGNIZED_NAME)$/.exec(code)?.[1];
  if (alert) return { kind: 'refused', reason: `the server sent the alert ${alert.toLowerCase()}` };
  // Microsoft's servers and some load balancers refuse without an alert.
  if (code === 'ECONNRESET' && !hadReply) return { kind: 'refused', reason: 'the server hung up' };
  if (/WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(code))
    return { kind: 'broken', reason: 'the answer is not TLS' };
  return {
    kind: 'broken',
    reason: code.replace(/^ERR_SSL_(.*)/, (_, rest: string) => rest.toLowerCase()) || messageOf(error),
  };
}

async function attempt({ address, hostname, key, signal }: HandshakeRequest, offer: Offer): Promise<Handshake> {
  const secureContext = contextFor(key, offer);
  const socket = connect({ ...address, noDelay: true }).on('error', () => {});
  const received: Buffer[] = [];
  let secure: TLSSocket | undefined;
  try {
    await once(socket, 'connect', { signal });
    const started = performance.now();
    secure = tls.connect({
      socket: tapped(socket, received),
      secureContext,
      host: hostname,
      ...(isIP(hostname) === 0 && { servername: hostname }),
      ALPNProtocols: [checkProtocol, 'h2', 'http/1.1'],
      rejectUnauthorized: false,
      requestOCSP: true,
    } as tls.ConnectionOptions);
    let stapled = false;
    secure.on('OCSPResponse', (response: Buffer | null) => (stapled = Boolean(response?.length)));
    await once(
      secure.on('error', () => {}),
      'secureConnect',
      { signal },
    );
    const result = describe(secure, Buffer.concat(received), stapled, performance.now() - started);
    // Our Finished may not have left yet, and without it the server counts a failed handshake.
    const closing = AbortSignal.any([signal, AbortSignal.timeout(1000)]);
    await once(secure.resume().end(), 'close', { signal: closing }).catch(() => {});
    return result;
  } catch (error) {
    if (signal.aborted) return { kind: 'broken', reason: `timed out ${secure ? 'in the handshake' : 'connecting'}` };
    return secure ? failure(error, received.length > 0) : { kind: 'broken', reason: messageOf(error) };
  } finally {
    secure?.destroy();
    socket.destroy();
  }
}

/** Whether the server used another kind of key than `key`. One that Node cannot read is left for check.ts to report. */
function hasOtherKey({ chain }: CompletedHandshake, key: KeyKind): boolean {
  try {
    return chain[0]?.publicKey.asymmetricKeyType !== keyTypes[key];
  } catch {
    return false;
  }
}

/**
 * Makes a handshake, and sends no request. It completes with an invalid chain too, so that its expiry can be reported.
 */
export async function shakeHands(request: HandshakeRequest): Promise<Handshake> {
  const narrow = await attempt(request, 'only');
  if (narrow.kind !== 'refused') return narrow;
  const wide = await attempt(request, 'first');
  return wide.kind === 'completed' && !hasOtherKey(wide, request.key) ? wide : narrow;
}
