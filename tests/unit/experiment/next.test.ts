// The one move, and the advice that goes with it, in each situation.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { formatDecision, formatVerdict } from '../../../experiment/verdict/format.ts';
import { undecided } from '../../../experiment/verdict/rollout-status.ts';
import { rolloutSchema } from '../../../model/config/rollout.ts';
import { modelSite } from '../../support/model-site.ts';
import { defaults, evidenceByMinute, verdictOn } from '../../support/simulation.ts';

const [hour, day] = [3_600_000, 86_400_000];

function siteAt(percent: number, clients: number, site: object = {}) {
  const steps = [...new Set([Math.min(50, percent), percent])].map((own) => ({
    percent: own,
    minutes: 1,
    visitsPerMinute: clients,
  }));
  const { evidence } = [...evidenceByMinute({ ...site, steps }, 1, modelSite)].at(-1)!;
  return (more: object = {}, { plan = {}, silentMs = 0, ...status }: any = {}) =>
    verdictOn(
      { ...evidence, nowMs: day, edges: [{ edge: 'edge-1', lastSeenMs: day - silentMs, stopped: false }] },
      defaults,
      {
        status: { ...undecided, hasGuard: true, plan: rolloutSchema.parse(plan), ...status },
        ...more,
      },
    );
}
const [healthy, nearlyAll, everyone] = [50, 95, 100].map((percent) => siteAt(percent, 30_000));
const finding = { arm: 'treatment', symptom: 'failed_handshakes', dimension: 'overall', against: 'past', since: '' };
const lately = (kind: string) => ({
  recent: { findings: [{ ...finding, kind, clients: 9, affected_clients: 9, expected_percent: 0 }] },
});
const adviceOf = ({ rollout }) => [rollout.move, rollout.state, rollout.next.command?.replace('firstflight ', '')];

test('harm rolls back at once, even on stale data and at 100%', () => {
  for (const site of [healthy, everyone])
    assert.deepEqual(adviceOf(site(lately('harm'), { silentMs: hour })), ['rollback', 'harmed', 'rollout abort']);
});

test('stale data holds, and failures that may pass only pause, also before the first stage and in the last', () => {
  for (const site of [siteAt(0, 100), healthy, everyone]) {
    assert.equal(site({}, { silentMs: hour }).rollout.move, 'hold');
    assert.deepEqual([site(lately('outage')).rollout.move, site(lately('outage')).pace.ready], ['pause', false]);
  }
});

test('a finished rollout names what comes after it', () => {
  assert.deepEqual(adviceOf(nearlyAll()), ['complete', 'complete', 'rollout set 100']);
  assert.deepEqual(adviceOf(nearlyAll({}, { hasGuard: false })), ['complete', 'unguarded', 'reload']);
  assert.deepEqual(adviceOf(everyone()), [
    'complete',
    'complete',
    'detach --keep treatment --out envoy-treatment.yaml',
  ]);
});

test('a split that went straight to 100% is advised to give control some clients', () => {
  const steps = [{ percent: 100, minutes: 1, visitsPerMinute: 500 }];
  const { evidence } = [...evidenceByMinute({ steps }, 1, modelSite)].at(-1)!;
  const fresh = { ...evidence, nowMs: day, edges: [{ edge: 'edge-1', lastSeenMs: day, stopped: false }] };
  const verdict = verdictOn(fresh, defaults, { status: { ...undecided, hasGuard: true } });
  assert.deepEqual([verdict.decision, ...adviceOf(verdict).slice(1)], ['wait', 'waiting', 'rollout set 50']);
});

test('it names no command that would be refused, or would move another experiment', () => {
  const invalid = { faults: [{ kind: 'certificate', arm: 'treatment', keys: [], own: 0, clients: 50, commonest: '' }] };
  assert.deepEqual(
    [
      healthy({}, { hasRollback: true }),
      nearlyAll({}, { hasRollback: true }),
      siteAt(50, 300)({}, { hasRollback: true }),
      healthy(invalid),
      healthy(invalid, { hasController: true }),
      healthy({}, { immovable: 'other_experiment' }),
      siteAt(0, 100)({}, { immovable: 'no_arm' }),
    ].map((verdict) => adviceOf(verdict)[2]),
    [
      'rollout set 95 --fresh',
      'rollout set 100 --fresh',
      'rollout auto --fresh',
      'rollout auto --fresh',
      'rollout set 50 --fresh',
      undefined,
      'reload',
    ],
  );
});

test('after a rollback it names a remedy, and raises nothing without a new attempt', () => {
  const percents = { control: 100, treatment: 0 };
  const inForce = {
    stage: 2e15,
    last_abort: 2e15,
    cause: 'rollback',
    time: new Date(0).toISOString(),
    percents,
    reasons: [],
  };
  const verdict = healthy(lately('harm'), { inForce, namesArm: true });
  assert.deepEqual(adviceOf(verdict), ['withdrawn', 'rolled_back', 'rollout auto --fresh --arm treatment']);
  assert.match(verdict.rollout.next.why, /lack the new chain's root/);
});

const rolledBack = {
  stage: 2e15,
  cause: 'rollback',
  actor: 'ops',
  time: new Date(0).toISOString(),
  percents: { control: 100, treatment: 0 },
  reasons: ['Ticket 4711'],
};

test('the remedy for one arm is not offered as what the command for another waits for', () => {
  const { next } = healthy(lately('harm'), { inForce: rolledBack, arm: 'other', namesArm: true }).rollout;
  assert.equal(next.command, 'firstflight rollout auto --fresh --arm other');
  assert.match(next.why, /^The harm was in treatment\. .* Meanwhile this begins a new attempt for other alone\.$/);
});

test('the terminal says once that a rollback has been carried out', () => {
  const timesSaid = (verdict) => formatDecision(verdict).split('was rolled back by ops').length - 1;
  const verdicts = [healthy(lately('harm'), { inForce: rolledBack }), healthy({}, { inForce: rolledBack })];
  assert.deepEqual([...verdicts, healthy(lately('harm'))].map(timesSaid), [1, 1, 0]);
});

test('a broken client is one reason, and failures that it does not explain are another', () => {
  const counts = (clients: number, affected: number) => ({ clients, affected_clients: affected });
  const breakage = {
    ...{ arm: 'treatment', symptom: 'failed_handshakes', confirmed: true, client_family: 'curl', seen_as: ['curl'] },
    ...{ fingerprints: ['t13d_curl'], control: counts(30, 0), treatment: counts(9, 9) },
  };
  const at = (dimension: string, value: string | null, affected = 9) => ({
    ...{ ...finding, kind: 'harm', dimension, value, expected_percent: 0 },
    ...counts(50, affected),
  });
  const reasonsFor = (...findings: object[]) => healthy({ breakages: [breakage], recent: { findings } }).reasons;
  const same = [at('client_family', 'curl'), at('fingerprint', 't13d_curl'), at('overall', null)];
  assert.match(reasonsFor(...same).join('\n'), /^curl .* breaks in treatment: 9 of 9 [^\n]*$/);
  const [, other, all] = reasonsFor(same[0], at('client_family', 'Java'), at('overall', null, 18));
  assert.match(other, /for client family Java/);
  assert.match(all, /18 of 50 clients in treatment/);
});

test('the table does not call clients locked out, since a second chance may have served them', () => {
  const text = formatVerdict(siteAt(50, 3000, { extraFailures: 0.1 })());
  assert.match(text, /never got in with the arm +[\d.]+% +[\d.]+%/);
});

const regulars = (observedMs: number, newClients = 3) => ({
  population: { observedMs, windowMs: Math.min(day, observedMs / 2), clients: 300, newClients },
});

test('a site that has met nearly all its clients goes on, and says that this is why', () => {
  const small = siteAt(50, 300);
  assert.deepEqual([small().decision, small().rollout.move], ['wait', 'wait']);
  const { decision, reasons, pace } = small(regulars(2 * day));
  assert.deepEqual([decision, pace.ready], ['advance', true]);
  assert.match(reasons[0], /met nearly all its clients: 3 of the 300 in the last 24 h were new/);
  assert.deepEqual([small(regulars(20 * hour)).decision, small(regulars(20 * hour)).pace.wait_ms], ['wait', 4 * hour]);
});

test('a small stage of such a site is left, but is no reason to call the arm safe', () => {
  const { decision, rollout } = siteAt(1, 300)(regulars(2 * day));
  assert.deepEqual([decision, rollout.move], ['wait', 'advance']);
  assert.match(rollout.grounds, /met nearly all its clients/);
});

test('a lack of clients does not excuse a guardrail that looks worse', () => {
  const { decision, pace } = siteAt(50, 1000, { extraFailures: 0.025 })(regulars(2 * day));
  assert.deepEqual([decision, pace.ready], ['wait', false]);
  assert.match(pace.reasons[0], /look worse: failed handshakes/);
});

test('forecasts go by the rate of new clients', () => {
  const { pace } = siteAt(50, 300)(regulars(10 * day, 100));
  assert.deepEqual([pace.clients_per_day, pace.wait_ms], [100, Math.ceil((pace.more_clients_needed / 100) * day)]);
});
