// The browsers' comparisons in SQL, on rows whose right answer is known, and against the same statistics in TypeScript.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { readBrowserCells } from '../../../queries/browsers/read.ts';
import { pairedChange } from '../../../queries/stats/paired.ts';
import { pageRow } from '../../support/dashboard.ts';
import { startStore } from '../../support/store.ts';

const { admin, reader, stop } = await startStore();
after(stop);

const hour = Math.floor(Date.now() / 36e5 - 2) * 36e5;
let clock = 0;
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, n) => make(n));

/** A visit's rows. Each of `pages` is a TLS time in µs, or fields of its own. */
function visit(fields: object, pages: any[]) {
  const shared = { visit_id: randomUUID(), target: 'https://shop.example.com', verification: 'cold', device: 'real' };
  return pages.map((page, page_index) => {
    const own = typeof page === 'number' ? { tls_us: page, first_response_us: page * 2, load_us: page * 10 } : page;
    return pageRow({ ...shared, time: new Date(hour + clock++).toISOString(), page_index, ...fields, ...own });
  });
}

function pair(fields: object, arms: Record<string, any[]>) {
  const pair_id = randomUUID();
  return Object.entries(arms).flatMap(([arm, pages]) => visit({ pair_id, arm, ...fields }, pages));
}

test('the store gives the same changes as TypeScript, at every size', async () => {
  const sizes = [0, 9, 10, 13, 14, 15, 37, 400].map((n) => ({
    network: `n${n}`,
    // Even numbers, so that no median ends on half a microsecond.
    pairs: times(n, (i) => ({
      control: 20_000 + ((i * 7919) % 3001) * 2,
      treatment: 17_000 + ((i * 104_729) % 4001) * 2,
    })),
  }));
  const rows = sizes.flatMap(({ network, pairs }) =>
    pairs.flatMap(({ control, treatment }) =>
      pair({ region: 'sizes', network }, { control: [control], treatment: [treatment] }),
    ),
  );
  await admin.insert('pages', rows);
  const cells = await readBrowserCells(reader, { region: 'sizes' });
  assert.equal(cells.length, sizes.length - 1);
  for (const cell of cells) {
    const { pairs } = sizes.find(({ network }) => network === cell.network);
    for (const [measure, factor] of Object.entries({ tls: 1, first_response: 2, load: 10 })) {
      const inMs = pairs.map((us) => ({
        control: (us.control * factor) / 1e3,
        treatment: (us.treatment * factor) / 1e3,
      }));
      assert.deepEqual(cell[measure], pairedChange(inMs), `${cell.network} ${measure}`);
    }
    assert.deepEqual([cell.pairs, cell.journeys, cell.distributions.tls.change.length], [pairs.length, [], 20]);
  }
});

test('failed visits are counted and never timed, and a whole journey dilutes the gain', async () => {
  const region = 'journeys';
  const failure = { ok: false, error: 'timed out', tls_us: 9e6, load_us: null };
  await admin.insert('pages', [
    ...times(12, () => pair({ region }, { control: [10_000, 5000, 5000], treatment: [8000, 5000, 5000] })).flat(),
    ...times(20, () => pair({ region }, { control: [10_000, 5000, 5000], treatment: [50_000, failure] })).flat(),
    ...pair({ region }, { control: [failure], treatment: [1000, 1000, 1000] }),
    // The other half of this pair was never made.
    ...pair({ region }, { treatment: [1000, 1000, 1000] }),
  ]);
  const [cell, ...others] = (await readBrowserCells(reader, { region })) as any[];
  assert.deepEqual([others, cell.pairs, cell.failed_visits], [[], 12, { control: 1, treatment: 20 }]);
  assert.deepEqual([cell.tls.change_ms, cell.tls.change_percent.estimate], [{ estimate: -2, low: -2, high: -2 }, -20]);
  const [{ journey, pairs, tls, load }] = cell.journeys;
  assert.deepEqual([journey, pairs, tls.control_ms, tls.change_percent.estimate], ['shopping-cart', 12, 20, -10]);
  assert.deepEqual([load.control_ms, load.change_ms.estimate], [200, -20]);
  assert.deepEqual(cell.distributions.tls.treatment, Array(20).fill(8));
});

test('other networks, devices, arms and certificates are cells of their own', async () => {
  const region = 'apart';
  const arms = { control: [10_000], treatment: [8000] };
  await admin.insert('pages', [
    ...pair({ region }, { ...arms, pq: [12_000] }),
    ...pair({ region, network: 'lte', network_emulated: true }, arms),
    ...pair({ region, device: 'slow-phone' }, arms),
    ...pair({ region, arm_setup: 'ECDSA-P384' }, arms),
    ...pair({ region, verification: 'warm' }, arms),
    ...pair({ region, browser: 'firefox' }, { control: [10_000], treatment: [{ ok: false }] }),
  ]);
  const cells = await readBrowserCells(reader, { region });
  assert.deepEqual(cells.map(({ pairs }) => pairs).sort(), [0, 1, 1, 1, 1, 1, 1]);
  assert.deepEqual(cells.find(({ arm }) => arm === 'pq').distributions.tls.change, Array(20).fill(2));
  assert.deepEqual(cells.find(({ pairs }) => pairs === 0).distributions.tls.change, []);
});

test('the visits of an agent that sends no pair_id are paired in order', async () => {
  const region = 'older';
  const rounds = times(11, (n) => [
    ...visit({ region, arm: 'control' }, [10_000 + 5000 * n]),
    ...visit({ region, arm: 'treatment' }, [9000 + 5000 * n]),
  ]);
  await admin.insert('pages', rounds.flat());
  const [{ pairs, tls }] = (await readBrowserCells(reader, { region })) as any[];
  assert.deepEqual([pairs, tls.change_ms], [11, { estimate: -1, low: -1, high: -1 }]);
});
