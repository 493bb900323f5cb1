import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { run } from '../../infra/process/child.ts';
import type { Address } from '../../model/address.ts';
import type { LinkSide } from '../../probes/link/link.ts';

/** Runs `work` in a Node process on one side of a link. It is sent as text, so it can use only its arguments. */
export async function runOn<Input, Output>(
  side: LinkSide,
  work: (input: Input) => Promise<Output>,
  input: Input,
  node = process.execPath,
): Promise<Output> {
  const script = `(${work.toString()})(${JSON.stringify(input)}).then((result) => {
    process.stdout.write(JSON.stringify(result), () => process.exit());
  })`;
  const { command, args } = side.wrap(node, ['-e', script]);
  return JSON.parse((await run(command, args, { cwd: '/', timeoutMs: 180_000 })).stdout) as Output;
}

/** A TCP server on the host's loopback that does not keep the process alive. */
export async function serveTcp(onConnection: (socket: Socket) => void): Promise<Address> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => {
    onConnection(socket.on('error', () => {}));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return { host: '127.0.0.1', port: (server.address() as AddressInfo).port };
}

export interface Exchange {
  readonly connectMs: number;
  /** From the first byte sent to the end of the reply. */
  readonly totalMs: number;
  readonly bytes: number;
  readonly sha256: string;
  readonly error?: string;
}

/** For `runOn`: connects, sends `bytes` of a pattern and a FIN, and reads to the end. */
export async function exchange({ to, bytes }: { to: Address; bytes: number }): Promise<Exchange> {
  const hash = process.getBuiltinModule('node:crypto').createHash('sha256');
  const net = process.getBuiltinModule('node:net');
  const result: { -readonly [Key in keyof Exchange]: Exchange[Key] } = {
    connectMs: 0,
    totalMs: 0,
    bytes: 0,
    sha256: '',
  };
  const started = performance.now();
  const socket = net.connect({ ...to, noDelay: true }, () => {
    result.connectMs = performance.now() - started;
    socket.end(Buffer.alloc(bytes, 'firstflight'));
  });
  socket.on('data', (chunk: Buffer) => (hash.update(chunk), (result.bytes += chunk.length)));
  socket.on('error', (error: NodeJS.ErrnoException) => (result.error = error.code ?? error.message));
  await new Promise((resolve) => socket.once('close', resolve));
  return { ...result, totalMs: performance.now() - started - result.connectMs, sha256: hash.digest('hex') };
}
