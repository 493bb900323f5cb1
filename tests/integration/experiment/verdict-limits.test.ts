// A verdict in a flood of made-up names, and on summaries of the first format.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { compareSegments } from '../../../queries/comparison/by-segment.ts';
import { refreshRollups } from '../../../queries/rollups/options.ts';
import { bothArms, crowd, failure, measured, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore();
after(stop);

test('30,000 made-up product names, each with a fingerprint, hide no broken family and leave the JSON small', async () => {
  const { insert, announce, verdict } = experimentNamed('flood');
  const app = { ja4: 't12d_app', user_agent: 'ShopApp/2.1' };
  const madeUp = (arm: string) => (index: number) => ({
    user_agent: `Made${arm}${index}/1.0`,
    ja4: `t13d_${arm}${index}`,
    edge: `pod-${index % 150}`,
  });
  await announce();
  await insert([
    ...bothArms(500),
    ...['control', 'treatment'].flatMap((arm) => crowd(`flood ${arm}`, 15_000, { arm }, madeUp(arm))),
    ...crowd('app control', 30, { ...app, arm: 'control' }),
    ...crowd('app', 30, { ...app, ...failure, arm: 'treatment' }),
  ]);
  const result = await verdict();
  assert.deepEqual([result.decision, result.who_breaks[0].client_family], ['rollback', 'ShopApp']);
  assert.ok(JSON.stringify(result, null, 2).length < 1e6);
  const [{ overall, segments }] = result.comparisons;
  assert.deepEqual(overall.clients, { control: 15_530, treatment: 15_530 });
  const named = segments.map(({ dimension, value }) => `${dimension} ${value}`);
  assert.ok(
    named.length <= 120 &&
      ['client_family Chrome', 'client_family (other)', 'network 10-40ms'].every((one) => named.includes(one)),
  );

  const families = await compareSegments(admin, config, { experiment: 'flood', by: ['client_family', 'os'] });
  assert.ok(families.length <= 102, `${families.length}`);
});

test('summaries of the first format, whose rows are gone, still count', async () => {
  const { insert, announce, verdict } = experimentNamed('old');
  const time = minutesAgo(3 * 24 * 60);
  await announce();
  await insert([
    ...bothArms(600, { time }),
    ...crowd('broken', 120, { ...failure, arm: 'treatment', time }),
    ...crowd('well', 120, { arm: 'control', time }),
  ]);
  await refreshRollups(admin, config);
  const before = (await verdict()).comparisons[0].overall;

  const settings = { mutations_sync: 2 };
  const firstFormat = Array.from({ length: 15 }, (_, index) => `c.${index + 1}`).join(', ');
  for (const statement of [
    `ALTER TABLE verdict_outcomes UPDATE cells = arrayMap(c -> (${firstFormat}, [], [], [], []), cells)`,
    "ALTER TABLE verdict_timings UPDATE cells = arrayFilter(c -> c.3 != 'net', cells)",
    'ALTER TABLE connections DELETE',
  ])
    await admin.run(`${statement} WHERE experiment = 'old'`, {}, { settings });

  const { decision, comparisons } = await verdict();
  const { guardrails, speed, latency } = comparisons[0].overall;
  assert.deepEqual(
    [decision, guardrails.failed_handshakes, latency],
    ['rollback', before.guardrails.failed_handshakes, before.latency],
  );
  assert.equal(measured(speed).change_ms.estimate, measured(latency.full.p50).change_ms.estimate);
});
