// The dashboard of a whole stack, in Chromium, while its parts are stopped and frozen.
import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { launchBrowser } from '../../support/dashboard.ts';
import { openTab } from '../../support/pages.ts';
import { crowdAt } from '../../support/rollout.ts';
import { startUp } from '../../support/stack.ts';

const [stack, browser] = await Promise.all([startUp(), launchBrowser()]);
after(() => Promise.all([stack.stop(), browser.close()]));
const open = (t) => openTab(t, browser, `http://${stack.endpoints.web}`);

/** Stops a process of the stack until the function that this gives is called, or the test ends. */
async function freeze(t, name: string) {
  const { pid } = (await stack.status()).processes.find((each) => each.name === name);
  const thaw = () => void process.kill(pid, 'SIGCONT');
  t.after(thaw);
  process.kill(pid, 'SIGSTOP');
  return thaw;
}

/** Waits until the open page, without a reload, has this. Tells how long that took. */
async function comes(t, page, selector: string) {
  const began = performance.now();
  await page.waitForSelector(selector);
  t.diagnostic(`${selector}: ${((performance.now() - began) / 1000).toFixed(1)} s`);
}

test('an open page follows real visitors and an abort, also while text is selected', async (t) => {
  const tab = await open(t);
  await tab.visit('/');
  await crowdAt(stack, { visitors: 120 });
  await tab.page.waitForSelector('.tile::-p-text(Too early to say)');
  await tab.page.$eval('.decision', (banner) => getSelection().selectAllChildren(banner));
  assert.equal((await stack.cli(['rollout', 'abort'])).code, 0);
  await comes(t, tab.page, '.decision h2::-p-text(Aborted)');
  assert.deepEqual(await tab.texts('.decision.good, .tile.good, .badge.good'), []);

  const file = join(stack.dir, 'report.html');
  const { stdout, stderr } = await stack.cli(['report', '--out', file, '--json']);
  assert.deepEqual(JSON.parse(stdout || 'null'), { file, decision: 'wait' }, stderr);
});

test('with the store frozen, open and new pages and the report say so, and then recover', async (t) => {
  const tab = await open(t);
  await tab.visit('/');
  const thaw = await freeze(t, 'store');
  const report = stack.cli(['report', '--out', 'frozen.html']);
  await comes(t, tab.page, '.cut-off::-p-text(cannot refresh)');
  assert.deepEqual(await tab.texts('.decision, .answer'), []);
  await tab.checkLayout('store-frozen');
  await tab.visit('/health');
  assert.match(await tab.text(), /Needs attention[^]*LagStore away[^]*store✕not answering/);
  assert.deepEqual(
    await tab.texts('.tile.good h2').then((all) => all.filter((name) => !name.startsWith('Resumption'))),
    [],
  );
  await tab.checkLayout('health-store-frozen');
  const { code, stderr } = await report;
  assert.equal(code, 1, stderr);
  assert.match(stderr, /answer/);
  thaw();
  await comes(t, tab.page, '.tile.good::-p-text(Lag)');
  await tab.page.waitForSelector('.cut-off[hidden]');
});

test('Health blames a collector that is down, and not the store', async (t) => {
  const tab = await open(t);
  await freeze(t, 'collector');
  const text = await tab.visit('/health');
  assert.match(text, /LagCollector downThe store answers[^]*collector✕not answering/);
  assert.doesNotMatch(text, /runs no collector|Store away/);
  await tab.checkLayout('health-collector-down');
});

test('Monitor shows a refused renewal beside the certificate that is still served', async (t) => {
  const tab = await open(t);
  const file = join(stack.dir, 'ecdsa/fullchain.pem');
  const sound = readFileSync(file);
  t.after(() => writeFileSync(file, sound));
  writeFileSync(file, 'half a file');
  await eventually(async () =>
    assert.match(await tab.visit('/monitor'), /ecdsaas served…\d+ days left[^]*renewal refused/),
  );
  await tab.checkLayout('renewal-refused');
});
