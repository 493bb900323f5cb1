import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { heartbeat } from '../../support/traffic.ts';
import { bothArms, crowd, failure, measured, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore();
after(stop);

test('without data it waits, and exits 3', async () => {
  const { cli, announce, verdict } = experimentNamed('empty');
  const { code, stdout } = await cli('--json');
  assert.deepEqual([code, JSON.parse(stdout).decision], [3, 'wait']);
  assert.match(stdout, /No edge has reported yet/);
  await announce(1, { control: 100, treatment: 0 });
  const { decision, freshness } = await verdict();
  assert.deepEqual([decision, freshness.fresh], ['wait', true]);
});

test('a time that does not exist is bad input', async () => {
  const { code, stderr } = await experimentNamed('empty').cli('--since', '2026-02-30');
  assert.equal(code, 2);
  assert.match(stderr, /It must be a duration/);
});

test('duplicates, probes, excluded clients and scanners change nothing; late rows count', async () => {
  const { insert, announce, verdict, cli } = experimentNamed('clean');
  const rows = bothArms(600);
  await Promise.all([insert(rows), announce()]);
  const before = await verdict();
  assert.equal(before.decision, 'advance');
  assert.ok(Math.abs(measured(before.comparisons[0].overall.latency.full.p95).control_ms - 29.5) < 0.05);

  await insert([
    ...rows.slice(500),
    ...crowd('probes', 200, { ...failure, arm: 'treatment', source: 'probe' }),
    ...crowd('partner', 200, { ...failure, arm: 'excluded' }),
    ...crowd('scanners', 200, { ...failure, arm: 'treatment', outcome: 'not_tls' }),
  ]);
  assert.deepEqual((await verdict()).comparisons, before.comparisons);

  await insert(bothArms(50, { time: minutesAgo(3 * 24 * 60) }, 'late'));
  const { code, stdout } = await cli();
  assert.equal(code, 0);
  assert.match(stdout, /^Verdict on clean: advance\n/);
  assert.doesNotMatch(stdout, /firstflight rollout/, "a command would move the config's experiment, which is another");
  assert.match(stdout, /treatment 50% +control 650, treatment 650 +ok/);
});

test('one address cannot swing a decision, however busy, slow or broken, and under however many fingerprints', async () => {
  const { insert, announce, verdict } = experimentNamed('one-address');
  const alone = { arm: 'treatment', client_id: 7 };
  await announce();
  await insert([
    ...bothArms(4000),
    ...crowd('', 10_000, { ...alone, ...failure }, (index) => (index % 2 ? { ja4: `made-up-${index}` } : {})),
    ...crowd('', 10_000, { ...alone, handshake_us: 9_000_000 }),
  ]);
  const { decision, who_breaks, comparisons } = await verdict();
  assert.deepEqual([decision, who_breaks], ['advance', []]);
  assert.ok(Math.abs(measured(comparisons[0].overall.latency.all.p95).change_ms.estimate) < 0.1);
});

test('stages are compared within themselves, and a client that moves is counted in each arm once', async () => {
  const { insert, announce, verdict } = experimentNamed('stages');
  const slow = { stage: 3, time: minutesAgo(1) };
  const slower = (count: number) => (index: number) => ({
    handshake_us: Math.round(200_000 + (100_000 * index) / count),
  });
  await heartbeat(admin, 9, { control: 90, treatment: 10 }, { name: 'stages', time: new Date(minutesAgo(9)) });
  await announce(3, { control: 10, treatment: 90 });
  await insert([
    ...crowd('movers', 2700, { arm: 'control', stage: 9, time: minutesAgo(9) }),
    ...crowd('early', 300, { arm: 'treatment', stage: 9, time: minutesAgo(9) }),
    ...crowd('stayers', 300, { arm: 'control', ...slow }, slower(300)),
    ...crowd('movers', 2400, { arm: 'treatment', ...slow }, slower(2400)),
    ...crowd('early', 300, { arm: 'treatment', ...slow }, slower(300)),
  ]);
  const { stages, comparisons } = await verdict();
  assert.deepEqual(
    stages.map(({ stage, split }) => `${stage} ${split}`),
    ['9 ok', '3 ok'],
  );
  assert.deepEqual(comparisons[0].clients, { control: 3000, treatment: 2700 });
  // Pooled rows would make treatment ten times slower.
  assert.ok(Math.abs(measured(comparisons[0].overall.latency.full.p95).change_percent.estimate) < 0.5);
  const recent = await verdict({ since: new Date(minutesAgo(5)) });
  assert.deepEqual(recent.comparisons[0].clients, { control: 300, treatment: 2700 });
});

test('who breaks: a family without a User-Agent in treatment, one that hangs up, and one never named', async () => {
  const { insert, announce, verdict, cli } = experimentNamed('breaks');
  const app = { ja4: 't12d_app', user_agent: 'ShopApp/2.1' };
  const pinned = { ja4: 't13d_pinned', user_agent: 'BankApp/7.0' };
  const mute = { ja4: 't12d_mute\x1b[2J', had_request: false, user_agent: null };
  const rejected = { ...failure, arm: 'treatment', failure_reason: 'certificate rejected' };
  await announce();
  await insert([
    ...bothArms(500),
    ...bothArms(30, { ...failure, ja4: 't10d_ancient' }, 'ancient'),
    ...crowd('app control', 40, { ...app, arm: 'control' }),
    ...[1, 2, 3].flatMap(() => crowd('app', 42, { ...app, ...rejected })),
    ...crowd('pinned control', 30, { ...pinned, arm: 'control' }),
    ...crowd('pinned', 31, { ...pinned, arm: 'treatment', had_request: false, user_agent: null }),
    ...crowd('mute control', 4, { ...mute, arm: 'control' }),
    ...crowd('mute', 4, { ...mute, ...rejected }),
  ]);
  const { who_breaks, reasons } = await verdict();
  assert.deepEqual(
    who_breaks.map((one) => [one.client_family, one.fingerprints, one.symptom, one.confirmed]),
    [
      ['ShopApp', [app.ja4], 'failed_handshakes', true],
      ['BankApp', [pinned.ja4], 'no_request', true],
      [null, [mute.ja4], 'failed_handshakes', false],
    ],
  );
  assert.deepEqual(who_breaks[0].treatment, {
    clients: 42,
    affected_clients: 42,
    connections: 126,
    affected_connections: 126,
  });
  assert.equal(
    reasons[0],
    'ShopApp (JA4 t12d_app) breaks in treatment: 42 of 42 clients fail the handshake (certificate rejected), against 0 of 40 in control.',
  );
  const { code, stdout } = await cli();
  assert.equal(code, 1);
  assert.ok(stdout.includes('t12d_mute') && !stdout.includes('\x1b'));
});

test('three families that share a JA4 are each listed once, and not again as an unknown one', async () => {
  const { insert, announce, verdict } = experimentNamed('shared');
  const apps = ['AppOne', 'AppTwo', 'AppThree'];
  await announce();
  await insert([
    ...bothArms(500),
    ...apps.flatMap((app) => bothArms(40, { ja4: 't13d_library', user_agent: `${app}/1.0` }, app)),
  ]);
  const families = (await verdict()).comparisons[0].segments.filter(({ dimension }) => dimension === 'client_family');
  assert.deepEqual(
    families.map(({ value, clients }) => `${value} ${clients.treatment}`),
    ['Chrome 500', 'AppOne 40', 'AppThree 40', 'AppTwo 40'],
  );
  assert.match((families[1].guardrails.no_request as { reason: string }).reason, /count under that fingerprint/);
});

test('without the module it compares all handshakes, and says so', async () => {
  const { insert, announce, verdict } = experimentNamed('no-module');
  await Promise.all([announce(), insert(bothArms(600, { resumed: null, first_rtt_us: null }))]);
  const { decision, notes, comparisons } = await verdict();
  assert.deepEqual([decision, comparisons[0].tail_handshakes], ['advance', 'all']);
  assert.equal(comparisons[0].overall.latency.full.p50.kind, 'no_answer');
  assert.match(notes[0], /all handshakes are compared/);
});

test('each of several arms is compared with control, and a harmed one stops counting at 0%', async () => {
  const { insert, announce, verdict } = experimentNamed('three');
  await announce(1, { control: 33.34, treatment: 33.33, p384: 33.33 });
  await insert([...bothArms(600), ...crowd('p384', 600, { arm: 'p384' }, (index) => (index % 3 ? {} : failure))]);
  const first = await verdict();
  assert.equal(first.decision, 'rollback');
  assert.ok(first.reasons.every((reason) => reason.includes('in p384')));
  await announce(2, { control: 50, treatment: 50, p384: 0 });
  // Caught between Envoy's two reads as the split changed.
  await insert(crowd('stray', 2, { arm: 'p384', stage: 2, time: minutesAgo(0) }));
  assert.equal((await verdict()).decision, 'advance');
});

test('an edge that stops cleanly is not waited for, and one that falls silent is', async () => {
  const { insert, announce, verdict } = experimentNamed('edges');
  const old = { name: 'edges', edge: 'edge-2', time: new Date(minutesAgo(60)) };
  await Promise.all([announce(), insert(bothArms(600)), heartbeat(admin, 1, { control: 50, treatment: 50 }, old)]);
  assert.equal((await verdict()).decision, 'wait');
  const payload = JSON.stringify({ experiment: 'edges' });
  await admin.insert('events', [
    { time: minutesAgo(59), edge: 'edge-2', type: 'edge_stopped', id: randomUUID(), payload },
  ]);
  assert.equal((await verdict()).decision, 'advance');
});

test('a stage that comes back is the current one', async () => {
  const { announce, verdict } = experimentNamed('back');
  await heartbeat(admin, 1, { control: 95, treatment: 5 }, { name: 'back', time: new Date(minutesAgo(20)) });
  await heartbeat(admin, 2, { control: 0, treatment: 100 }, { name: 'back', time: new Date(minutesAgo(10)) });
  await announce(1, { control: 95, treatment: 5 });
  assert.equal((await verdict()).stages.at(-1)!.stage, 1);
});

test('a verdict ends at its deadline, whichever statement hangs', async () => {
  const hanging = { ...admin, rows: () => new Promise<never>(() => {}) };
  await assert.rejects(computeVerdict(hanging, config, { signal: AbortSignal.timeout(50) }), /took too long/);
});
