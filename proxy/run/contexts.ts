// Rotates ticket keys, and gives each arm its own setting for certificate compression.
import { until } from '../../infra/host/until.ts';
import { armTls, type EdgeModel } from '../config/model.ts';
import { compressionFlag, ticketSecret } from '../config/tls.ts';
import type { RunningEnvoy } from './envoy.ts';
import { writeTickets } from './files.ts';
import type { TicketKeys } from './tickets.ts';

const rebuildTimeoutMs = 5000;

/**
 * Envoy has one switch for compression, which it reads as it builds an arm's TLS context: at its start, at a renewal
 * and at a change of ticket keys. Where arms differ, each such event is followed by rebuilding the arms that compress
 * with the switch on, and then the others with it off.
 */
export class TlsContexts {
  readonly #envoy: RunningEnvoy;
  readonly #dir: string;
  readonly #tickets: TicketKeys;
  readonly #compressing: string[];
  readonly #plain: string[];
  #keysVersion: string | undefined;
  /** What the contexts were last built for. */
  #builtFor: string | undefined;

  constructor(envoy: RunningEnvoy, dir: string, tickets: TicketKeys) {
    this.#envoy = envoy;
    this.#dir = dir;
    this.#tickets = tickets;
    const { config } = envoy.model;
    const arms = Object.keys(config.experiment.arms);
    this.#compressing = arms.filter((arm) => armTls(config, arm).certificate_compression);
    this.#plain = arms.filter((arm) => !this.#compressing.includes(arm));
  }

  async update(certificates: EdgeModel['certificates']): Promise<void> {
    this.#tickets.update();
    const { version } = this.#tickets;
    if (this.#compressing.length === 0 || this.#plain.length === 0) {
      if (version !== this.#keysVersion) [...this.#compressing, ...this.#plain].forEach((arm) => this.#write(arm));
      this.#keysVersion = version;
      return;
    }
    const builtFor = JSON.stringify([version, this.#envoy.status().pid, certificates]);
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
    const { admin } = this.#envoy;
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
