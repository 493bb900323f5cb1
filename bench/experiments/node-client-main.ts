// A client on Node's own OpenSSL, for DHE: a HEAD request on each of a series of full TLS 1.2 handshakes.
// It answers each line of stdin with a line of figures.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect as connectTcp } from 'node:net';
import { createInterface } from 'node:readline';
import { connect, createSecureContext, type EphemeralKeyInfo, type SecureContext, type TLSSocket } from 'node:tls';
import type { Address } from '../../model/address.ts';
import { messageOf } from '../../model/errors.ts';
import { type Histogram, mergeHistograms } from '../load/histogram.ts';
import { keyOf, type Negotiated } from '../load/result.ts';
import type { ClientTls } from '../load/runner.ts';
import { sum } from '../../queries/stats/clusters.ts';
import type { LaneRun } from './lanes.ts';

export interface NodeClientRequest {
  readonly address: Address;
  readonly serverName: string;
  /** The cipher goes by OpenSSL's name. */
  readonly tls: ClientTls;
  readonly path: string;
  readonly connections: number;
}

function negotiatedOn(socket: TLSSocket): Omit<Negotiated, 'count'> {
  const { type, size } = socket.getEphemeralKeyInfo() as EphemeralKeyInfo;
  const chain: Buffer[] = [];
  for (let at = socket.getPeerX509Certificate(); at; at = at.issuerCertificate) chain.push(at.raw);
  return {
    version: '1.2',
    cipher: socket.getCipher().standardName,
    group: `${type === 'DH' ? 'DH' : 'P'}-${size}`,
    key: keyOf(chain[0]!),
    chain_bytes: chain.map((der) => der.length),
  };
}

async function fetchHead({ address, serverName, path }: NodeClientRequest, secureContext: SecureContext) {
  const signal = AbortSignal.timeout(60_000);
  const start = performance.now();
  const tcp = connectTcp({ ...address, noDelay: true });
  try {
    await once(tcp, 'connect', { signal });
    const helloAt = performance.now();
    const socket = connect({ socket: tcp, servername: serverName, secureContext }).on('error', () => {});
    await once(socket, 'secureConnect', { signal });
    const [handshakeMs, handshakeBytes] = [performance.now() - helloAt, tcp.bytesRead];
    socket.write(`HEAD ${path} HTTP/1.1\r\nhost: ${serverName}\r\n\r\n`);
    const [head] = (await once(socket, 'data', { signal })) as [Buffer];
    const responseMs = performance.now() - start;
    if (!head.toString('latin1').startsWith('HTTP/1.1 200')) throw new Error('the answer was not 200');
    return { handshakeMs, handshakeBytes, responseMs, negotiated: negotiatedOn(socket) };
  } finally {
    tcp.destroy();
  }
}

const histogramOf = (times: readonly number[]): Histogram =>
  mergeHistograms([times.map((ms) => [Math.round(ms * 1000), 1] as const)]);

async function answer(request: NodeClientRequest): Promise<LaneRun> {
  const { cipher, groups, caFile } = request.tls;
  const choices = { ciphers: cipher, ecdhCurve: groups?.join(':'), ca: caFile && readFileSync(caFile) };
  const context = createSecureContext({ ...choices, maxVersion: 'TLSv1.2' });
  const done: Awaited<ReturnType<typeof fetchHead>>[] = [];
  const failures: string[] = [];
  while (done.length + failures.length < request.connections) {
    await fetchHead(request, context).then(
      (fetched) => done.push(fetched),
      (error: unknown) => failures.push(messageOf(error)),
    );
  }
  const responses = histogramOf(done.map(({ responseMs }) => responseMs));
  return {
    connections: request.connections,
    completed: done.length,
    errors: failures.length > 0 ? { tls: { count: failures.length, example: failures[0]! } } : {},
    warnings: failures.length > 0 ? [`${failures.length} failed: ${failures[0]}.`] : [],
    full_handshakes: done.length,
    resumed_handshakes: 0,
    full_handshake_bytes: sum(done.map(({ handshakeBytes }) => handshakeBytes)),
    full_handshake_us: histogramOf(done.map(({ handshakeMs }) => handshakeMs)),
    first_response_us: responses,
    fetch_us: responses,
    negotiated: done.slice(0, 1).map(({ negotiated }) => ({ ...negotiated, count: done.length })),
  };
}

for await (const line of createInterface(process.stdin)) {
  console.log(JSON.stringify(await answer(JSON.parse(line) as NodeClientRequest)));
}
