import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { refreshOptions } from '../../../queries/rollups/options.ts';
import { compareSegments } from '../../../queries/comparison/by-segment.ts';
import { refreshDashboard } from '../../../queries/rollups/dashboard.ts';
import { refreshSpans } from '../../../queries/rollups/build.ts';
import { refreshPeriods } from '../../../queries/rollups/periods.ts';
import { readSpans } from '../../../queries/rollups/spans.ts';
import { withClockAhead } from '../../support/rollups.ts';
import { heartbeat } from '../../support/traffic.ts';
import { bothArms, crowd, failure, measured, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore();
after(stop);

test('the same clients in several spans are no more evidence, and the rollups outlive the raw rows', async () => {
  const { insert, announce, verdict } = experimentNamed('spans');
  await announce();
  await insert(bothArms(600, { time: minutesAgo(3000) }));
  const once = (await verdict()).comparisons[0];
  await insert([2000, 1000].flatMap((ago) => bothArms(600, { time: minutesAgo(ago) })));
  const options = { ...refreshOptions(admin, config, false), experiment: 'spans', recordsPerSpan: 1000 };
  await refreshSpans(admin, options);
  assert.equal((await readSpans(admin, 'spans')).length, 3);
  const thrice = (await verdict()).comparisons[0];
  assert.deepEqual(thrice.clients, { control: 600, treatment: 600 });
  const width = ({ overall }: typeof once) => measured(overall.latency.full.p50).change_ms.high;
  assert.ok(Math.abs(width(thrice) / width(once) - 1) < 0.15);

  const query = { experiment: 'spans', by: [] };
  assert.deepEqual((await compareSegments(admin, config, query))[0].latency, thrice.overall.latency);

  await admin.run("DELETE FROM connections WHERE experiment = 'spans' AND time < now() - INTERVAL 1 DAY");
  await insert(bothArms(1, { time: minutesAgo(3000) }, 'very late'));
  await refreshSpans(admin, { ...options, rawRetentionMs: 86_400_000 });
  const expiring = { ...config, store: { ...config.store, retention: { ...config.store.retention, raw: 86_400_000 } } };
  assert.deepEqual((await computeVerdict(admin, expiring, { experiment: 'spans' })).comparisons[0], thrice);

  await admin.run("DELETE FROM verdict_spans WHERE experiment = 'spans' AND starts = 0");
  assert.equal((await readSpans(admin, 'spans')).length, 2);
});

test('a stage that grows minute by minute counts each connection once, in pieces and joined', async () => {
  const { insert, announce, verdict } = experimentNamed('pieces');
  await announce();
  const options = { ...refreshOptions(admin, config, false), experiment: 'pieces', recordsPerSpan: 1000 };
  const times = Array.from({ length: 8 }, (_, index) => minutesAgo(40 - 2 * index));
  const lengths = [];
  for (const [index, time] of times.entries()) {
    const rows = bothArms(200, { time }, `minute ${index}`);
    await insert(rows);
    await refreshSpans(admin, options);
    const { clients } = (await verdict({ refresh: false })).comparisons[0].overall;
    assert.deepEqual(clients, { control: 200 * (index + 1), treatment: 200 * (index + 1) });
    lengths.push((await readSpans(admin, 'pieces')).length);
  }
  assert.deepEqual(lengths, [1, 2, 3, 2, 3, 4, 3, 4]);

  await insert(bothArms(10, { time: times[1] }, 'late'));
  assert.deepEqual((await verdict()).comparisons[0].overall.clients, { control: 1610, treatment: 1610 });

  // The next cut, once no verdict can be reading them, empties the cells of the pieces that were joined.
  await insert(bothArms(200, { time: minutesAgo(5) }, 'last'));
  await refreshSpans(withClockAhead(admin, 20), options);
  const [first] = await readSpans(admin, 'pieces');
  const stored = await admin.rows(
    `SELECT DISTINCT starts, ends FROM verdict_timings FINAL
     WHERE experiment = 'pieces' AND notEmpty(cells) AND starts < {ends:UInt32}`,
    { ends: first.ends },
  );
  assert.deepEqual(stored, [{ starts: 0, ends: first.ends }]);
});

test('an address that fills spans by itself counts once in its stage', async () => {
  const { insert, announce, verdict } = experimentNamed('flood');
  await announce();
  for (const ago of [30, 20, 10]) {
    const flood = { time: minutesAgo(ago), arm: 'treatment', client_id: 7 };
    await insert([
      ...bothArms(100, { time: flood.time }, `at ${ago}`),
      ...crowd('', 10_001, { ...flood, ...failure }),
      ...crowd('', 10_001, { ...flood, handshake_us: 9e6 }),
    ]);
  }
  await refreshSpans(admin, { ...refreshOptions(admin, config, false), experiment: 'flood', recordsPerSpan: 1000 });
  const { clients, guardrails, latency } = (await verdict()).comparisons[0].overall;
  assert.deepEqual(clients, { control: 300, treatment: 301 });
  assert.ok(Math.abs((guardrails.failed_handshakes as any).treatment - 50 / 301) < 0.001);
  // Its 20 sampled handshakes among 320 put the median at the 160th of the others' 300.
  assert.ok(Math.abs(measured(latency.full.p50).treatment_ms - 25.33) < 0.15);
});

test('a clock that was once a year ahead neither stretches a span nor hides a silent edge', async () => {
  const { insert, verdict } = experimentNamed('skewed');
  const beat = (stage: number, ago: number) =>
    heartbeat(
      admin,
      stage,
      { control: 50, treatment: 50 },
      { name: 'skewed', edge: 'e9', time: new Date(minutesAgo(ago)) },
    );
  await Promise.all([beat(1, 90), beat(1, -525_600), beat(2, 60)]);
  await insert([
    ...bothArms(5, { edge: 'e9', time: minutesAgo(90) }),
    ...bothArms(1, { edge: 'e9', time: minutesAgo(-525_600) }, 'ahead'),
  ]);
  const { stages, freshness } = await verdict();
  assert.deepEqual(
    stages.map(({ stage, clients }) => `${stage}: ${clients.control}`),
    ['1: 5', '2: 0'],
  );
  await refreshSpans(admin, { ...refreshOptions(admin, config, false), experiment: 'skewed' });
  assert.deepEqual([freshness.edges[0].state, (await readSpans(admin, 'skewed')).length], ['stale', 1]);
});

test('segments for any filter and range come from raw rows where the rollups cannot give them', async () => {
  const { insert } = experimentNamed('segments');
  await insert([
    ...bothArms(300, { time: minutesAgo(30), country: 'DE' }, 'a'),
    ...bothArms(200, { time: minutesAgo(10), country: 'DE', first_rtt_us: 300_000 }, 'b'),
    ...bothArms(100, { time: minutesAgo(10), country: null }, 'c'),
  ]);
  await refreshSpans(admin, { ...refreshOptions(admin, config, false), experiment: 'segments' });
  const sizes = async (query: object) =>
    (await compareSegments(admin, config, { experiment: 'segments', by: ['network'], ...query })).map(
      ({ values, clients }) => `${values} ${clients.treatment}`,
    );
  assert.deepEqual(await sizes({ filters: { client_family: 'Chrome' } }), ['10-40ms 400', '250-500ms 200']);
  assert.deepEqual(await sizes({ filters: { country: 'DE' } }), ['10-40ms 300', '250-500ms 200']);
  assert.deepEqual(await sizes({ from: new Date(minutesAgo(20)) }), ['250-500ms 200', '10-40ms 100']);
  assert.deepEqual(await sizes({ to: new Date(minutesAgo(20)) }), ['10-40ms 300']);
});

test('a range that ended a moment ago leaves out the rows after it, to the millisecond', async () => {
  const { insert, verdict } = experimentNamed('recent');
  const second = Math.floor(Date.now() / 1000 - 5) * 1000;
  const at = (ms: number) => ({ time: new Date(second + ms).toISOString() });
  await insert([...bothArms(3, at(100), 'a'), ...bothArms(5, at(500), 'b'), ...bothArms(7, at(2000), 'c')]);
  await verdict();
  const size = async (range: object) =>
    (await compareSegments(admin, config, { experiment: 'recent', by: [], ...range }))[0].clients.treatment;
  const middle = new Date(second + 500);
  assert.deepEqual([await size({ to: middle }), await size({ from: middle }), await size({})], [3, 12, 15]);
});

test('rollups by period follow late and duplicate deliveries', async () => {
  await admin.run('CREATE TABLE counted (period DateTime, build UInt64, connections UInt64) ENGINE = Memory');
  const sql = `INSERT INTO counted SELECT {from:UInt32}, {build:UInt64}, count() FROM connections FINAL
    WHERE time >= toDateTime({from:UInt32}) AND time < toDateTime({to:UInt32}) AND experiment = 'periods'`;
  const refresh = () =>
    refreshPeriods(admin, [{ table: 'counted', period: 'day', sql }], refreshOptions(admin, config, false));
  const counts = async () => {
    const rows = await admin.rows<{ n: number }>(
      'SELECT argMax(connections, build) AS n FROM counted GROUP BY period HAVING n > 0 ORDER BY period',
    );
    return rows.map(({ n }) => n);
  };
  const { insert } = experimentNamed('periods');
  const old = bothArms(5, { time: minutesAgo(20 * 24 * 60) });
  await insert([...old, ...bothArms(2, { time: minutesAgo(10 * 24 * 60) })]);
  await refresh();
  assert.deepEqual(await counts(), [10, 4]);
  await insert([...old, { ...old[0], connection_id: randomUUID() }]);
  await refresh();
  assert.deepEqual(await counts(), [11, 4]);
});

test('an hour that rests after a trickle of late rows does not hold back its day', async () => {
  const { insert } = experimentNamed('days');
  const day = Math.floor(Date.now() / 864e5 - 5) * 864e5;
  const at = (hour: number) => ({ time: new Date(day + hour * 3_600_000).toISOString() });
  const counted = async () => {
    await refreshDashboard(admin, refreshOptions(admin, config, true));
    return admin.rows("SELECT sum(connections) AS n FROM handshakes_daily WHERE experiment = 'days'");
  };
  await insert(bothArms(1000, at(1)));
  assert.deepEqual(await counted(), [{ n: 2000 }]);
  await admin.run(
    `INSERT INTO rollup_builds SELECT * REPLACE (build + 1 AS build, 5000 AS took_ms) FROM rollup_builds
     WHERE rollup = 'traffic_hours' AND period = {hour:UInt32}`,
    { hour: day / 1000 + 3600 },
  );
  await insert([bothArms(1, at(1))[0], ...bothArms(50, at(2))]);
  assert.deepEqual(await counted(), [{ n: 2100 }]);
});

test('a delivery that lies within the last second of an hour is in every rollup, and its client is named', async () => {
  const { insert, announce, verdict } = experimentNamed('last-second');
  const hourEnds = Math.floor(Date.now() / 3_600_000 - 72) * 3_600_000;
  await announce();
  await insert(bothArms(7, { time: new Date(hourEnds - 400).toISOString(), user_agent: 'LastSecond/1.0' }));
  assert.deepEqual((await verdict()).stages[0].clients, { control: 7, treatment: 7 });
  await refreshDashboard(admin, refreshOptions(admin, config, false));
  assert.deepEqual(
    await admin.rows(
      "SELECT client_family, sum(connections) AS n FROM handshakes_hourly WHERE experiment = 'last-second' GROUP BY ALL",
    ),
    [{ client_family: 'LastSecond', n: 14 }],
  );
  const query = { experiment: 'last-second', by: ['os', 'edge'], to: new Date(hourEnds) } as const;
  assert.equal((await compareSegments(admin, config, query))[0].clients.treatment, 7);
});
