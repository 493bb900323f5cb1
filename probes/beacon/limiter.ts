import { isIPv6 } from 'node:net';
import type { BeaconConfig } from '../../model/config/beacon.ts';

/** An IPv4 address or an IPv6 /64: one subscriber has a whole /64 to choose from. */
export function unitOf(address: string): string {
  const canonical = isIPv6(address) ? URL.parse(`http://[${address}]`)?.hostname.slice(1, -1) : undefined;
  if (canonical === undefined || /^::ffff:\w+:\w+$/.test(canonical)) return canonical ?? address.slice(0, 64);
  const [head = [], tail = []] = canonical.split('::').map((half) => half.split(':').filter(Boolean));
  return [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail].slice(0, 4).join(':');
}

/** Fixed windows. Only admitted clients are remembered, so the overall limit also bounds the memory. */
export class Limiter {
  readonly #limits: BeaconConfig;
  readonly #byClient = new Map<string, number>();
  #second = 0;
  #inSecond = 0;

  constructor(limits: BeaconConfig) {
    this.#limits = limits;
  }

  /** A client over its own limit takes nothing from the others. */
  admits(address: string, nowMs = performance.now()): boolean {
    const second = Math.floor(nowMs / 1000);
    if (Math.floor(second / 60) !== Math.floor(this.#second / 60)) this.#byClient.clear();
    if (second !== this.#second) [this.#second, this.#inSecond] = [second, 0];
    const unit = unitOf(address);
    const count = this.#byClient.get(unit) ?? 0;
    if (count >= this.#limits.max_per_client_per_minute || this.#inSecond >= this.#limits.max_per_second) return false;
    this.#byClient.set(unit, count + 1);
    this.#inSecond += 1;
    return true;
  }
}
