// The CPU time of single public-key operations.
import * as crypto from 'node:crypto';
import { promisify } from 'node:util';
import { run } from '../../infra/process/child.ts';
import { boringssl, loadGenerator } from '../../infra/tools/bench.ts';
import { type PrimitiveJob, timePrimitives } from '../load/runner.ts';
import { estimateOf, type Figure } from '../estimate.ts';
import type { Lab } from '../lab.ts';

export type Operation = 'sign' | 'verify' | 'decrypt' | 'ecdh' | 'keygen+ecdh' | 'encapsulate' | 'decapsulate';

export interface PrimitiveRow {
  readonly library: string;
  readonly key: string;
  readonly operation: Operation;
  readonly us: Figure;
}

const curves: Record<string, string> = {
  secp160r1: 'secp160r1',
  'P-192': 'prime192v1',
  'P-224': 'secp224r1',
  'P-256': 'prime256v1',
  'P-384': 'secp384r1',
  'P-521': 'secp521r1',
};
const isRsa = (key: string): boolean => key.startsWith('RSA');
/** The keys that are timed in Node's OpenSSL. ML-DSA and ML-KEM need OpenSSL 3.5, which the system may lack. */
const nodeKeys = ['Ed25519', 'ML-DSA-44', 'ML-DSA-65', 'ML-KEM-768'];

type KeyPair = { publicKey: crypto.KeyObject; privateKey: crypto.KeyObject };

function generate(key: string): Promise<KeyPair> {
  const make = promisify(crypto.generateKeyPair) as (algorithm: string, options: object) => Promise<KeyPair>;
  if (isRsa(key)) return make('rsa', { modulusLength: Number(key.slice(4)) });
  return curves[key] ? make('ec', { namedCurve: curves[key] }) : make(key.toLowerCase(), {});
}

async function jobsFor(name: string): Promise<(PrimitiveJob & { operation: Operation })[]> {
  const fresh = async (): Promise<number[]> => [
    ...(await generate(name)).privateKey.export({ type: 'pkcs8', format: 'der' }),
  ];
  const key = await fresh();
  const signing = name === 'X25519' ? [] : (['sign', 'verify'] as const).map((operation) => ({ operation, key }));
  return [...signing, isRsa(name) ? { operation: 'decrypt', key } : { operation: 'ecdh', key, peer: await fresh() }];
}

const eachMs = (lab: Lab): number => Math.ceil(lab.effort.runMs / 5);

async function inSystemOpenSsl(lab: Lab, keys: readonly string[]): Promise<PrimitiveRow[]> {
  if (keys.length === 0) return [];
  const program = await lab.toolbox.ensure(loadGenerator);
  const jobs = await Promise.all(keys.map(jobsFor));
  const options = { through: lab.onServerCore, signal: lab.signal };
  const results = await lab.interleave('OpenSSL', jobs, (ofKey) =>
    timePrimitives(program, ofKey, eachMs(lab), options),
  );
  return results.flatMap((rounds, index) =>
    jobs[index]!.map(({ operation }, job) => ({
      library: rounds[0]!.library.split(' ', 2).join(' '),
      key: keys[index]!,
      operation,
      us: estimateOf(rounds.map(({ us }) => us[job] ?? null)),
    })),
  );
}

interface Kem {
  encapsulate(key: crypto.KeyObject): { ciphertext: Buffer };
  decapsulate(key: crypto.KeyObject, ciphertext: Buffer): Buffer;
}

function nodeOperations(key: string, { publicKey, privateKey }: KeyPair): [Operation, () => unknown][] {
  if (key.startsWith('ML-KEM')) {
    const kem = crypto as unknown as Kem;
    const { ciphertext } = kem.encapsulate(publicKey);
    return [
      ['encapsulate', () => kem.encapsulate(publicKey)],
      ['decapsulate', () => kem.decapsulate(privateKey, ciphertext)],
    ];
  }
  const message = Buffer.alloc(32);
  const signature = crypto.sign(null, message, privateKey);
  return [
    ['sign', () => crypto.sign(null, message, privateKey)],
    ['verify', () => crypto.verify(null, message, publicKey, signature)],
  ];
}

async function inNode(lab: Lab, keys: readonly string[]): Promise<PrimitiveRow[]> {
  const cases: { key: string; operation: Operation; work: () => unknown }[] = [];
  for (const key of keys) {
    const pair = await generate(key).catch(() => lab.warn('This Node lacks it. Use Node 24.7 or later.', key));
    if (pair) cases.push(...nodeOperations(key, pair).map(([operation, work]) => ({ key, operation, work })));
  }
  if (cases.length === 0) return [];
  const results = await lab.interleave("Node's OpenSSL", cases, async ({ work }) => {
    await new Promise(setImmediate);
    const [before, end] = [process.cpuUsage(), performance.now() + eachMs(lab)];
    let count = 0;
    // eslint-disable-next-line no-restricted-syntax -- This fills the time with work, and waits for nothing.
    for (; count < 20 || performance.now() < end; count++) work();
    const { user, system } = process.cpuUsage(before);
    return (user + system) / count;
  });
  const library = `OpenSSL ${process.versions.openssl} in Node`;
  return cases.map(({ key, operation }, index) => ({ library, key, operation, us: estimateOf(results[index]!) }));
}

/** Reads `bssl speed -json`. Its ECDH makes a key pair each time too. */
export function parseBoringSpeed(json: string): { key: string; operation: Operation; us: number }[] {
  const entries = JSON.parse(json) as { description: string; numCalls: number; microseconds: number }[];
  return entries.flatMap(({ description, numCalls, microseconds }) => {
    const us = microseconds / numCalls;
    if (description === 'Curve25519 arbitrary point multiplication') return [{ key: 'X25519', operation: 'ecdh', us }];
    if (/^ECDH P-\d+$/.test(description)) return [{ key: description.slice(5), operation: 'keygen+ecdh', us }];
    const [, key, verb] =
      /^(?:ECDSA )?(RSA \d+|P-\d+|Ed25519) (signing|verify)(?: \(same key\))?$/.exec(description) ?? [];
    return key
      ? [{ key: key.replace(' ', '-'), operation: verb === 'signing' ? 'sign' : ('verify' as Operation), us }]
      : [];
  });
}

function boringFilters(key: string): string[] {
  if (key === 'RSA-2048' || key === 'RSA-4096') return ['RSA'];
  if (key.endsWith('25519')) return ['25519'];
  return /^P-(224|256|384|521)$/.test(key) ? [`ECDSA ${key}`, `ECDH ${key}`] : [];
}

/** Times the keys with `bssl speed`. That takes a second of wall time for each figure, so a quick run has one round. */
async function inBoringSsl(lab: Lab, keys: readonly string[]): Promise<PrimitiveRow[]> {
  const tool = await lab.toolbox.find(boringssl);
  if (!tool) return (lab.progress('BoringSSL is left out. On Debian: sudo apt-get install android-boringssl'), []);
  const [pin = '', ...pinArgs] = lab.onServerCore;
  const filters = [...new Set(keys.flatMap(boringFilters))];
  const speed = async (filter: string) =>
    parseBoringSpeed(
      (await run(pin, [...pinArgs, tool, 'speed', '-json', '-filter', filter], { timeoutMs: 300_000 })).stdout,
    );
  const results = await lab.interleave('BoringSSL', filters, speed, lab.effort.quick ? 1 : lab.effort.rounds);
  const rows = results.flatMap((rounds) =>
    rounds[0]!.map(({ key, operation }, index) => {
      return { library: 'BoringSSL', key, operation, us: estimateOf(rounds.map((round) => round[index]?.us ?? null)) };
    }),
  );
  return keys.flatMap((key) => rows.filter((row) => row.key === key));
}

export async function measurePrimitives(
  lab: Lab,
  keys: readonly string[],
  withBoringSsl = false,
): Promise<PrimitiveRow[]> {
  return [
    ...(await inSystemOpenSsl(
      lab,
      keys.filter((key) => !nodeKeys.includes(key)),
    )),
    ...(await inNode(
      lab,
      keys.filter((key) => nodeKeys.includes(key)),
    )),
    ...(withBoringSsl ? await inBoringSsl(lab, keys) : []),
  ];
}
