// The dashboard and the report in Chromium.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { eventually, scratchDir } from '../../support/basics.ts';
import { adminOf, launchBrowser, pageRow, stageRows } from '../../support/dashboard.ts';
import { startUp } from '../../support/stack.ts';
import { connectionRow } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';

const stack = await startUp({ verdict: { stale_after: '1h' } }, { only: 'store,web' });
const admin = adminOf(stack.config);
after(() => admin.close().then(stack.stop));
const browser = await launchBrowser();
after(() => browser.close());

const base = `http://${stack.endpoints.web}`;
const page = await browser.newPage();
page.setDefaultTimeout(120_000);
const trouble: string[] = [];
page.on('pageerror', (error) => trouble.push(String(error)));
page.on('console', (message) => /Content Security Policy/.test(message.text()) && trouble.push(message.text()));
page.on(
  'request',
  (request) =>
    /^(data|blob|file):/.test(request.url()) || request.url().startsWith(base) || trouble.push(request.url()),
);

const loaded = () =>
  page.waitForFunction(() => document.querySelector('.card') && !document.querySelector('.loading, .chart:empty'));
const texts = (selector: string) => page.$$eval(selector, (all) => all.map((each) => each.textContent));
async function visit(path: string) {
  await page.goto(base + path);
  await loaded();
  assert.deepEqual([...trouble, ...(await texts('.error'))], []);
  return (await texts('main'))[0];
}
const overflow = () => page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
const markup = '</title></text></svg><img id=injected src=x>"\'&';

test('an empty store gives empty states, and claims nothing', async () => {
  assert.match(await visit('/'), /Wait[^]*Nothing to compare yet/);
  assert.match(await visit('/compare'), /No connections in this range/);
  assert.match(await visit('/monitor'), /No probe has reported[^]*ECDSA-P256/);
  assert.match(await visit('/health'), /LagUnknown[^]*QueueUnknown/);
});

test('Rollout says whether ECDSA is faster, for whom, and who broke', async () => {
  // Chrome's median goes from 22 to 17 ms. In treatment, ShopApp rejects the certificate.
  const app = { user_agent: 'ShopApp/2.1', ja4: 't12d0807h1_3b5aa07d0a1c_a1e935682795' };
  const rejected = {
    outcome: 'failed',
    failure_reason: `certificate rejected${markup}`,
    failure_kind: 'certificate',
    had_request: false,
    user_agent: null,
    handshake_us: null,
    resumed: null,
  };
  const rows = Array.from({ length: 1300 }, (_, n) => {
    const arm = n % 2 ? 'treatment' : 'control';
    const own = {
      arm,
      address: `::ffff:10.0.${n >> 8}.${n & 255}`,
      time: new Date(Date.now() - 6e5 + n * 400).toISOString(),
    };
    const handshake_us = (n % 2 ? 15_000 : 20_000) + ((n * 37) % 400) * 10;
    return connectionRow({ ...own, handshake_us, ...(n % 13 === 0 && { ...app, ...(n % 2 && rejected) }) });
  });
  await admin.insert('connections_in', rows);
  await admin.insert('stages', stageRows([50], { days: 0.01, endMs: Date.now() }));
  await heartbeat(admin, 1, { control: 50, treatment: 50 });

  await eventually(async () => {
    await visit('/');
    assert.deepEqual(await texts('.decision h2'), ['Roll back']);
  }, 120_000);
  const [faster, forWhom, broke] = await texts('.answer');
  assert.match(faster, /^Yes, by (4\.9|5\.0)\d ms$/);
  assert.deepEqual([forWhom, broke], ['Chrome', 'Yes: ShopApp']);
  assert.match((await texts('main'))[0], /50 of 50 clients in treatment fail the handshake, against 0 of 50/);
  assert.match((await texts('.steps .current'))[0], /^50%/);
});

test('Compare keeps filters in the URL, and its SQL runs in the editor', async () => {
  await eventually(async () => assert.match(await visit('/compare'), /1,250 full handshakes[^]*% faster/), 120_000);
  await page.waitForSelector('option[value=ShopApp]');
  await page.focus('select[name=client_family]');
  await page.keyboard.type('S');
  await loaded();
  assert.equal(page.url(), `${base}/compare?client_family=ShopApp`);
  assert.match((await texts('main'))[0], /50 full handshakes\. No stage here has both arms/);
  await page.goBack();
  await loaded();
  assert.match((await texts('main'))[0], /1,250 full handshakes/);

  const links = new Set(await page.$$eval('details.sql a', (all) => all.map((link) => link.hash.slice(1))));
  assert.equal(links.size, 6);
  for (const hash of links) {
    const response = await fetch(`${base}/api/sql`, { method: 'POST', body: decodeURIComponent(hash) });
    const result: any = await response.json();
    assert.ok(result.rows > 0, result.error);
  }
  await visit(`/sql#${[...links][0]}`);
  await page.focus('textarea');
  await page.keyboard.down('Control');
  await page.keyboard.press('Enter');
  await page.keyboard.up('Control');
  await page.waitForSelector('.result table');
  assert.deepEqual(await texts('.result th'), ['stage', 'arm', 'bin', 'handshakes']);
  assert.ok((await texts('button.column')).includes('handshake_us'));
});

test('the editor downloads a result, and shows a refusal', async () => {
  const downloadPath = scratchDir();
  await (await page.createCDPSession()).send('Browser.setDownloadBehavior', { behavior: 'allow', downloadPath });
  const type = (text: string) => page.$eval('textarea', (input, value) => void (input.value = value), text);
  await type("SELECT '=1' AS a");
  await page.click('button::-p-text(CSV)');
  await eventually(() => assert.equal(readFileSync(join(downloadPath, 'firstflight.csv'), 'utf8'), `"a"\n"'=1"\n`));
  await type('SELECT * FROM connections');
  await page.click('button.primary');
  await page.waitForSelector('.result .error::-p-text(not one of the public views)');
});

test('Monitor shows failures, with a screenshot where the agent is local', async () => {
  const folder = join(stack.config.data_dir, 'probes/screenshots');
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'here.jpg'), await page.screenshot({ type: 'jpeg', quality: 10 }));
  const failed = { ok: false, region: markup, error: markup, url: markup, load_us: null };
  await admin.insert('pages', [
    pageRow(),
    pageRow({ ...failed, screenshot: 'here.jpg' }),
    pageRow({ ...failed, screenshot: 'remote.jpg' }),
  ]);
  const text = await visit('/monitor');
  assert.ok(text.includes(markup) && text.includes('No screenshot on this machine'));
  assert.deepEqual(await texts('.strip .badge'), ['✕0%', '✓100%']);
  await page.waitForFunction(() => document.querySelector<HTMLImageElement>('.failures img').naturalWidth > 0);
  assert.equal((await texts('.failures img')).length, 1);
});

test("every page fits a dark phone, labels its axes and keeps clients' text as text", async () => {
  await admin.insert('events', [
    {
      time: new Date().toISOString(),
      edge: 'edge-1',
      type: 'loss',
      payload: '{"cause":"log_limit","records_at_most":7}',
    },
  ]);
  await page.setViewport({ width: 360, height: 740 });
  await page.emulateMediaFeatures([{ name: 'prefers-color-scheme', value: 'dark' }]);
  for (const path of ['/', `/compare`, '/monitor', '/sql', '/health']) {
    await visit(path);
    assert.equal(await overflow(), 0, path);
    assert.equal(await page.$('#injected'), null, path);
    for (const label of await texts('[aria-label$="axis label"]')) assert.match(label, /\(.+\)|a minute/);
  }
  assert.match((await texts('main'))[0], /DropsUp to 7/);
  assert.equal(await page.$eval('body', (body) => getComputedStyle(body).backgroundColor), 'rgb(13, 17, 23)');
});

test('the report states the same findings in one file, with no script', async () => {
  const file = join(scratchDir(), 'report.html');
  const { stdout, stderr } = await stack.cli(['report', '--out', file, '--json']);
  assert.deepEqual(JSON.parse(stdout || 'null'), { file, decision: 'rollback' }, stderr);
  await visit('/');
  const live = await texts('.answer');
  await page.goto(pathToFileURL(file).href);
  assert.deepEqual((await texts('.answer')).slice(0, 3), live);
  assert.ok((await texts('svg.small')).length > 10 && (await texts('main'))[0].includes(markup));
  assert.deepEqual([await page.$('script, #injected'), trouble, await overflow()], [null, [], 0]);
  assert.ok(await page.$eval('.failures img', (image) => image.naturalWidth > 0));
});

test('a bad filter and a stopped server show errors in place of numbers', async () => {
  await page.goto(`${base}/compare?from=soon`);
  await page.waitForSelector('.error::-p-text(from must be an age)');
  await visit('/health');
  await stack.stop();
  await page.waitForSelector('.error::-p-text(does not answer)', { timeout: 400_000 });
  assert.deepEqual(await texts('.answer'), []);
});
