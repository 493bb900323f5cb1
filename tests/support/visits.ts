// Plain visitors for tests of the whole stack, each from a loopback address of its own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, createSecureContext } from 'node:tls';
import { run } from '../../infra/process/child.ts';
import { eventually } from './basics.ts';

const contexts = new Map();

export function dial(stack, client: number, options: object = {}) {
  if (!contexts.has(stack.ca)) contexts.set(stack.ca, createSecureContext({ ca: stack.ca, ecdhCurve: 'X25519:P-256' }));
  return connect({
    host: '127.0.0.1',
    port: Number(stack.endpoints.edge.split(':')[1]),
    servername: 'shop.example.com',
    localAddress: `127.1.${(client >> 8) & 255}.${client & 255}`,
    secureContext: contexts.get(stack.ca),
    ...options,
  } as any);
}

/** One connection with one request, which must succeed. Gives what the client saw. */
export async function visit(
  stack,
  client: number,
  { path = '/bytes/10', agent = 'visitor/1.0', ...options }: any = {},
) {
  const socket = dial(stack, client, options);
  await once(socket, 'secureConnect');
  const keyType = socket.getPeerX509Certificate()?.publicKey.asymmetricKeyType;
  socket.write(`GET ${path} HTTP/1.1\r\nHost: shop.example.com\r\nUser-Agent: ${agent}\r\nConnection: close\r\n\r\n`);
  const response = await text(socket);
  assert.match(response, /^HTTP\/1.1 200 /);
  return { keyType, response };
}

/** Visits at a steady rate until stopped, 20,000 times at most. `stop` gives the count, and fails if any visit did. */
export function steadyLoad(stack, perSecond = 40) {
  let count = 0;
  let running = true;
  const failures = [];
  const loop = (async () => {
    while (running && count < 20_000) {
      await Promise.all([visit(stack, count++ % 5000).catch((error) => failures.push(error)), sleep(1000 / perSecond)]);
    }
  })();
  return {
    async stop() {
      running = false;
      await loop;
      assert.deepEqual(failures, []);
      return count;
    },
  };
}

async function troubles(stack) {
  const logs = await run('sh', ['-c', 'grep -Ei "error|warn" * | tail -n 4 | cut -c1-700'], {
    cwd: join(stack.config.data_dir, 'logs'),
  }).catch(() => undefined);
  return logs?.stdout ?? '';
}

/** Waits until `handshakes` has exactly this many visitors' connections, each once. */
export async function expectRows(stack, count: number, deadlineMs = 120_000) {
  const query = "SELECT count() AS rows, uniqExact(connection_id) AS ids FROM handshakes WHERE source = 'visitor'";
  try {
    await eventually(async () => {
      const [rows, ids] = Object.values((await stack.sql(query))[0]).map(Number);
      assert.deepEqual([rows, ids], [count, count], `${rows} rows of ${ids} connections, not ${count}`);
    }, deadlineMs);
  } catch (error) {
    throw new Error(`${error.message}\n${await troubles(stack)}`, { cause: error });
  }
}
