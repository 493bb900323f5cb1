// The change detector through the real SQL: a long healthy past, and then something happens.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { readServings } from '../../../experiment/stages/servings.ts';
import { checkRecent } from '../../../experiment/verdict/recent/check.ts';
import { recordsPerCheck } from '../../../experiment/verdict/recent/sample.ts';
import { watchForHarm } from '../../../experiment/verdict/watch.ts';
import { nameClients } from '../../../store/naming/clients.ts';
import { heartbeat } from '../../support/traffic.ts';
import { bothArms, chrome, crowd, failure, minutesAgo, startVerdictStore } from '../../support/verdict.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore({ margins: {} });
after(stop);

const rejected = { ...failure, failure_kind: 'certificate', failure_reason: 'certificate rejected: unknown authority' };
const timedOut = { ...failure, failure_kind: 'timeout', failure_reason: 'timeout' };
const hungUp = { ...failure, failure_kind: 'certificate', failure_reason: 'hung up after the certificate' };
const silent = { had_request: false, user_agent: null };
const splitOf = (percent: number) => ({ control: 100 - percent, treatment: percent });

/** Healthy clients from three hours to half an hour ago, at 50%. In every `among`, two time out and one hangs up. */
const history = `
  INSERT INTO connections (time, connection_id, edge, experiment, stage, arm, source, client_id, outcome, failure_kind,
    failure_reason, had_request, handshake_us, resumed, ja4, first_rtt_us, user_agent)
  WITH intHash32(number) % {among:UInt32} AS luck, luck > 2 AS ok
  SELECT now64(6) - toIntervalMillisecond(toUInt64(1.8e6 + 9e6 * number / {clients:UInt32})), generateUUIDv4(), 'edge-1',
    {experiment:String}, 1, if(number % 2, 'treatment', 'control'), 'visitor', intHash64(number), if(ok, 'ok', 'failed'),
    multiIf(ok, NULL, luck = 0, 'certificate', 'timeout'), multiIf(ok, NULL, luck = 0, 'hung up after the certificate', 'timeout'),
    ok, if(ok, 20000 + intHash32(number + 1) % 10000, NULL), if(ok, false, NULL), 't13d1516h2_8daaf6152771_02713d6af862',
    18000, if(ok, {chrome:String}, NULL)
  FROM numbers({clients:UInt32})`;

/** A past that is large and clean enough to settle the guardrails. */
const settled = { clients: 8000, among: 2000 };

/** A site with a healthy past, now in a second stage at `percent`. */
async function siteAt(name: string, percent: number, { clients = 4000, among = 200 } = {}) {
  const site = experimentNamed(name);
  await admin.run(history, { experiment: name, clients, among, chrome });
  await heartbeat(admin, 1, splitOf(50), { name, time: new Date(minutesAgo(30)) });
  await site.announce(2, splitOf(percent));
  let arrivals = 0;
  /** `count` new clients, evenly over some minutes that end `ago`. `outcome` gives the fields of each. */
  const arrive = (
    count: number,
    minutes: number,
    ago: number,
    outcome: (isTreated: boolean, index: number) => object,
  ) =>
    site.insert(
      crowd(`${name} ${arrivals++}`, count, { stage: 2 }, (index) => {
        const isTreated = (index * 37) % 100 < percent;
        const time = minutesAgo(ago + minutes * (1 - (index + 1) / count));
        return { time, arm: isTreated ? 'treatment' : 'control', ...outcome(isTreated, index) };
      }),
    );
  /** The same, where `fails` gives the clients of treatment that fail, and each of those is then rescued. */
  const arriveRescued = (count: number, minutes: number, fails: (index: number) => object | undefined) =>
    site.insert(
      crowd(`${name} ${arrivals++}`, count, { stage: 2 }).flatMap((row, index) => {
        const [isTreated, ago] = [(index * 37) % 100 < percent, 0.1 + minutes * (1 - (index + 1) / count)];
        const own = { ...row, time: minutesAgo(ago), arm: isTreated ? 'treatment' : 'control' };
        const failing: any = isTreated && fails(index);
        if (!failing) return [own];
        const retry = { ja4: failing.ja4 ?? row.ja4, time: minutesAgo(ago - 0.02), connection_id: randomUUID() };
        return [
          { ...own, ...failing },
          { ...own, ...retry, second_chance: true },
        ];
      }),
    );
  const watch = watchForHarm(admin, { ...config, experiment: { ...config.experiment, name } });
  return { ...site, arrive, arriveRescued, watch };
}

for (const percent of [50, 95, 100]) {
  test(`at ${percent}%, a total break is rolled back within 30 clients, whatever came before`, async () => {
    // At 95% the past is more than a quick check reads, so that part of it comes in blocks.
    const past = percent === 95 ? { ...settled, clients: recordsPerCheck.guard + 2000 } : settled;
    const { arrive, verdict, watch } = await siteAt(`total-${percent}`, percent, past);
    await arrive(1000, 20, 5, () => ({}));
    const before = await verdict();
    assert.deepEqual([before.decision, before.recent.findings, (await watch.check()).harm], ['advance', [], []]);

    await arrive(Math.round(400 / percent), 0.2, 4, (isTreated) => (isTreated ? rejected : {}));
    const wary = await verdict();
    assert.deepEqual([wary.decision, wary.recent.findings[0].kind], ['wait', 'suspected']);

    await arrive(Math.round(2000 / percent), 1, 3, (isTreated) => (isTreated ? rejected : {}));
    const { decision, reasons, who_breaks, rollout, comparisons } = await verdict();
    assert.deepEqual(
      [decision, rollout.state, rollout.next.command],
      ['rollback', 'harmed', 'firstflight rollout abort'],
    );
    assert.notEqual(comparisons[0].overall.guardrails.failed_handshakes.kind, 'harm');
    assert.match(
      reasons[0],
      /^Chrome .* breaks in treatment: 2\d of \d+ clients fail the handshake \(certificate rejected/,
    );
    assert.equal(who_breaks.length, 1);
    assert.deepEqual((await watch.check()).harm[0], reasons[0]);
  });

  test(`at ${percent}%, a break of 3% of the clients with one JA4 is rolled back within 100, though all get in`, async () => {
    // At 50% it takes a longer past to hide the break from the averages.
    const past = percent === 50 ? { clients: 12_000 } : {};
    for (const [name, fields] of Object.entries({ rejected, hungUp, silent })) {
      const { arriveRescued, verdict } = await siteAt(`some-${name}-${percent}`, percent, past);
      let treated = 0;
      await arriveRescued(Math.round(290_000 / percent), 20, () => (treated++ % 30 === 0 ? fields : undefined));
      const { decision, who_breaks } = await verdict();
      const hurt = Math.ceil(treated / 30);
      const [{ treatment, rescued_clients }] = who_breaks;
      assert.deepEqual([decision, treatment.affected_clients, rescued_clients], ['rollback', hurt, hurt], name);
    }
  });

  test(`at ${percent}%, strangers that reject the certificate once among served clients hold it briefly at most`, async () => {
    const { arrive, insert, verdict } = await siteAt(`strangers-${percent}`, percent);
    await arrive(500, 5, 24, () => ({}));
    const strangers = percent === 50 ? 10 : 60;
    await insert(
      crowd('scan', strangers, { ...rejected, stage: 2, arm: 'treatment' }, (n) => ({ time: minutesAgo(24 + n / 99) })),
    );
    const during = await verdict();
    assert.deepEqual([during.decision, during.recent.findings[0].kind], ['wait', 'suspected']);
    await arrive(2400, 24, 0, () => ({}));
    assert.deepEqual((await verdict()).holds, []);
  });

  test(`at ${percent}%, an outage holds the rollout while it lasts, and rolls nothing back`, async () => {
    const { arrive, verdict } = await siteAt(`outage-${percent}`, percent);
    await arrive(600, 3, 25, (_, index) => [timedOut, hungUp, {}][index % 3]);
    const during = await verdict();
    assert.deepEqual([during.decision, during.recent.findings.map(({ kind }) => kind)], ['wait', ['outage']]);
    await arrive(2000, 24, 0, () => ({}));
    const { holds, recent } = await verdict();
    assert.deepEqual([holds, recent.clean], [[], true]);
  });
}

test('at 100%, a new JA4 that hangs up holds the rollout, and rolls it back once rescues confirm it', async () => {
  const { arrive, arriveRescued, verdict } = await siteAt('release', 100);
  const release = { ...hungUp, ja4: 't13d1517h2_8daaf6152771_b6f405a00624' };
  await arrive(1500, 12, 3, (_, index) => (index % 3 ? {} : release));
  const held = await verdict();
  assert.deepEqual([held.decision, held.recent.findings[0].kind], ['wait', 'suspected']);
  await arriveRescued(90, 1, (index) => (index % 3 ? undefined : release));
  const { decision, who_breaks, reasons } = await verdict();
  assert.deepEqual(
    [decision, who_breaks[0].fingerprints, who_breaks[0].rescued_clients],
    ['rollback', [release.ja4], 30],
  );
  assert.match(reasons[0], /30 of them got in on a second chance/);
});

test('at 100%, timeouts that rise to 10% hold the rollout for as long as they last', async () => {
  const { arrive, verdict } = await siteAt('timeouts', 100);
  await arrive(300, 29, 0, (_, index) => (index % 10 ? {} : timedOut));
  const { decision, recent } = await verdict();
  assert.deepEqual([decision, recent.findings.map(({ kind }) => kind)], ['wait', ['outage']]);
});

test('nine of forty regulars that keep rejecting the certificate roll back, with second chances or without', async () => {
  for (const second_chance of [false, true]) {
    const { insert, announce, verdict } = experimentNamed(`forty-${second_chance}`);
    await announce(1, splitOf(95));
    const round = (ago: number, broken: object = {}) =>
      crowd('api', 40, { time: minutesAgo(ago) }, (n) => ({
        arm: n < 2 ? 'control' : 'treatment',
        ...(n > 30 && broken),
      }));
    const later = second_chance ? { second_chance } : rejected;
    await insert(Array.from({ length: 56 }, (_, n) => round(56 - n, n < 28 ? {} : n === 28 ? rejected : later)).flat());
    const { decision, who_breaks } = await verdict();
    const [{ treatment, rescued_clients }] = who_breaks;
    assert.deepEqual([decision, treatment.affected_clients, rescued_clients], ['rollback', 9, second_chance ? 9 : 0]);
  }
});

test("second chances count in neither arm's failures nor its times", async () => {
  const { insert, announce, verdict } = experimentNamed('diluted');
  await announce();
  const rescues = Array.from({ length: 30 }, () =>
    crowd('hurt', 100, { arm: 'treatment', second_chance: true, handshake_us: 1000 }),
  );
  await insert([
    ...crowd('a', 1000, { arm: 'control' }),
    ...crowd('b', 900, { arm: 'treatment' }),
    ...crowd('hurt', 100, { arm: 'treatment', ...hungUp, time: minutesAgo(2) }),
    ...rescues.flat(),
  ]);
  const { guardrails, speed } = (await verdict()).comparisons[0].overall as any;
  assert.deepEqual(
    [Math.round(guardrails.failed_handshakes.treatment), guardrails.failed_handshakes.kind],
    [10, 'harm'],
  );
  assert.ok(Math.abs(speed.change_ms.estimate) < 0.1);
});

test('a site whose clients all come again and again is done once it has met them, and one with new ones is not', async () => {
  for (const [name, decision] of [
    ['regulars', 'advance'],
    ['passers-by', 'wait'],
  ]) {
    const { insert, announce, verdict } = experimentNamed(name);
    await heartbeat(admin, 1, splitOf(50), { name, time: new Date(minutesAgo(7 * 1440)) });
    await announce();
    await insert(
      [6, 4, 2, 0.1].flatMap((days) =>
        bothArms(100, { time: minutesAgo(1440 * days) }, name === 'regulars' ? '' : `${days}`),
      ),
    );
    const found = await verdict();
    assert.deepEqual([found.decision, found.pace.clients_per_day], [decision, name === 'regulars' ? 0 : 200]);
  }
});

test('certificates that expire in both arms roll nothing back', async () => {
  const { arrive, verdict } = await siteAt('both', 95, settled);
  await arrive(200, 2, 0, () => rejected);
  assert.equal((await verdict()).decision, 'wait');
});

test('at 100%, clients that hang up or say nothing are found, and a break that has lasted stays one', async () => {
  for (const [name, outcome] of Object.entries({ hungUp, silent })) {
    const { arrive, verdict, watch } = await siteAt(name, 100);
    await arrive(29, 1, 25, () => outcome);
    assert.equal((await verdict()).decision, 'rollback');
    if (outcome === silent) continue;
    // The break now fills the whole sample of a quick check.
    await admin.run(
      `INSERT INTO connections SELECT * REPLACE (now64(6) - toIntervalMillisecond(7 * number) AS time,
         generateUUIDv4() AS connection_id, number AS client_id) EXCEPT number
       FROM (SELECT * FROM connections WHERE experiment = {name:String} AND stage = 2 LIMIT 1) AS one, numbers({count:UInt32}) AS n`,
      { name, count: recordsPerCheck.guard + 2000 },
    );
    assert.notDeepEqual((await watch.check()).harm, []);
  }
});

test('scanners, addresses that always fail, and clients that get in at their second try are no harm', async () => {
  const { arrive, insert, verdict } = await siteAt('junk', 100);
  await arrive(1500, 25, 0, () => ({}));
  const inStage = { stage: 2, arm: 'treatment' };
  const hammers = (ago: number, stage: number) =>
    crowd('hammers', 30, { ...inStage, ...rejected, stage, time: minutesAgo(ago) });
  await insert([
    ...[179, 120, 60].flatMap((ago) => hammers(ago, 1)),
    ...[20, 10, 0].flatMap((ago) => hammers(ago, 2)),
    ...crowd('old TLS', 300, { ...inStage, ...failure, failure_kind: 'negotiation', ja4: 't10i_scanner' }),
    ...crowd('grabbers', 300, { ...inStage, ...hungUp }, (index) => ({ ja4: `made-up-${index}` })),
    ...crowd('retries', 100, { ...inStage, ...hungUp, time: minutesAgo(0.6) }),
    ...crowd('retries', 100, { ...inStage, time: minutesAgo(0.5) }),
  ]);
  assert.deepEqual((await verdict()).recent.findings, []);
});

test('a cipher scanner that fails in control and finishes in treatment is no harm', async () => {
  const { arrive, verdict } = await siteAt('ciphers', 50, settled);
  const refused = { ...failure, failure_kind: 'negotiation', failure_reason: 'no shared cipher' };
  await arrive(80, 1, 0, (isTreated) => ({ ja4: 't12i_ecdsa_only', ...(isTreated ? silent : refused) }));
  const { decision, who_breaks, recent } = await verdict();
  assert.deepEqual([decision, who_breaks, recent.findings], ['advance', [], []]);
});

test('a busy partner that breaks late in a stage holds the rollout, and from five addresses rolls it back', async () => {
  const { insert, arrive, verdict } = await siteAt('partner', 95, settled);
  await arrive(1000, 25, 0, () => ({}));
  const calls = (name: string, addresses: number, times: number, ago: number, fields: object = {}) =>
    Array.from({ length: times }, (_, call) => ({ time: minutesAgo(ago - call / 60), ...fields })).flatMap((own) =>
      crowd(name, addresses, { stage: 2, arm: 'treatment', ja4: `t12d_${name}`, user_agent: `${name}/1.0`, ...own }),
    );
  const chromeJa4 = crowd('', 1, {})[0].ja4;
  const inControl = { arm: 'control', client_id: 7 };
  /** A client that fails with both arms' certificates gets them in turn. */
  const inVain = (rows: { client_id: number }[]) =>
    [...Map.groupBy(rows, (row) => row.client_id).values()].flatMap((own) =>
      own.map((row, n) => ({ ...row, second_chance: n % 2 === 1 })),
    );
  await insert([
    ...['Partner', 'Careless'].flatMap((name) => calls(name, 5, 120, 25)),
    ...calls('Careless', 1, 120, 25, inControl),
    ...calls('Scanner', 1, 500, 10, rejected),
    // Offices at night, with one device that is too old, or has Chrome and a wrong clock.
    ...['Office', 'Shop'].flatMap((name) => calls(name, 5, 120, 25, { ja4: chromeJa4, user_agent: chrome })),
    ...inVain(calls('Office', 5, 90, 5, { ...failure, failure_kind: 'negotiation' })),
    ...inVain(calls('Shop', 2, 90, 5, { ...rejected, ja4: chromeJa4 })),
    // This one has a fault of its own: it fails with control's certificates as well.
    ...inVain(calls('Careless', 5, 90, 5, rejected)),
    ...inVain(calls('Careless', 1, 90, 5, { ...rejected, ...inControl })),
  ]);
  // After the earlier tests' burst of rows, the store would rest for up to 15 s before it learns these fingerprints.
  await nameClients(admin, undefined, 0);
  assert.equal((await verdict()).decision, 'advance');

  await insert(calls('Partner', 1, 90, 4, rejected));
  const held = await verdict();
  assert.deepEqual([held.decision, held.who_breaks[0].client_family], ['wait', 'Partner']);
  assert.match(held.reasons[0], /1 of 5 clients in treatment fail the handshake .* each was served before/);

  await insert(calls('Partner', 5, 90, 2, rejected));
  const { decision, who_breaks } = await verdict();
  assert.deepEqual(
    [decision, who_breaks[0].client_family, who_breaks[0].treatment.affected_clients],
    ['rollback', 'Partner', 5],
  );

  await insert(calls('Partner', 5, 1, 0, { arm: 'excluded' }));
  assert.deepEqual((await verdict()).recent.findings, []);
});

test('failures are not dated before the attempt in which they came', async () => {
  const { insert } = await siteAt('again', 50);
  const sinceMs = Date.now() - 120_000;
  const stage = sinceMs * 1000;
  await heartbeat(admin, stage, splitOf(100), { name: 'again', time: new Date(sinceMs) });
  await heartbeat(admin, stage, splitOf(100), { name: 'again', time: new Date() });
  await insert(
    crowd('app', 15, { stage, arm: 'treatment', ja4: 't12d_app' }).flatMap((row) => [
      { ...row, ...rejected, time: minutesAgo(0.5) },
      { ...row, second_chance: true, time: minutesAgo(0.4), connection_id: randomUUID() },
    ]),
  );
  const options = { experiment: 'again', sinceMs, servings: await readServings(admin, 'again', {}), most: 20_000 };
  const { findings } = (await checkRecent(admin, config, options, {})).recent;
  assert.equal(findings[0].kind, 'harm');
  assert.deepEqual(
    findings.filter(({ since }) => Date.parse(since) < sinceMs),
    [],
  );
});

test('an edge whose clock is an hour ahead from its start holds the rollout, and its failures count', async () => {
  const { insert, verdict } = await siteAt('ahead', 50, settled);
  const ahead = { edge: 'edge-ahead', stage: 2, time: minutesAgo(-60) };
  await heartbeat(admin, 2, splitOf(50), { name: 'ahead', edge: ahead.edge, time: new Date(ahead.time) });
  assert.match((await verdict()).reasons[0], /The clock of edge edge-ahead is 60 min ahead/);
  await insert(bothArms(100, ahead, 'healthy'));
  const held = await verdict();
  assert.deepEqual([held.decision, held.freshness.edges[1].state], ['wait', 'stale']);
  await insert([
    ...crowd('a', 200, { ...ahead, arm: 'control' }),
    ...crowd('b', 200, { ...ahead, ...rejected, arm: 'treatment' }),
  ]);
  assert.equal((await verdict()).decision, 'rollback');
});

test('an edge whose heartbeats have overtaken its backlog holds the rollout until that is delivered', async () => {
  const { verdict } = await siteAt('behind', 50, settled);
  const edge = 'edge-behind';
  const payload = JSON.stringify({ since_ms: Date.now() - 30 * 86_400_000 });
  const beat = (ago: number) =>
    heartbeat(admin, 2, splitOf(50), { name: 'behind', edge, time: new Date(minutesAgo(ago)) });
  await admin.insert('events', [{ time: minutesAgo(0.5), edge, type: 'backlog', id: randomUUID(), payload }]);
  await beat(0.45);
  const held = await verdict();
  assert.deepEqual([held.decision, held.freshness.edges.map(({ state }) => state)], ['wait', ['fresh', 'stale']]);
  assert.match(held.reasons[0], /edge-behind is stale: its logs have waited for 30 d/);
  await beat(0);
  assert.equal((await verdict()).freshness.fresh, true);
});

test('an edge that falls silent with a backlog is forgotten like any other', async () => {
  const [edge, time] = ['edge-died', minutesAgo(120)];
  await heartbeat(admin, 2, splitOf(50), { name: 'died', edge, time: new Date(time) });
  const payload = JSON.stringify({ since_ms: Date.parse(time) - 600_000 });
  await admin.insert('events', [{ time, edge, type: 'backlog', id: randomUUID(), payload }]);
  const stateAfter = async (forget_edges_after: number) => {
    const { freshness } = await computeVerdict(
      admin,
      { ...config, verdict: { ...config.verdict, forget_edges_after } },
      { experiment: 'died' },
    );
    return freshness.edges.find((own) => own.edge === edge).state;
  };
  assert.deepEqual([await stateAfter(125 * 60_000), await stateAfter(115 * 60_000)], ['stale', 'retired']);
});
