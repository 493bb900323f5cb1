// Where the CPU time of a fetch goes: public-key operations, the cipher, the hash and the rest.
import { loadGenerator } from '../../infra/tools/bench.ts';
import { derive, difference, estimateOf, type Figure } from '../estimate.ts';
import type { Lab } from '../lab.ts';
import { type PrimitiveJob, recordBytes, timePrimitives } from '../load/runner.ts';
import type { Subject } from '../subject.ts';
import { endsOf, type ThroughputRow } from './throughput.ts';

export interface CostRow {
  readonly subject: string;
  readonly page_bytes: number;
  readonly total_us: Figure;
  /** What a full handshake costs above a resumed one. */
  readonly public_key_us: Figure;
  readonly cipher_us: Figure;
  /** Null for an AEAD suite, whose authentication is part of the cipher. */
  readonly hash_us: Figure;
  readonly rest_us: Figure;
}

/** OpenSSL's names for what a suite does to each record. */
export function recordJobs(suite: string): PrimitiveJob[] {
  const [, bits, mode, digest = '1'] = /AES_(\d+)_(GCM|CBC)_SHA(\d+)?$/.exec(suite) ?? [];
  const cipher = {
    operation: 'cipher',
    name: bits ? `aes-${bits}-${mode!.toLowerCase()}` : 'chacha20-poly1305',
  } as const;
  return mode === 'CBC' ? [cipher, { operation: 'hash', name: `sha${digest}` }] : [cipher];
}

/**
 * Splits a fetch's CPU time into parts. As in Gupta et al., the cipher and the hash are timed alone and scaled to the
 * page.
 */
export async function splitCosts(
  lab: Lab,
  subjects: readonly Subject[],
  rows: readonly ThroughputRow[],
): Promise<CostRow[]> {
  const whole = rows.filter(
    (row) => row.reuse === 0 && row.page_bytes !== null && endsOf(rows, row).all?.server_cpu_us,
  );
  if (whole.length === 0) return [];
  const program = await lab.toolbox.ensure(loadGenerator);
  const suites = [...new Set(subjects.map(({ negotiated }) => negotiated.cipher))];
  const timings = await lab.interleave('Ciphers and hashes', suites, (suite) =>
    timePrimitives(program, recordJobs(suite), 20, { through: lab.onServerCore }),
  );
  return whole.map((row) => {
    const suite = subjects.find(({ label }) => label === row.subject)!.negotiated.cipher;
    const scaled = (job: number): Figure => {
      const perRecord = estimateOf(timings[suites.indexOf(suite)]!.map(({ us }) => us[job] ?? null));
      return derive([perRecord], ([us]) => (us * row.page_bytes!) / recordBytes);
    };
    const [cipher, hash, resumed] = [scaled(0), scaled(1), endsOf(rows, row).all!.server_cpu_us];
    return {
      subject: row.subject,
      page_bytes: row.page_bytes!,
      total_us: row.server_cpu_us,
      public_key_us: difference(row.server_cpu_us, resumed),
      cipher_us: cipher,
      hash_us: hash,
      rest_us: hash ? difference(difference(resumed, cipher), hash) : difference(resumed, cipher),
    };
  });
}
