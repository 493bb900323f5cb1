// A witness for clients that say little about their handshakes: it relays them, and reads the ServerHello in passing.
import { connect, createServer } from 'node:net';
import { ciphers, groups } from '../../../model/tls.ts';
import { listen } from '../edge.ts';

const suites = {
  0x1301: 'TLS_AES_128_GCM_SHA256',
  0x1302: 'TLS_AES_256_GCM_SHA384',
  0x1303: 'TLS_CHACHA20_POLY1305_SHA256',
  ...Object.fromEntries(ciphers.map(({ code, iana }) => [code, iana])),
};

/** Columns of `handshakes`, from a server's bytes that start with its ServerHello. */
function readServerHello(bytes: Buffer) {
  const end = 9 + bytes.readUIntBE(6, 3);
  let at = 44 + bytes[43];
  const cipher = suites[bytes.readUInt16BE(at)];
  const extensions = new Map<number, Buffer>();
  for (at += 5; at < end; at += 4 + bytes.readUInt16BE(at + 2)) {
    extensions.set(bytes.readUInt16BE(at), bytes.subarray(at + 4));
  }
  if (extensions.has(43)) {
    const key_exchange = groups.find(({ code }) => code === extensions.get(51).readUInt16BE()).iana;
    return { tls_version: '1.3', cipher, key_exchange, resumed: extensions.has(41) };
  }
  const next = end === 5 + bytes.readUInt16BE(3) ? (bytes[end] === 22 ? bytes[end + 5] : undefined) : bytes[end];
  return { tls_version: '1.2', cipher, resumed: next !== 11 };
}

export async function startTap() {
  let target;
  let replies: Buffer[][] = [];
  const server = createServer((client) => {
    const edge = connect(target);
    const chunks = [];
    replies.push(chunks);
    edge.on('data', (chunk) => chunks.push(chunk));
    edge.on('error', () => client.destroy());
    client.on('error', () => edge.end());
    client.pipe(edge).pipe(client);
  });
  return {
    address: await listen(server),
    /** Forgets the connections so far. */
    pointAt(address) {
      [target, replies] = [address, []];
    },
    seen: () => replies.filter((chunks) => chunks.length > 0).map((chunks) => readServerHello(Buffer.concat(chunks))),
  };
}
