import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import type { Address } from '../../model/address.ts';

/** Where our own Envoy has its admin interface. */
export const adminSocketIn = (socketDir: string): string => join(socketDir, 'edge.sock');

/** Envoy's admin interface, on a TCP port or a Unix socket, which is abstract if its name starts with `@`. */
export class Admin {
  readonly #at: { socketPath: string } | Address;

  constructor(at: string | Address) {
    this.#at = typeof at === 'string' ? { socketPath: at.replace(/^@/, '\0') } : at;
  }

  /** Rejects unless the answer is 200. */
  call(method: 'GET' | 'POST', path: string): Promise<string> {
    return new Promise((resolve, reject) => {
      const options = { ...this.#at, method, path, agent: false, signal: AbortSignal.timeout(5000) };
      request(options, (response) => {
        const failed = (body: string): void => reject(new Error(`Envoy answered ${path} with ${body.trim()}`));
        text(response).then(response.statusCode === 200 ? resolve : failed, reject);
      })
        .on('error', reject)
        .end();
    });
  }

  /** The counters and gauges whose names match, in RE2's syntax. */
  async stats(pattern: string): Promise<Record<string, number>> {
    const body = await this.call('GET', `/stats?filter=${encodeURIComponent(pattern)}`);
    return Object.fromEntries([...body.matchAll(/^(.+): (\d+)$/gm)].map(([, name, value]) => [name, Number(value)]));
  }

  async sum(pattern: string): Promise<number> {
    return sumOf(await this.stats(pattern), /^/);
  }

  async runtimeValues(): Promise<Record<string, string>> {
    const { entries } = JSON.parse(await this.call('GET', '/runtime')) as {
      entries: Record<string, { final_value: string }>;
    };
    return Object.fromEntries(Object.entries(entries).map(([key, { final_value }]) => [key, final_value]));
  }

  async runtimeValue(key: string): Promise<string | undefined> {
    return (await this.runtimeValues())[key];
  }
}

export function sumOf(stats: Record<string, number>, pattern: RegExp): number {
  return Object.entries(stats).reduce((sum, [name, value]) => sum + (pattern.test(name) ? value : 0), 0);
}
