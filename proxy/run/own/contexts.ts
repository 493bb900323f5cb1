// Rotates ticket keys, and gives each arm its own setting for certificate compression.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import type { Bundle } from '../../../certs/read.ts';
import { until } from '../../../infra/host/until.ts';
import { armTls, type EdgeModel } from '../../config/model.ts';
import { compressionFlag, secretFile, ticketFile, ticketKeyBytes, ticketSecret } from '../../config/tls.ts';
import { privateAccess, replaceFile } from '../swap.ts';
import type { Admin } from './admin.ts';
import type { TicketKeys } from './tickets.ts';

/**
 * Writes an arm's ticket keys. A random key that decrypts nothing is appended, so that Envoy sees a change and rebuilds
 * the arm's TLS context.
 */
export function writeTickets(dir: string, arm: string, keys: readonly Buffer[]): void {
  const text = ticketFile(arm, [...keys, randomBytes(ticketKeyBytes)]);
  replaceFile(join(dir, secretFile(ticketSecret(arm))), text, privateAccess);
}

const rebuildTimeoutMs = 5000;

/**
 * Keeps the arms' TLS contexts up to date. Envoy has one switch for certificate compression, which it reads whenever it
 * builds a context: at its start, at a renewal and at a change of ticket keys. If the arms differ in compression, each
 * such event is followed by rebuilding those that compress with the switch on, and then the others with it off.
 */
export class TlsContexts {
  readonly #admin: Admin;
  readonly #dir: string;
  readonly #tickets: TicketKeys;
  readonly #compressing: string[];
  readonly #plain: string[];
  #keysVersion: string | undefined;
  /** What the contexts were last built for. */
  #builtFor: string | undefined;

  constructor(admin: Admin, { dir, config }: EdgeModel, tickets: TicketKeys) {
    this.#admin = admin;
    this.#dir = dir;
    this.#tickets = tickets;
    const arms = Object.keys(config.experiment.arms);
    this.#compressing = arms.filter((arm) => armTls(config, arm).certificate_compression);
    this.#plain = arms.filter((arm) => !this.#compressing.includes(arm));
  }

  /** Gives every arm the present keys. */
  writeKeys(): void {
    [...this.#compressing, ...this.#plain].forEach((arm) => this.#write(arm));
    this.#keysVersion = this.#tickets.version;
  }

  async update(pid: number, certificates: ReadonlyMap<string, Bundle>): Promise<void> {
    this.#tickets.update();
    const { version } = this.#tickets;
    if (this.#compressing.length === 0 || this.#plain.length === 0) {
      if (version !== this.#keysVersion) this.writeKeys();
      return;
    }
    const builtFor = JSON.stringify([version, pid, [...certificates.values()].map(({ leaf }) => leaf.fingerprint256)]);
    if (builtFor === this.#builtFor) return;
    try {
      await this.#rebuild(this.#compressing, true);
    } finally {
      await this.#rebuild(this.#plain, false);
    }
    this.#builtFor = builtFor;
  }

  #write(arm: string): void {
    writeTickets(this.#dir, arm, this.#tickets.keysOf(arm));
  }

  async #rebuild(arms: string[], compress: boolean): Promise<void> {
    const admin = this.#admin;
    await admin.call('POST', `/runtime_modify?${compressionFlag}=${compress}`);
    for (const arm of arms) {
      const updates = (): Promise<number> => admin.sum(`^sds\\.${ticketSecret(arm)}\\.update_success$`);
      const before = await updates();
      this.#write(arm);
      const loaded = await until(async () => (await updates()) !== before, { withinMs: rebuildTimeoutMs, everyMs: 10 });
      if (!loaded) throw new Error(`Envoy has not loaded the ticket keys of ${arm}`);
    }
  }
}
