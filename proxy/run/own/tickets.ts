// The keys that protect session tickets. Whoever has one can decrypt the recorded TLS 1.2 sessions that it protected.
import { createHash, hkdfSync, randomBytes } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { makePrivateDir, writeAtomically } from '../../../infra/files.ts';
import type { PartContext } from '../../../infra/host/part.ts';
import { describeFailure, InputError } from '../../../model/errors.ts';
import type { TicketKeySource } from '../../../model/status.ts';
import { decodeLossily, limits, readUserFile } from '../../../model/text.ts';
import { ticketKeyBytes } from '../../config/tls.ts';

type Context = Pick<PartContext, 'config' | 'layout'>;

/** Derives a key for a purpose, so that each arm has its own. */
type MasterKey = (purpose: string) => Buffer;

const mostSuppliedKeys = 16;
const mostSuppliedBytes = 64 << 10;
const keyAdvice = 'Write one key on each line, the one that encrypts first. Make a key with: openssl rand -hex 32';

const masterKey =
  (secret: string | Buffer): MasterKey =>
  (purpose) =>
    Buffer.from(hkdfSync('sha256', secret, 'firstflight', purpose, ticketKeyBytes));

/** The keys in the file that `edge.ticket_keys` names. No message quotes a line. */
export function readSuppliedKeys(file: string): string[] {
  const refusal = (cause: string): InputError => new InputError(`${file} (edge.ticket_keys) ${cause}`, keyAdvice);
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > mostSuppliedBytes) throw refusal('is over 64 kB');
  const lines = decodeLossily(readUserFile(file, 'edge.ticket_keys', limits.certificates)).split('\n');
  const keys = lines.flatMap((line, index) => {
    const key = line.replace(/#.*/, '').trim();
    if (key === '' || /^[\w+/-]{43,}=*$/.test(key)) return key || [];
    throw refusal(`has no key of at least 43 characters of hex or base64 on line ${index + 1}`);
  });
  if (keys.length === 0) throw refusal('holds no key');
  if (keys.length > mostSuppliedKeys) throw refusal(`holds ${keys.length} keys, and the most is ${mostSuppliedKeys}`);
  return keys;
}

const folderOf = ({ layout }: Context): string => join(layout.edge, 'tickets');

/**
 * Erases the keys that the edge made itself. They are on disk until then, so that sessions outlast a reload and an
 * upgrade.
 */
export function eraseRandomKeys(context: Context): void {
  rmSync(folderOf(context), { recursive: true, force: true });
}

export class TicketKeys {
  readonly #context: Context;
  readonly #random = new Map<string, Buffer>();
  #keys: MasterKey[] = [];
  #source: TicketKeySource = 'random';
  #version = '';
  #suppliedAt = Date.now();
  #failure: unknown;

  /** Never throws: if the supplied keys cannot be read, the edge makes its own, and warns. */
  constructor(context: Context) {
    this.#context = context;
    this.update();
  }

  get source(): TicketKeySource {
    return this.#source;
  }

  /** Changes whenever the keys do. */
  get version(): string {
    return this.#version;
  }

  /** Why the keys that the config asks for are not in use. */
  get failure(): unknown {
    return this.#failure;
  }

  /** An arm's keys: the first encrypts, and all decrypt. Arms that shared keys would resume each other's sessions. */
  keysOf(arm: string): Buffer[] {
    return this.#keys.map((key) => key(`tickets ${this.#context.config.experiment.name} ${arm}`));
  }

  update(nowMs = Date.now()): void {
    const { edge } = this.#context.config;
    const period = Math.floor(nowMs / edge.ticket_rotation);
    try {
      if (edge.ticket_keys !== undefined) this.#useSupplied(edge.ticket_keys, nowMs);
      else this.#useRandom(period);
      this.#failure = undefined;
    } catch (error) {
      this.#failure = error;
      if (this.#source === 'random') this.#useRandom(period);
    }
  }

  warnings(nowMs = Date.now()): string[] {
    const { ticket_keys, ticket_rotation } = this.#context.config.edge;
    if (this.#failure !== undefined) {
      const instead = this.#source === 'random' ? 'makes its own, which other edges do not know' : 'keeps the last';
      return [`The edge has no usable ticket keys, and ${instead}: ${describeFailure(this.#failure)}`];
    }
    if (this.#source !== 'supplied' || nowMs - this.#suppliedAt <= 3 * ticket_rotation) return [];
    return [`The keys in ${ticket_keys} have not changed for three times edge.ticket_rotation. Rotate them.`];
  }

  #set(source: TicketKeySource, version: string | number, keys: () => MasterKey[]): boolean {
    if (`${source} ${version}` === this.#version) return false;
    this.#keys = keys();
    this.#source = source;
    this.#version = `${source} ${version}`;
    return true;
  }

  #useSupplied(file: string, nowMs: number): void {
    const keys = readSuppliedKeys(file);
    const version = createHash('sha256').update(keys.join(' ')).digest('hex');
    if (this.#set('supplied', version, () => keys.map(masterKey))) this.#suppliedAt = nowMs;
  }

  #useRandom(period: number): void {
    this.#set('random', period, () => {
      const names = [0, 1, 2].map((age) => String(period - age));
      for (const name of this.#random.keys()) if (!names.includes(name)) this.#random.delete(name);
      try {
        this.#syncFolder(names);
      } catch {
        // On a full disk the keys still rotate, in memory.
      }
      if (!this.#random.has(names[0]!)) this.#random.set(names[0]!, randomBytes(32));
      return names.flatMap((name) => (this.#random.has(name) ? masterKey(this.#random.get(name)!) : []));
    });
  }

  /** Erases the keys of other periods, makes the present one's, and reads them all. */
  #syncFolder(names: readonly string[]): void {
    const folder = folderOf(this.#context);
    // An earlier release derived all ticket keys from this secret, past ones too, so it must not stay on disk.
    rmSync(join(this.#context.layout.secrets, 'deployment'), { force: true });
    makePrivateDir(folder);
    for (const name of readdirSync(folder)) {
      const key = names.includes(name) ? readFileSync(join(folder, name)) : undefined;
      if (key?.length === 32) this.#random.set(name, key);
      else rmSync(join(folder, name));
    }
    const [present, key] = [join(folder, names[0]!), randomBytes(32)];
    if (existsSync(present)) return;
    writeAtomically(present, key);
    this.#random.set(names[0]!, key);
  }
}
