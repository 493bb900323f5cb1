// Journeys on pages as real sites build them, in both browsers. The site's log of requests is the witness.
import assert from 'node:assert/strict';
import { after, before, beforeEach, describe, test } from 'node:test';
import { startHttpsSite, startProber } from '../../support/probes.ts';

let flaky = 0;
const tokens = [];
const site = await startHttpsSite({
  '/framed': `<iframe src="/inner" style="display:none"></iframe><iframe src="/inner"></iframe><x-box></x-box>
    <script>document.querySelector('x-box').attachShadow({ mode: 'open' }).innerHTML =
      '<p>In the <b>box</b></p><p hidden>Unseen</p><input id="code" oninput="this.previousSibling.before(this.value)">'</script>`,
  '/inner': `<form action="/done" target="_top"><input id="user" name="user"><p>In the frame</p>
    <select name="size"><option value="s">Small</option><option value="l">Large</option></select></form>`,
  '/done': '<h1>Done</h1>',
  '/spa': `<a href="/account">Account</a><p></p><script>navigation.addEventListener('navigate', (e) =>
    e.intercept({ async handler() { document.querySelector('p').append('Signed in') } }))</script>`,
  '/away': (_request, response) => response.writeHead(302, { location: 'https://login.example.com/' }).end(),
  '/needs-cdn': '<script src="https://cdn.example.com/app.js"></script>',
  '/covered': '<a href="/done">On</a><div id="consent" style="position:fixed;inset:0"></div>',
  '/form': `<form action="/done"><input id="q" name="q" aria-label="Search"><button>Find</button></form>`,
  '/shifts': `<div id="gap"></div><h1>Moves down</h1><script>
    new PerformanceObserver(() => setTimeout(shift, 1000)).observe({ type: 'paint', buffered: true });
    function shift() { gap.style.height = '200px'; requestAnimationFrame(() => setTimeout(() => gap.append('Late'), 100)) }
    </script>`,
  '/flaky': (request, response) => {
    tokens.push(request.headers['x-token']);
    response
      .writeHead(flaky++ === 0 ? 503 : 200, { 'content-type': 'text/html' })
      .end('<link rel="icon" href="data:,">Up');
  },
});
after(() => site.stop());
beforeEach(() => site.forget());

const yaml = (name: string, steps: object[], more = {}) =>
  site.write(`${name}.yaml`, JSON.stringify({ steps, ...more }));
const field = { target: 'main', selectors: [['aria/Search'], ['#q'], ['xpath///*[@id="q"]'], ['pierce/#q']] };
const navigation = (url: string) => [{ type: 'navigation', url, title: '' }];
const recording = {
  title: 'Recording 1/2/2026 at 9:30:00 AM',
  steps: [
    {
      type: 'setViewport',
      width: 900,
      height: 700,
      deviceScaleFactor: 1,
      isMobile: false,
      hasTouch: false,
      isLandscape: false,
    },
    { type: 'navigate', url: 'chrome://new-tab-page/', assertedEvents: navigation('chrome://new-tab-page/') },
    { type: 'emulateNetworkConditions', download: 1, upload: 1, latency: 60_000 },
    {
      type: 'navigate',
      url: 'https://staging.example.com/form',
      assertedEvents: navigation('https://staging.example.com/form'),
    },
    { type: 'click', ...field, offsetX: 5, offsetY: 5 },
    { type: 'change', ...field, value: 'boots' },
    {
      type: 'keyDown',
      target: 'main',
      key: 'Enter',
      assertedEvents: navigation('https://staging.example.com/done?q=boots'),
    },
    { type: 'keyUp', target: 'main', key: 'Enter' },
    { type: 'waitForElement', selectors: ['text/Done'] },
  ],
};
const passing = [
  yaml('framed', [
    { goto: '/framed' },
    { expect: { text: 'In the frame' } },
    { expect: { selector: 'x-box', text: 'In the box' } },
    { type: { selector: '#code', text: 'typed' } },
    { expect: { text: 'typed' } },
    { select: { selector: 'select', value: 'Large' } },
    { type: { selector: '#user', text: 'probe' } },
    { press: 'Enter' },
    { expect: { url: '/done', text: 'Done' } },
  ]),
  yaml('spa', [{ goto: '/spa' }, { click: 'a' }, { expect: { url: '/account', text: 'Signed in' } }]),
  yaml('shifts', [{ goto: '/shifts' }, { expect: { text: 'Late' } }]),
  yaml('flaky', [{ goto: '/flaky' }], { retries: 2, headers: { 'X-Token': { env: 'TOKEN' } } }),
  site.write('recorded.json', JSON.stringify(recording)),
];
const failing = {
  away: [[{ goto: '/away' }], /^step 1 \(goto\): .*login.example.com .*probes.allow_hosts/],
  cdn: [[{ goto: '/needs-cdn' }, { expect: '#app' }], /#app .*cdn.example.com\/app.js did not load .*allow_hosts/],
  covered: [[{ goto: '/covered' }, { click: 'a' }], /covered by <div#consent>/],
  hidden: [[{ goto: '/framed' }, { expect: { text: 'Unseen' } }], /did not show "Unseen"/],
  option: [
    [{ goto: '/inner' }, { select: { selector: 'select', value: 'Huge' } }],
    /no option "Huge" \(it has Small, Large\)/,
  ],
} as const;
const common = { target: 'https://shop.example.com', arms: { only: `127.0.0.1:${site.port}` }, trust: site.rootFile };

for (const browsers of ['chromium', 'firefox']) {
  describe(browsers, () => {
    let prober;
    const settings = { ...common, browsers, journeys: passing, step_timeout: '40s' };
    before(async () => void (prober = await startProber(settings, { TOKEN: 'open-sesame' })));
    after(() => prober.stop());

    test('steps reach into frames and web components, and Enter loads a page on a new connection', async () => {
      const { error, pages, steps, requests } = await prober.visit('framed');
      assert.equal(error, undefined);
      assert.ok(site.requests.includes('GET /done?user=probe&size=l'));
      assert.deepEqual([pages.length, pages[1].intended_resumed, pages[1].tls_us > 0], [2, true, true]);
      assert.deepEqual(
        steps.slice(5, 8).map(({ verb, subject }) => `${verb} ${subject}`),
        ['select select', 'type #user', 'press Enter'],
      );
      assert.deepEqual(
        requests.map(({ method, url }) => `${method} ${new URL(url).pathname}`),
        site.requests.map((request) => request.split('?')[0]),
      );
    });

    test('a link that the Navigation API takes over loads no page', async () => {
      const { error } = await prober.visit('spa');
      assert.deepEqual([error, site.requests], [undefined, ['GET /spa']]);
    });

    test("a step's time, LCP and CLS are those of a page that is known to shift", async () => {
      const { error, pages, steps } = await prober.visit('shifts');
      assert.equal(error, undefined);
      assert.ok(steps[1].time_ms + steps[1].duration_us / 1000 - steps[0].time_ms >= 1100);
      assert.ok(pages[0].lcp_us > pages[0].first_response_us);
      // Firefox does not report shifts.
      assert.ok(
        browsers === 'firefox' ? pages[0].cls === null : pages[0].cls > 0.001 && pages[0].cls < 0.25,
        String(pages[0].cls),
      );
    });

    test("a recording from Chrome's DevTools runs on the target, with a handshake for each page", async () => {
      const { error, pages } = await prober.visit('recorded');
      assert.equal(error, undefined);
      assert.deepEqual(
        [site.requests, site.resumed],
        [
          ['GET /form', 'GET /done?q=boots'],
          [false, true],
        ],
      );
      assert.equal(pages.length, 2);
    });

    test('a failure is tried again and stays on record, and headers are sent', async () => {
      flaky = 0;
      const tries = await prober.tries('flaky');
      assert.deepEqual(
        tries.map(({ error, retried }) => [error, retried]),
        [
          ['step 1 (goto): HTTP status 503', true],
          [undefined, false],
        ],
      );
      assert.equal(tokens.at(-1), 'open-sesame');
      assert.doesNotMatch(JSON.stringify(tries), /sesame/);
    });
  });

  test(`in ${browsers}, an error names the real cause`, async (t) => {
    const journeys = Object.entries(failing).map(([name, [steps]]) => yaml(name, steps as any));
    const prober = await startProber({ ...common, browsers, journeys, step_timeout: '1s' });
    t.after(() => prober.stop());
    for (const [name, [, cause]] of Object.entries(failing)) assert.match((await prober.visit(name)).error, cause);
  });
}
