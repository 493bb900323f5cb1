// The dashboard as a person sees it. With SCREENSHOTS=DIR, each named state is also saved there, on a desktop and a phone.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createWebServer } from '../../app/web/server.ts';
import { parseConfig } from '../../model/config/index.ts';
import { layoutOf } from '../../model/layout.ts';
import { scratchDir } from './basics.ts';
import { labCertificates } from './certs.ts';
import { merged, writeConfig } from './config.ts';
import { heartbeat } from './traffic.ts';

export const markup = '</title></text></svg><img id=injected src=x>"\'&';
const [desktop, phone] = [
  { width: 1280, height: 900 },
  { width: 360, height: 740 },
];

/** A tab that closes with the test. A script error, or a request to anywhere but `base`, fails the next check. */
export async function openTab(t, browser, base: string) {
  const page = await browser.newPage();
  t.after(() => page.close());
  page.setDefaultTimeout(120_000);
  await page.setViewport(desktop);
  const trouble: string[] = [];
  const isOurs = (url: string) => /^(data|blob|file):/.test(url) || new URL(url).host === new URL(base).host;
  page.on('pageerror', (error) => trouble.push(String(error)));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && trouble.push(message.text()));
  page.on('request', (request) => isOurs(request.url()) || trouble.push(request.url()));
  const texts = (selector: string): Promise<string[]> =>
    page.$$eval(selector, (all) => all.map((each) => each.textContent));
  const drawn = () =>
    page.waitForFunction(() => document.querySelector('.card') && !document.querySelector('.loading, .chart:empty'), {
      polling: 50,
    });
  async function text() {
    await drawn();
    assert.deepEqual([...trouble, ...(await texts('.error'))], []);
    return (await texts('main'))[0];
  }
  return {
    page,
    texts,
    /** All that the page says, once it is drawn without errors. */
    text,
    visit: (path: string) => page.goto(base + path).then(text),
    choose: (filter: string, value: string) =>
      page
        .waitForSelector(`select[name=${filter}] option[value="${value}"]`)
        .then(() => page.select(`select[name=${filter}]`, value))
        .then(text),
    options: (filter: string) => texts(`select[name=${filter}] option`),
    /** Checks that the page fits a phone, and that no client's text has become markup. */
    async checkLayout(name: string) {
      for (const [device, viewport] of Object.entries({ phone, desktop })) {
        await page.setViewport(viewport);
        // Charts are drawn again for the new width.
        await page.waitForFunction(() => document.documentElement.scrollWidth <= innerWidth, { polling: 50 });
        if (!process.env.SCREENSHOTS) continue;
        await new Promise((resolve) => setTimeout(resolve, 500));
        await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${device}.png`), fullPage: true });
      }
      assert.deepEqual([await page.$('#injected'), trouble], [null, []]);
    },
  };
}

let sites = 0;

/** The web app on a store from `startStore`, with an experiment and a data folder of its own, and no probe's rows. */
export async function serveDashboard(t, { admin, reader }, overrides: object = {}, env: object = {}) {
  const dir = scratchDir();
  const name = `site-${++sites}`;
  await labCertificates(dir);
  const usual = {
    experiment: { name },
    verdict: { stale_after: '1h', margins: { failed_handshakes: 3, no_request: 3 } },
  };
  const config = parseConfig(writeConfig(dir, merged(usual, overrides)), join(dir, 'firstflight.yaml'));
  const web = { config, env: { ...process.env, ...env }, layout: layoutOf(config.data_dir), admin, reader };
  const server = createWebServer(web, console.error);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => server.close().closeAllConnections();
  t.after(stop);
  await admin.run('TRUNCATE TABLE pages');
  let lastAbort = 0;
  return {
    ...web,
    dir,
    stop,
    base: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Records a decision made some minutes ago, which an edge then served. `add` stores connections in that stage. */
    async decide(minutesAgo: number, arms: Record<string, number>, fields: any = {}) {
      const time = new Date(Date.now() - minutesAgo * 60_000);
      const { experiment = name, cause = 'set', fresh = false, ...rest } = fields;
      const stage = time.getTime() * 1000;
      if (cause === 'abort' || cause === 'rollback') lastAbort = stage;
      const percents = { control: 100 - Object.values(arms).reduce((sum, each) => sum + each), ...arms };
      const evidence_since = fresh ? time.toISOString() : null;
      const row = {
        experiment,
        stage,
        time: time.toISOString(),
        percents,
        cause,
        evidence_since,
        last_abort: lastAbort,
      };
      await admin.insert('stages', [{ ...row, actor: 'ops@edge-1', ...rest }]);
      await heartbeat(admin, stage, percents, { name: experiment, edge: name });
      return {
        add: (rows: object[]) =>
          admin.insert(
            'connections',
            rows.map((each) => ({ ...each, experiment, stage, edge: name })),
          ),
      };
    },
  };
}
