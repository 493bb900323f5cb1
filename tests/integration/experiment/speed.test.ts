// `speed` and the adjusted guardrails through the real SQL, on the model site and on rows with a known answer.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { formatVerdict } from '../../../experiment/verdict/format.ts';
import { readSample } from '../../../experiment/verdict/recent/sample.ts';
import type { Change, Verdict } from '../../../model/verdict.ts';
import { namedQuery } from '../../../queries/named.ts';
import { formatRows, runNamed } from '../../../queries/run.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { edgesBehindBalancers } from '../../../store/naming/balancers.ts';
import { nameClients } from '../../../store/naming/clients.ts';
import { evenSplit, overallChecks, type Site } from '../../support/model-rollout.ts';
import { modelSite } from '../../support/model-site.ts';
import { defaults } from '../../support/simulation.ts';
import { heartbeat } from '../../support/traffic.ts';
import { assertAlike, chrome, measured, minutesAgo, startVerdictStore } from '../../support/verdict.ts';
import { type Connection, families, hopelessJa4 } from '../../support/visitors.ts';

const { admin, config, stop, experimentNamed } = await startVerdictStore();
after(stop);

/** Stores the site's visitors at an even split, on an edge of their own, each row changed by `edit`. */
async function verdictOf(name: string, site: Site, clients: number, edit: (row: Connection) => object = () => ({})) {
  const [rows, time] = [[] as object[], minutesAgo(1)];
  const record = (row: Connection) => {
    const { client, failed, silent, resumed } = row;
    rows.push({
      time,
      connection_id: randomUUID(),
      edge: name,
      stage: 1,
      arm: row.treated ? 'treatment' : 'control',
      source: 'visitor',
      client_id: client.index * 2 ** 30 + client.hash,
      outcome: failed ? 'failed' : 'ok',
      had_request: !failed && !silent,
      handshake_us: failed ? null : row.us,
      resumed: failed ? null : resumed,
      ja4: row.hopeless ? hopelessJa4 : families[row.family].ja4,
      first_rtt_us: row.networkUs,
      user_agent: failed || silent ? null : chrome,
      ...edit(row),
    });
  };
  modelSite({ ...site, steps: evenSplit(clients, clients) }, 1, record).next();
  await experimentNamed(name).insert(rows);
  await heartbeat(admin, 1, { control: 50, treatment: 50 }, { name, edge: name });
  await nameClients(admin);
  const verdict = { ...config.verdict, margins: defaults.margins };
  return computeVerdict(admin, { ...config, verdict }, { experiment: name });
}

const overallOf = ({ comparisons }: Verdict) => comparisons[0].overall;
const widthOf = (change: Change) => measured(change).change_ms.high - measured(change).change_ms.low;

function assertCovers(change: Change, truthMs: number) {
  const { low, high } = measured(change).change_ms;
  assert.ok(low <= truthMs && truthMs <= high, `${truthMs} is not from ${low} to ${high}`);
}

test('12,000 clients of the model site show a gain of 1 ms and every margin, as the simulations have it', async () => {
  const site = { shiftUs: -1000 };
  const verdict = await verdictOf('model', site, 12_000);
  const { speed, latency, guardrails } = overallOf(verdict);
  assertAlike(overallOf(verdict), overallChecks(site, 12_000, 1, 12_000).next().value, 'overall');
  assert.equal(verdict.decision, 'advance');
  assert.deepEqual([measured(speed).finding, measured(latency.full.p50).finding], ['faster', 'unclear']);
  assertCovers(speed, -1);
  assert.equal(measured(speed).control_ms, measured(latency.full.p50).control_ms);
  assert.match(formatVerdict(verdict), /^speed .* faster$/m);

  const failed = guardrails.failed_handshakes;
  assert.ok(failed.kind === 'within' && failed.unadjusted_change.high > failed.margin);
  const {
    in_control_too_percent: hopeless,
    locked_out_percent: locked,
    retried_percent: retried,
  } = verdict.comparisons[0].failures!.control;
  assert.ok(Math.abs(hopeless - 2) < 0.5 && locked === 0 && Math.abs(retried - 0.5) < 0.2);
  assert.ok(Math.abs(hopeless + retried - failed.control) < 1e-6);

  const query = namedQuery('compare-by-network');
  const rows = await runNamed(admin, config, query, scopeOf(config, { experiment: 'model' }));
  const near = rows.find(({ network }) => network === '10-40ms')!;
  assert.ok(Number(near.speed_change_low_ms) < -1 && Number(near.speed_change_high_ms) > -1);
  assert.ok(Number(near.speed_change_high_ms) < Number(near.p50_change_high_ms));
  assert.match(formatRows(query, rows), /^network +speed, ms/);
  assert.ok(!(await edgesBehindBalancers(admin, {})).includes('model'));
});

/** The handshake takes a second round trip if `retries`. */
const retrying = (retries: (row: Connection) => boolean) => (row: Connection) =>
  row.failed || !retries(row) ? {} : { hello_retry: true, handshake_us: row.us + row.networkUs };

test("a HelloRetryRequest is taken out when it is the client's doing, and stays in when it is the arm's", async () => {
  const usual = overallOf(await verdictOf('no-retries', {}, 2000));
  const some = overallOf(
    await verdictOf(
      'retries',
      {},
      2000,
      retrying(({ client }) => client.edge === 1),
    ),
  );
  assertAlike(measured(some.speed).change_ms, measured(usual.speed).change_ms, 'speed');
  const caused = overallOf(
    await verdictOf(
      'arm-retries',
      {},
      2000,
      retrying(({ treated }) => treated),
    ),
  );
  assert.ok(measured(caused.speed).change_ms.low > 30);
});

test('round trips that are missing, for some clients, for all or in one arm, make no false gain', async () => {
  const cases: Record<string, (row: Connection) => boolean> = {
    some: ({ client }) => client.edge === 1,
    all: () => true,
    control: ({ treated }) => !treated,
  };
  for (const [name, isMissing] of Object.entries(cases)) {
    const edit = (row: Connection) => (isMissing(row) ? { first_rtt_us: null } : {});
    const { speed, latency } = overallOf(await verdictOf(`missing-${name}`, { shiftUs: 3000 }, 3000, edit));
    assertCovers(speed, 3);
    assert.ok(widthOf(speed) < widthOf(latency.full.p50), name);
  }
});

test('behind a balancer the network is unknown, and resumed handshakes or network labels stand in for it', async () => {
  const hop = ({ draw }: Connection) => ({ first_rtt_us: 400 + (draw % 300) });
  const labelled = (row: Connection) => ({
    ...hop(row),
    network_label: `ring ${Math.round(3 * Math.log(row.client.rttUs))}`,
  });
  const verdicts = {
    resuming: await verdictOf('resuming', { shiftUs: -3000, resuming: 0.9 }, 6000, hop),
    labelled: await verdictOf('labelled', { shiftUs: -3000 }, 6000, labelled),
  };
  for (const [name, verdict] of Object.entries(verdicts)) {
    const [{ overall, segments, round_trips_known_percent: known }] = verdict.comparisons;
    assertCovers(overall.speed, -3);
    assert.equal(measured(overall.speed).finding, 'faster', name);
    assert.ok(widthOf(overall.speed) < widthOf(overall.latency.full.p50) / 3, name);
    assert.deepEqual(
      [known, segments.filter(({ dimension }) => dimension === 'network').map(({ value }) => value)],
      [0, [null]],
    );
    assert.match(formatVerdict(verdict), /round trip is unknown for 100%/);
  }
  assert.deepEqual(await edgesBehindBalancers(admin, {}), ['labelled', 'resuming']);
  const networks = "SELECT DISTINCT network, first_rtt_us < 1000 AS hop FROM handshakes WHERE edge = 'labelled'";
  assert.deepEqual(await admin.rows(networks), [{ network: null, hop: 1 }]);
  const range = { experiment: verdicts.labelled.experiment, most: 1000, fromMs: 0, toMs: Date.now(), deliveries: [] };
  const { recent } = await readSample(admin, range, {});
  assert.deepEqual([...new Set(recent.map(({ network }) => network))], [''], 'for the change detector too');
});

test('clients that fail in control too neither hide harm nor pass for it', async () => {
  // These fail in control and get in with treatment, which would cancel the 2% that treatment locks out.
  const helped = ({ hopeless, treated }: Connection) =>
    hopeless && treated ? { outcome: 'ok', handshake_us: 50_000, resumed: false } : {};
  const harmed = overallOf(await verdictOf('hidden', { extraFailures: 0.02 }, 8000, helped)).guardrails;
  assert.ok(harmed.failed_handshakes.kind === 'harm' && harmed.failed_handshakes.unadjusted_change.low < 0);

  // A cipher scanner has a fingerprint for each suite, and sends no request.
  const scanner = (row: Connection) => (row.hopeless ? { ...helped(row), ja4: `t13d_${row.draw}` } : {});
  const scanned = await verdictOf('scanned', {}, 5000, scanner);
  assert.notEqual(scanned.decision, 'rollback');
  assert.equal(overallOf(scanned).guardrails.no_request.kind === 'harm', false);
});

test('clients that need a second try in treatment are harm, though none is locked out', async () => {
  const verdict = await verdictOf('second-try', { extraRetries: 0.06 }, 4000);
  const { locked_out_percent: locked, retried_percent: retried } = verdict.comparisons[0].failures!.treatment;
  assert.deepEqual([verdict.decision, locked], ['rollback', 0]);
  assert.ok(Math.abs(retried - 3.4) < 0.8, `${retried}`);
});
