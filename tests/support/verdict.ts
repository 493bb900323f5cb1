// Rows with a known answer, and a store to put them in.
import assert from 'node:assert/strict';
import { createHash, randomUUID } from 'node:crypto';
import { computeVerdict, type VerdictOptions } from '../../experiment/verdict/compute.ts';
import type { Change, MeasuredChange } from '../../model/verdict.ts';
import { nameClients } from '../../store/naming/clients.ts';
import { firstflight } from './cli.ts';
import { startStore } from './store.ts';
import { heartbeat } from './traffic.ts';

export const chrome =
  'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36';
export const failure = { outcome: 'failed', handshake_us: null, resumed: null, had_request: false, user_agent: null };
export const minutesAgo = (minutes: number) => new Date(Date.now() - minutes * 60_000).toISOString();
export const idOf = (client: string) => createHash('sha1').update(client).digest().readUIntBE(0, 6);

/** One connection from each of `count` clients, evenly from 20 to 30 ms. A population's name fixes its clients. */
export function crowd(population: string, count: number, fields: object, each: (index: number) => object = () => ({})) {
  return Array.from({ length: count }, (_, index) => ({
    time: minutesAgo(1),
    connection_id: randomUUID(),
    edge: 'edge-1',
    stage: 1,
    source: 'visitor',
    client_id: idOf(`${population} ${index}`),
    outcome: 'ok',
    had_request: true,
    handshake_us: Math.round(20_000 + (10_000 * (index + 0.5)) / count),
    resumed: false,
    ja4: 't13d1516h2_8daaf6152771_02713d6af862',
    first_rtt_us: 18_000,
    user_agent: chrome,
    ...fields,
    ...each(index),
  }));
}

export const bothArms = (count: number, fields: object = {}, population = '') =>
  ['control', 'treatment'].flatMap((arm) => crowd(population + arm, count, { arm, ...fields }));

export function measured(change: Change): MeasuredChange {
  assert.ok(change.kind === 'measured', JSON.stringify(change));
  return change;
}

/** Deep equality, with numbers to four digits. */
export function assertAlike(actual: any, expected: any, path: string) {
  if (typeof expected === 'number') {
    assert.ok(
      Math.abs(actual - expected) <= 1e-4 * Math.max(1, Math.abs(expected)),
      `${path}: ${actual}, not ${expected}`,
    );
  } else if (typeof expected === 'object' && expected !== null) {
    assert.deepEqual(Object.keys(actual).sort(), Object.keys(expected).sort(), path);
    for (const key of Object.keys(expected)) assertAlike(actual[key], expected[key], `${path}.${key}`);
  } else assert.equal(actual, expected, path);
}

export async function startVerdictStore({ margins = { failed_handshakes: 3, no_request: 3 } as object } = {}) {
  const { admin, config, stop } = await startStore({ verdict: { margins, stale_after: '30m' } });

  function experimentNamed(name: string) {
    return {
      insert: (rows: object[]) =>
        admin.insert(
          'connections',
          rows.map((row) => ({ ...row, experiment: name })),
        ),
      announce: (stage = 1, percents: object = { control: 50, treatment: 50 }) =>
        heartbeat(admin, stage, percents, { name }),
      /** These two first name the clients, as the store's job would have. */
      verdict: (options: VerdictOptions = {}) =>
        nameClients(admin).then(() =>
          computeVerdict(admin, { ...config, experiment: { ...config.experiment, name } }, options),
        ),
      cli: (...args: string[]) =>
        nameClients(admin).then(() => firstflight(['--config', config.file, 'verdict', '--experiment', name, ...args])),
    };
  }

  return { admin, config, stop, experimentNamed };
}
