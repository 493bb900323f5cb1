import ipaddr from 'ipaddr.js';
import type { BeaconConfig } from '../../model/config/beacon.ts';

/** A key for the client: its IPv4 address or its IPv6 /64, since one subscriber has a whole /64 to choose from. */
export function clientOf(address: string): string {
  if (!ipaddr.isValid(address)) return address.slice(0, 64);
  return ipaddr.process(address).toByteArray().slice(0, 8).join('.');
}

/**
 * A rate limiter with fixed windows. Only admitted clients are remembered, so the overall limit also bounds the memory.
 */
export class Limiter {
  readonly #limits: BeaconConfig;
  readonly #byClient = new Map<string, number>();
  #second = 0;
  #inSecond = 0;

  constructor(limits: BeaconConfig) {
    this.#limits = limits;
  }

  /** Whether to take a report. One that the client's own limit refuses does not count against the overall limit. */
  admits(address: string, nowMs = performance.now()): boolean {
    const second = Math.floor(nowMs / 1000);
    if (Math.floor(second / 60) !== Math.floor(this.#second / 60)) this.#byClient.clear();
    if (second !== this.#second) [this.#second, this.#inSecond] = [second, 0];
    const client = clientOf(address);
    const count = this.#byClient.get(client) ?? 0;
    if (count >= this.#limits.max_per_client_per_minute || this.#inSecond >= this.#limits.max_per_second) return false;
    this.#byClient.set(client, count + 1);
    this.#inSecond += 1;
    return true;
  }
}
