// The Rollout page in Chromium, in each state that a rollout can be in.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { writeReport } from '../../../app/web/report.ts';
import { refreshRollups } from '../../../queries/rollups/options.ts';
import { nameClients } from '../../../store/naming/clients.ts';
import { labChain, writeChain } from '../../support/certs.ts';
import { launchBrowser } from '../../support/dashboard.ts';
import { markup, openTab, serveDashboard } from '../../support/pages.ts';
import { startStore } from '../../support/store.ts';
import { crowd, failure, minutesAgo } from '../../support/verdict.ts';

const [store, browser] = await Promise.all([startStore(), launchBrowser()]);
after(() => Promise.all([store.stop(), browser.close()]));

async function open(t, overrides: object = {}) {
  const site = await serveDashboard(t, store, overrides);
  const tab = await openTab(t, browser, site.base);
  async function load() {
    await nameClients(store.admin);
    await refreshRollups(store.admin, site.config);
    const text = await tab.visit('/');
    const [state] = await tab.texts('.decision h2');
    const [next = null] = await tab.texts('.decision .command code');
    const green = await tab.texts('.decision.good h2, .tile.good h2, .badge.good');
    return { text, state, next, green, answers: await tab.texts('.answer') };
  }
  return { site, tab, load };
}

/** Clients who came over the ten minutes that ended `ago` minutes ago. Outside control they are 5 ms faster. */
function healthy(arms: Record<string, number>, ago = 1) {
  return Object.entries(arms).flatMap(([arm, count]) =>
    crowd(`${arm} ${ago}`, count, { arm }, (n) => ({
      time: minutesAgo(ago + (10 * n) / count),
      handshake_us: (arm === 'control' ? 25_000 : 20_000) + ((n * 37) % 400) * 10,
    })),
  );
}
const halves = { control: 800, treatment: 800 };
const shortPlan = { stages: [{ percent: 5 }, { percent: 50 }], min_time: '1m', min_clients: 100 };

test('before the start it claims nothing, and says how to begin', async (t) => {
  const { site, tab, load } = await open(t);
  await site.decide(5, { treatment: 0 });
  const { text, state, next, green } = await load();
  assert.deepEqual({ state, next, green }, { state: 'Not started', next: 'firstflight rollout auto', green: [] });
  assert.match(text, /Nothing to compare yet[^]*firstflight compare/);
  await tab.checkLayout('not-started');
});

test('with few clients it waits, and nothing is green', async (t) => {
  const { site, tab, load } = await open(t, { rollout: { pace: 'strict' } });
  await (await site.decide(30, { treatment: 50 })).add(healthy({ control: 5, treatment: 5 }, 16));
  const { state, green, answers } = await load();
  assert.deepEqual([state, green, answers], ['Wait', [], ['No answer yet', 'No answer yet', 'Too early to say']]);
  await (await site.decide(15, { treatment: 5 })).add(healthy({ control: 950, treatment: 50 }));
  assert.match(
    (await load()).text,
    /The step to 25% needs about [\d,]+ more clients.*: about [\d.]+ (min|h)[^]*the rest of the rollout takes/,
  );
  await tab.checkLayout('waiting');
});

test('a healthy stage says advance, until an abort, a rollback or set 0', async (t) => {
  const { site, tab, load } = await open(t, { rollout: { guard: false } });
  await (await site.decide(20, { treatment: 50 })).add(healthy(halves));
  const before = await load();
  assert.deepEqual([before.state, before.next], ['Advance', 'firstflight rollout set 95']);
  assert.match(before.answers.join(), /^Yes, by (4\.9|5\.0)\d ms,Chrome,No sign of it$/);
  assert.match(before.text, /unguarded[^]*Is ECDSA faster\?/);
  await tab.checkLayout('advancing');
  for (const [ago, cause, word] of [
    [0.3, 'set', 'Aborted'],
    [0.2, 'abort', 'Aborted'],
    [0.1, 'rollback', 'Rolled back'],
  ] as const) {
    await site.decide(ago, { treatment: 0 }, { cause, reasons: [`a partner called ${markup}`] });
    const { state, next, green } = await load();
    assert.deepEqual(
      { state, next, green },
      { state: word, next: 'firstflight rollout auto --fresh', green: [] },
      cause,
    );
    await tab.checkLayout(cause);
  }
});

test('a finished rollout is green only with a guard', async (t) => {
  for (const guard of [true, false]) {
    const { site, tab, load } = await open(t, { rollout: { ...shortPlan, guard } });
    await (await site.decide(20, { treatment: 50 })).add(healthy(halves));
    const { state, green } = await load();
    assert.deepEqual([state, green.includes(state)], [guard ? 'Complete' : 'Complete, but unguarded', guard]);
    await tab.checkLayout(guard ? 'complete' : 'unguarded');
  }
});

test('at 100%, clients that all fail are harm, however well the past went', async (t) => {
  const { site, tab, load } = await open(t);
  await (await site.decide(40, { treatment: 50 })).add(healthy(halves, 15));
  const rejected = {
    ...failure,
    arm: 'treatment',
    failure_kind: 'certificate',
    failure_reason: 'certificate rejected',
  };
  await (await site.decide(10, { treatment: 100 })).add(crowd('late', 300, rejected));
  const { text, state, next, green, answers } = await load();
  assert.deepEqual({ state, next, green }, { state: 'Roll back', next: 'firstflight rollout abort', green: [] });
  assert.match(answers[2], /^Yes/);
  assert.match(text, /300 of 300 clients/);
  const [lately] = await tab.page.$$eval('[data-view=failures] [role=img]', (all) => all.map((each) => each.ariaLabel));
  assert.match(lately, /treatment 100%/);
  await tab.checkLayout('harm-at-100');
});

test('a split that is not the one announced is invalid, and so are its answers', async (t) => {
  const { site, tab, load } = await open(t);
  await (await site.decide(20, { treatment: 50 })).add(healthy({ control: 1200, treatment: 400 }));
  const { state, green, answers } = await load();
  assert.deepEqual([state, green, answers], ['Invalid', [], Array(3).fill('Cannot tell')]);
  await tab.checkLayout('invalid');
});

test('evidence from an edge that has fallen silent is not green', async (t) => {
  const { site, tab, load } = await open(t);
  await (await site.decide(20, { treatment: 50 })).add(healthy(halves));
  // Below what a config may have, so that the heartbeat is too old without a wait.
  Object.assign(site.config.verdict, { stale_after: 1 });
  const { text, state, green } = await load();
  assert.deepEqual([state, green], ['Wait', []]);
  assert.match(text, /no fresh data/);
  await tab.checkLayout('stale');
});

test('a broken family is named, on the page and in a report without scripts', async (t) => {
  const { site, tab, load } = await open(t);
  const app = { user_agent: 'shopApp/2.1', ja4: 't12d0807h1_3b5aa07d0a1c_a1e935682795' };
  const rejected = { ...failure, failure_kind: 'certificate', failure_reason: `certificate rejected${markup}` };
  await (
    await site.decide(20, { treatment: 50 })
  ).add([
    ...healthy(halves),
    ...crowd('app', 50, { ...app, arm: 'control' }),
    ...crowd('broken app', 50, { ...app, ...rejected, arm: 'treatment' }),
  ]);
  const { text, state, answers } = await load();
  assert.deepEqual([state, answers[2]], ['Roll back', 'Yes: shopApp']);
  const reasons = await tab.texts('.decision > div > .reasons li');
  assert.match(reasons[0], /^shopApp \(JA4/);
  assert.equal(reasons.filter((reason) => /shopApp|t12d0807h1/.test(reason)).length, 1);
  assert.match(text, /50 of 50 clients in treatment fail the handshake, against 0 of 50/);
  await tab.checkLayout('who-breaks');
  await tab.page.setViewport({ width: 360, height: 740 });
  assert.equal(await tab.page.$eval('[aria-label="Who breaks"]', (box) => box.scrollWidth - box.clientWidth), 0);

  const file = join(site.dir, 'report.html');
  assert.equal((await writeReport(site, file)).decision, 'rollback');
  await tab.page.goto(pathToFileURL(file).href);
  assert.deepEqual((await tab.texts('.answer')).slice(0, 3), answers);
  assert.ok((await tab.texts('svg.small')).length > 10 && (await tab.text()).includes(markup));
  assert.equal(await tab.page.$('script'), null);
  await tab.checkLayout('report');
});

test('three arms have their own names, keys and shares, and a fresh attempt its own stages', async (t) => {
  const certificates = { p384: { chain: 'p384/fullchain.pem', key: 'p384/privkey.pem' } };
  const arms = {
    control: { certificates: ['ecdsa'] },
    aa: { certificates: ['ecdsa'], percent: 0 },
    treatment: { certificates: ['p384'] },
  };
  const stages = [1, 5, 25, 50].map((percent) => ({ percent }));
  const { site, tab, load } = await open(t, { certificates, experiment: { arms }, rollout: { stages } });
  writeChain(join(site.dir, 'p384'), await labChain('ECDSA-P384'));
  await site.decide(60, { aa: 0, treatment: 1 });
  await site.decide(50, { aa: 0, treatment: 0 }, { cause: 'abort' });
  await site.decide(40, { aa: 10, treatment: 5 }, { fresh: true });
  await (await site.decide(20, { aa: 10, treatment: 25 })).add(healthy({ control: 1300, aa: 200, treatment: 500 }));
  const { text } = await load();
  assert.match(text, /aa at 10% · treatment at 25%/);
  const questions = (await tab.texts('.tile h2')).filter((question) => question.startsWith('Is'));
  assert.deepEqual(questions.sort(), ['Is aa faster?', 'Is treatment (ECDSA-P384) faster?']);
  assert.match((await tab.texts('.steps li')).join(), /^1%skipped,5%done,25%now, 2\d min,50%planned$/);
  await tab.checkLayout('three-arms');
});

test('an arm has one colour in all charts, though another arm has had no clients', async (t) => {
  const arms = { control: { certificates: ['rsa'] }, idle: { certificates: ['rsa'], percent: 0 } };
  const { site, tab, load } = await open(t, { experiment: { arms } });
  await (await site.decide(20, { idle: 0, treatment: 50 })).add(healthy({ control: 20, treatment: 20 }));
  await load();
  const keys = await tab.page.$$eval('.legend > *', (all) =>
    all.filter((key) => key.textContent.startsWith('treatment')).map((key) => key.querySelector('i')!.className),
  );
  assert.deepEqual(keys, [keys[0], keys[0]]);
});

test('with one arm withdrawn or rolled back, the page speaks of each arm by itself, and of the present', async (t) => {
  const arms = { control: { certificates: ['rsa'] }, other: { certificates: ['rsa', 'ecdsa'], percent: 0 } };
  const { site, tab, load } = await open(t, { experiment: { arms } });
  const rejected = {
    ...failure,
    arm: 'treatment',
    failure_kind: 'certificate',
    failure_reason: 'certificate rejected',
  };
  const broken = crowd('broken', 79, { ...rejected, time: minutesAgo(45) });
  await (
    await site.decide(60, { other: 25, treatment: 5 })
  ).add([...healthy({ control: 1100, other: 400 }, 41), ...broken]);
  await site.decide(40, { other: 0, treatment: 0 }, { cause: 'rollback' });
  const stopped = await load();
  assert.deepEqual(
    [stopped.state, stopped.answers[2], stopped.answers[5]],
    ['Rolled back', 'Yes: Chrome', 'None found here'],
  );
  assert.doesNotMatch(stopped.text, /visitors are failing/i);
  assert.match(stopped.text, /lack the new chain's root/);
  assert.match((await tab.texts('.steps li')).join(), /1%skipped,5%stopped here,25%not reached/);
  await tab.checkLayout('three-arms-rolled-back');

  const resumed = await site.decide(30, { other: 25, treatment: 0 });
  // The edge has only just reported the rollback, and this stage comes after that.
  await resumed.add(healthy({ control: 3000, other: 1000 }).map((row) => ({ ...row, time: minutesAgo(0) })));
  const { text, next } = await load();
  assert.equal(next, 'firstflight rollout set 50 --fresh --arm other');
  assert.match(text, /79 of 79[^]*Guardrails: treatment \(withdrawn\)/);
  await tab.checkLayout('three-arms-withdrawn');
});
