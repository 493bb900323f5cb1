// Real browsers on a site of the test's own, which is the witness for what they report.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, beforeEach, describe, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { browsersOf, startHttpsSite, startProber } from '../../support/probes.ts';

const password = 'p@ss word&7';
const polls = new Set();
const site = await startHttpsSite({
  '/app': `<a id="route" href="/never" onclick="event.preventDefault(); this.textContent = 'routed'">route</a>
    <button id="later" onclick="setTimeout(() => (location = '/shop'), 300)">later</button>`,
  '/moves': '<script>location.replace("/bank")</script>',
  '/absolute': `<img src="https://other.shop.example.com/images/a/1.png">
    <a id="on" href="https://shop.example.com/shop">on</a>`,
  '/login': '<form action="/denied"><input id="password" name="password"><button>Go</button></form>',
  '/invalid': '<form action="/shop"><input required><button>Go</button></form>',
  '/hangs': () => {},
  '/polls': '<script>fetch("/poll")</script>',
  '/poll': (_, response) => void polls.add(response.on('close', () => polls.delete(response))),
});
after(() => site.stop());
beforeEach(() => site.forget());

const yaml = (name: string, ...steps: object[]) => site.write(`${name}.yaml`, JSON.stringify({ steps }));
const timings = join(site.dir, 'timings.json');
const journeys = [
  'page',
  'financial-institution',
  yaml(
    'app',
    { goto: '/app' },
    { click: '#route' },
    { expect: { text: 'routed' } },
    { click: '#later' },
    { expect: '#product' },
  ),
  yaml('polls', { goto: '/polls' }),
  yaml('moves', { goto: '/moves' }, { expect: '#login' }),
  yaml('absolute', { goto: '/absolute' }, { click: '#on' }, { expect: { url: '/shop' } }),
  yaml('login', { goto: '/login' }, { type: { selector: '#password', env: 'PASSWORD' } }, { click: 'button' }),
  site.write(
    'module.mjs',
    `import { writeFileSync } from 'node:fs';
    export default async ({ page, goto, navigate, secret }) => {
      await goto('/');
      await navigate(() => page.click('a'));
      writeFileSync(${JSON.stringify(timings)}, await page.evaluate("JSON.stringify(performance.getEntriesByType('navigation')[0])"));
      throw new Error('refused ' + secret('PASSWORD'));
    };`,
  ),
];
const common = {
  target: 'https://shop.example.com',
  arms: { only: `127.0.0.1:${site.port}` },
  trust: site.rootFile,
  step_timeout: '1m',
  timeout: '4m',
};

async function withProber(probes: object, use: (prober: any) => Promise<void>) {
  const prober = await startProber({ ...common, ...probes });
  await use(prober).finally(() => prober.stop());
}

for (const browsers of ['chromium', 'firefox']) {
  describe(browsers, () => {
    let prober;
    before(async () => void (prober = await startProber({ ...common, browsers, journeys }, { PASSWORD: password })));
    after(() => prober.stop());

    test('a paced visit leaves no page open', async () => {
      const walk = (work) => work().finally(() => eventually(() => assert.equal(polls.size, 1)));
      assert.equal((await prober.visit('polls', { pace: { tabChange: (work) => work(), walk } })).error, undefined);
      await eventually(() => assert.equal(polls.size, 0));
    });

    test("TLS time includes the server's delay on every page, also behind a redirect", async () => {
      site.delayMs = 100;
      const { pages, error } = await prober.visit('financial-institution').finally(() => (site.delayMs = 0));
      assert.equal(error, undefined);
      // Node's server sends two tickets, and none on a resumed connection. The edge's tests check the whole pattern.
      assert.deepEqual([site.resumed.length, ...site.resumed.slice(0, 3)], [8, false, true, true]);
      assert.equal(pages[1].url, 'https://shop.example.com/bank/accounts');
      assert.equal(site.requests.filter((request) => request.endsWith('.png')).length, 8 * 7);
      for (const page of pages) {
        assert.ok(page.tls_us >= 98_000, `TLS took ${page.tls_us} µs`);
        assert.ok(page.tls_us < page.first_response_us && page.first_response_us < page.load_us);
      }
    });

    test("a module's pages agree with Navigation Timing, and its error hides the secret", async () => {
      const { pages, error } = await prober.visit('module');
      const seen = JSON.parse(readFileSync(timings, 'utf8'));
      assert.ok(Math.abs(pages[1].tls_us / 1000 - (seen.connectEnd - seen.secureConnectionStart)) < 0.25);
      assert.deepEqual(site.resumed, [false, true]);
      assert.equal(error, 'refused [redacted]');
    });

    test('a link that a script takes over loads no page, and a page that a script asks for is recorded', async () => {
      const { pages, error } = await prober.visit('app');
      assert.equal(error, undefined);
      assert.deepEqual(
        pages.map((page) => new URL(page.url).pathname),
        ['/app', '/shop'],
      );
    });

    test('a page on a reused connection has no TLS time', async () => {
      const { pages, error } = await prober.visit('moves');
      assert.equal(error, undefined);
      assert.deepEqual(site.resumed, [false]);
      assert.deepEqual(
        [pages.length, pages[1].tls_us, pages[1].connect_us, pages[1].intended_resumed],
        [2, null, null, null],
      );
      assert.ok(pages[1].load_us > 0);
    });

    test('an absolute link stays in the arm, and other hosts are out of reach', async () => {
      const { error } = await prober.visit('absolute');
      assert.equal(error, undefined);
      assert.deepEqual(site.resumed, [false, true]);
      assert.deepEqual([...new Set(site.names)], ['shop.example.com']);
    });

    test('an error status fails its page, with a screenshot and without what was typed', async () => {
      const visit = await prober.visit('login');
      assert.ok(site.requests.includes(`GET /denied?${new URLSearchParams({ password })}`));
      assert.deepEqual(
        visit.pages.map((page) => page.error),
        [null, 'step 3 (click): HTTP status 404'],
      );
      assert.equal(Buffer.from(visit.screenshot).toString('hex', 0, 3), 'ffd8ff');
      assert.doesNotMatch(JSON.stringify(visit.pages), /ss.{1,3}word/);
    });
  });

  test(`${browsers} refuses a chain whose root it was not given`, () =>
    withProber({ browsers, trust: [] }, async (prober) => {
      const { pages, error } = await prober.visit('page');
      assert.match(
        error,
        /^step 1 \(goto\): the certificate does not lead to a trusted root \((net::ERR_CERT_AUTHORITY_INVALID|SEC_ERROR_UNKNOWN_ISSUER)\)$/,
      );
      assert.deepEqual([pages.length, pages[0].load_us, site.requests], [1, null, []]);
    }));

  test(`${browsers} with warm verification has met the chain, and still makes a full handshake`, () =>
    withProber({ browsers, verification: 'warm' }, async (prober) => {
      const { pages } = await prober.visit('page');
      assert.deepEqual([site.requests[0], site.resumed], ['HEAD /', [false, false]]);
      assert.ok(pages.length === 1 && pages[0].tls_us > 0);
    }));
}

test('Firefox reaches localhost over an emulated link', () =>
  withProber({ browsers: 'firefox', target: site.url, arms: undefined, network: 'rtt=80ms' }, async (prober) => {
    const { error, network, pages } = await prober.visit('page');
    assert.deepEqual([error, typeof network, site.names], [undefined, 'string', ['localhost']]);
    assert.ok(pages[0].connect_us > 75_000 && pages[0].tls_us > 75_000, JSON.stringify(pages));
  }));

test('a submit button that submits nothing fails its step', () =>
  withProber(
    { journeys: [yaml('invalid', { goto: '/invalid' }, { click: 'button' })], step_timeout: '5s' },
    async (prober) => {
      assert.match((await prober.visit('invalid')).error, /^step 2 \(click\): no page was asked for/);
    },
  ));

test('a browser that crashes is replaced, and fails only a visit that it had begun', () =>
  withProber({ journeys: ['page', yaml('hangs', { goto: '/hangs' })] }, async (prober) => {
    const crash = () => process.kill(browsersOf(process.pid).processes.find(({ isMain }) => isMain).pid, 'SIGKILL');
    crash();
    const visit = prober.visit('hangs');
    await eventually(() => assert.ok(site.requests.includes('GET /hangs')), 200_000);
    crash();
    assert.equal((await visit).error, 'step 1 (goto): the browser crashed');
    assert.equal((await prober.visit('page')).error, undefined);
  }));

// Whichever tests ran, their stopped browsers leave no process or profile.
after(() => eventually(() => assert.deepEqual(browsersOf(process.pid), { profiles: [], processes: [] })));
