// Runs the Rust load generator in this folder.
import { spawn } from 'node:child_process';
import { type Address, formatAddress, isLoopback } from '../../model/address.ts';
import { CheckError, InputError } from '../../model/errors.ts';
import { interpret, type LoadResult, type Report } from './result.ts';

export type TlsVersion = '1.0' | '1.2' | '1.3';
export type KeyFamily = 'rsa' | 'ecdsa' | 'ed25519' | 'ml-dsa';

export interface ClientTls {
  /** `rustls` by default. `openssl` is the system's, for old keys and suites, up to TLS 1.2. */
  readonly library?: 'rustls' | 'openssl';
  /** By default the newest that both sides have. */
  readonly version?: TlsVersion;
  /** The first gets the key share. TLS 1.2 needs the certificate's curve here too. Default: X25519, P-256, P-384. */
  readonly groups?: readonly string[];
  /** An IANA name. */
  readonly cipher?: string;
  /** Accepts only this kind of certificate. */
  readonly keyType?: KeyFamily;
  /** Roots in PEM. With it the client verifies the chain and the name. It always verifies the handshake's signature. */
  readonly caFile?: string;
}

export interface LoadPlan extends ClientTls {
  /** An IP address and port. */
  readonly address: Address | string;
  /** For SNI and the Host header. */
  readonly serverName: string;
  /** No connection starts after `connections` have, or after `durationMs` (default 60 s). Open ones then finish. */
  readonly connections: number;
  readonly durationMs?: number;
  /** For one whole connection. Default 30 s. */
  readonly timeoutMs?: number;
  /** Connections a second, for an open loop. Without it each connection starts when another ends. */
  readonly rate?: number;
  readonly arrivals?: 'even' | 'poisson';
  readonly seed?: number;
  /** The most connections open at once. Default 16, or 128 in an open loop. */
  readonly concurrency?: number;
  readonly threads?: number;
  /** The share that resumes, 0 to 1: exactly ⌊connections × reuse⌋ offer a session. */
  readonly reuse?: number;
  /** New clients take these addresses in turn, from 127.1.0.1 by default. A session resumes from its own address. */
  readonly sources?: { readonly count: number; readonly first?: string };

  /** HTTP/1.1 requests on each connection, one after another. Default 1; 0 closes after the handshake. */
  readonly requests?: number;
  readonly method?: 'GET' | 'HEAD';
  readonly path?: string;
  readonly headers?: Readonly<Record<string, string>>;

  /** Stretches the work on what the server sends, as a core this many times slower would. Needs concurrency 1. */
  readonly slowdown?: number;
  /** Processes whose CPU time is the server's. */
  readonly serverPids?: readonly number[];
  /** Keeps a record of each connection. */
  readonly samples?: boolean;
}

export interface LoadOptions {
  /** A command that runs the generator, such as `taskset -c 1`. It must exec it, or pass SIGTERM on. */
  readonly through?: readonly string[];
  /** Ends the run early. The result still counts every connection. */
  readonly signal?: AbortSignal;
}

function requestOf(plan: LoadPlan): string {
  const { method = 'GET', path = '/', serverName } = plan;
  const given = Object.entries(plan.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value] as const);
  const headers = new Map([['host', serverName], ['user-agent', 'firstflight-load'], ...given]);
  const lines = [`${method} ${path} HTTP/1.1`, ...[...headers].map(([name, value]) => `${name}: ${value}`)];
  if (!/^\/\S*$/.test(path)) throw new InputError(`the path ${path} must start with / and hold no spaces`);
  if (lines.some((line) => /[\r\n]/.test(line))) throw new InputError('a header must not hold a line break');
  return `${lines.join('\r\n')}\r\n\r\n`;
}

function encode(plan: LoadPlan) {
  const address = typeof plan.address === 'string' ? plan.address : formatAddress(plan.address);
  if (plan.sources && !plan.sources.first && !isLoopback(address.replace(/:\d+$/, ''))) {
    throw new InputError(`source addresses in 127.0.0.0/8 cannot reach ${address}`);
  }
  return {
    address,
    server_name: plan.serverName,
    sources: plan.sources && { first: plan.sources.first ?? '127.1.0.1', count: plan.sources.count },
    connections: plan.connections,
    duration_ms: Math.ceil(plan.durationMs ?? 60_000),
    timeout_ms: Math.ceil(plan.timeoutMs ?? 30_000),
    concurrency: plan.concurrency ?? (plan.rate === undefined ? 16 : 128),
    threads: plan.threads ?? 1,
    rate: plan.rate,
    arrivals: plan.arrivals ?? 'even',
    seed: plan.seed ?? 1,
    reuse_ppm: Math.round((plan.reuse ?? 0) * 1e6),
    request: requestOf(plan),
    requests: plan.requests ?? 1,
    library: plan.library ?? 'rustls',
    version: plan.version,
    groups: plan.groups ?? ['X25519', 'P-256', 'P-384'],
    cipher: plan.cipher,
    key_type: plan.keyType,
    ca_file: plan.caFile,
    slowdown: plan.slowdown ?? 1,
    server_pids: plan.serverPids ?? [],
    samples: plan.samples ?? false,
  };
}

async function ask<Answer>(program: readonly string[], input: object, options: LoadOptions): Promise<Answer> {
  const [command = '', ...args] = [...(options.through ?? []), ...program];
  const child = spawn(command, args);
  const output = { stdout: '', stderr: '' };
  const stop = (): void => void child.kill('SIGTERM');
  // The generator prints a line once it handles SIGTERM.
  child.stdout.once('data', () => (options.signal?.aborted ? stop() : options.signal?.addEventListener('abort', stop)));
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  }
  child.stdin.on('error', () => {}).end(JSON.stringify(input));
  const status = await new Promise<number | string | null>((resolve, reject) => {
    child.once('error', (error) => reject(new CheckError(`cannot run ${command}: ${error.message}`)));
    child.once('close', (code, signal) => resolve(code ?? signal));
  }).finally(() => options.signal?.removeEventListener('abort', stop));
  if (status === 2) throw new InputError(output.stderr.trim());
  if (status !== 0) throw new CheckError(`the load generator failed (${status}): ${output.stderr.trim()}`);
  return JSON.parse(output.stdout) as Answer;
}

/** Runs `program`, the built generator. Failed connections are counted, not thrown. */
export async function runLoad(program: string, plan: LoadPlan, options: LoadOptions = {}): Promise<LoadResult> {
  const input = encode(plan);
  return interpret(await ask<Report>([program], input, options), { threads: input.threads, reuse: plan.reuse ?? 0 });
}

/** Keys are the bytes of PKCS #8. `cipher` and `hash` take OpenSSL's name, and work on `recordBytes`. */
export type PrimitiveJob =
  | { readonly operation: 'sign' | 'verify' | 'decrypt'; readonly key: readonly number[] }
  | { readonly operation: 'ecdh'; readonly key: readonly number[]; readonly peer: readonly number[] }
  | { readonly operation: 'cipher' | 'hash'; readonly name: string };

export const recordBytes = 16 * 1024;

/** The CPU time of one operation of each job in the system's OpenSSL, or null where it refuses the job. */
export function timePrimitives(
  program: string,
  jobs: readonly PrimitiveJob[],
  durationMs: number,
  options: LoadOptions = {},
): Promise<{ library: string; us: (number | null)[] }> {
  return ask([program, 'primitives'], { jobs, duration_ms: Math.ceil(durationMs) }, options);
}
