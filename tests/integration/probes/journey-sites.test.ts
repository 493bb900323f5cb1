// What real sites do must pass when healthy and fail when broken. The site's log of requests is the witness.
import assert from 'node:assert/strict';
import { after } from 'node:test';
import { answer, recorded, testJourneys } from '../../support/journey-cases.ts';
import { startHttpsSite } from '../../support/probes.ts';

const attachment = { 'content-type': 'text/csv', 'content-disposition': 'attachment' };
const waiting = (status: number) => (request, response) =>
  request.headers.cookie?.includes('seen')
    ? answer(200, 'Shop front')(request, response)
    : answer(status, `Wait<script>setTimeout(() => { document.cookie = 'seen=1'; location.reload() }, 500)</script>`)(
        request,
        response,
      );
const slowly = (ms: number, handler) => (request, response) => void setTimeout(handler, ms, request, response);
const bypassed: string[] = [];
const noted = (handler) => (request, response) => {
  if (request.headers['x-bypass'] === 'yes')
    bypassed.push(`${request.authority ?? request.headers.host}${request.url}`);
  handler(request, response);
};
const login = (action: string) => `<form method="post" action="${action}"><button id="go">Sign in</button></form>`;
const site = await startHttpsSite({
  '/done': '<h1>Done</h1>',
  '/down': answer(500, 'Down'),
  '/tabs': `<h2>Shop</h2><a id="good" target="_blank" href="/terms">Terms</a><a id="bad" target="_blank" href="/down">Pay</a>
    <button id="pay" onclick="open('/wallet', 'w', 'width=400,height=400')">Pay</button>
    <button id="lingering" onclick="window.open('/lingering')">Pay</button> <button id="blank" onclick="window.open()">Pay</button>
    <button id="written" onclick="window.open().document.body.innerHTML = '<p id=invoice>Invoice'">Invoice</button>
    <button id="late" onclick="fetch('/slow').then(() => window.open('/down'))">Pay</button>`,
  '/terms': '<a id="on" href="/done">Accept</a>',
  '/wallet': `<button id="approve" onclick="opener.document.body.innerHTML = '<p id=paid>Paid'; window.close()">Approve</button>`,
  '/lingering': `<button id="approve" onclick="setTimeout(() => window.close(), 1000)">Approve</button>`,
  '/slow': slowly(600, answer(200, 'ok')),
  '/files': `<h1>Statements</h1>${['csv', 'pdf', 'cut', 'down'].map((name) => `<a id="${name}" href="/${name}">${name}</a>`).join(' ')}
    <a id="tab" target="_blank" href="/csv">tab</a> <a id="saved" download href="/done">saved</a> <a id="lost" download href="/down">lost</a>
    <button id="script" onclick="const tab = window.open(); fetch('/slow').then(() => (tab.location = '/csv'))">script</button>`,
  '/csv': answer(200, 'a,b\n', attachment),
  '/pdf': answer(200, '%PDF-1.4\n', { 'content-type': 'application/pdf' }),
  '/cut': (_request, response) => {
    response.writeHead(200, { ...attachment, 'content-length': 90_000 }).write('a,b\n'.repeat(2000));
    setTimeout(() => response.stream.close(2), 500);
  },
  '/queue': waiting(429),
  '/check': waiting(503),
  '/for-ever': answer(429, '<meta http-equiv="refresh" content="1">Wait'),
  '/denied': answer(403, '<script>setTimeout(() => (location = "/done"), 300)</script>'),
  '/worker': noted(
    answer(
      200,
      `<link rel="icon" href="data:,"><a id="go" href="/account" hidden>Account</a> <a href="/down" id="bad">Down</a><script>
    navigator.serviceWorker.oncontrollerchange = () => (go.hidden = false); navigator.serviceWorker.register('/sw.js')</script>`,
    ),
  ),
  '/sw.js': noted(
    answer(
      200,
      'oninstall = () => skipWaiting(); onactivate = (e) => e.waitUntil(clients.claim()); onfetch = (e) => e.respondWith(fetch(e.request))',
      { 'content-type': 'text/javascript' },
    ),
  ),
  '/account': noted(answer(200, '<p id="balance">Balance')),
  '/pixel': '<h1>Shop</h1><img src="/never?id=7">',
  '/app': `<button id="load" onclick="fetch('/never')">Load</button><button id="fail" onclick="fetch('/down')">Load</button>
    <a id="route" href="/orders" onclick="event.preventDefault(); fetch('/slow').then(() => history.pushState(0, '', '/orders/4711'))">Orders</a>`,
  '/never': () => {},
  '/saves': `<a id="on" href="/done" onclick="if (!this.search) return false">On</a><script>
    fetch('/long').then(() => 'saved', () => 'lost').then((word) => document.body.append(on.search = word))</script>`,
  '/long': slowly(3500, answer(200, 'ok')),
  '/chat': `<a id="on" href="/never" onclick="event.preventDefault(); setTimeout(() => document.body.append('State ' + socket.readyState), 300)" hidden>On</a>
    <script>onload = () => { socket = new WebSocket('wss://' + location.host + '/socket'); socket.onopen = () => (on.hidden = false) }</script>`,
  '/login': login('/session'),
  '/session': answer(303, '', { location: '/account' }),
  '/refusing': login('/refusal'),
  '/refusal': answer(303, '', { location: '/refusing?error=1&next=/account' }),
  '/scripted': `<form onsubmit="event.preventDefault(); fetch('/slow').then(() => (location = '/account'))"><input id="user"></form>`,
});
site.server.on('connect', (_request, response) => response.writeHead(200));
after(() => site.stop());

const paths =
  (...expected: string[]) =>
  ({ pages }) =>
    assert.deepEqual(
      pages.map(({ url, status }) => `${status} ${new URL(url).pathname}`),
      expected,
    );
const download = (id: string) => [
  { goto: '/files' },
  { click: `#${id}` },
  { expect: { text: 'Statements' } },
  { goto: '/done' },
];
const { navigate, click, change, waitFor, arrives, origin } = recorded;

testJourneys(site, {
  'a new tab is followed and recorded, with its handshake': {
    journey: [{ goto: '/tabs' }, { click: '#good' }, { click: '#on' }, { expect: { url: '/done' } }],
    check(visit) {
      paths('200 /tabs', '200 /terms', '200 /done')(visit);
      assert.ok(visit.pages.every(({ tls_us, load_us }) => tls_us > 0 && load_us > 0));
    },
  },
  'a new tab that lacks the text fails, though its opener shows it': {
    journey: [{ goto: '/tabs' }, { click: '#good' }, { expect: { text: 'Shop' } }],
    fails:
      /^step 3 \(expect\): the page did not show "Shop" within 3 s, in a new tab, on https:\/\/shop.example.com\/terms$/,
  },
  "nor does an action reach the new tab's opener": {
    journey: [{ goto: '/tabs' }, { click: '#good' }, { click: 'h2' }],
    fails: /^step 3 \(click\): nothing visible matched h2 within 3 s, in a new tab, on /,
  },
  'a new tab that stays blank fails too': {
    journey: [{ goto: '/tabs' }, { click: { selector: '#blank', new_page: true } }, { expect: { text: 'Shop' } }],
    fails: /^step 3 \(expect\): the page did not show "Shop" within 3 s, in a new tab$/,
  },
  'a new tab that a script fills is followed': {
    journey: [{ goto: '/tabs' }, { click: '#written' }, { expect: '#invoice' }],
  },
  'close returns to the opener': {
    journey: [{ goto: '/tabs' }, { click: '#good' }, { expect: '#on' }, { close: 'tab' }, { click: 'h2' }],
  },
  'close fails if no tab has opened': {
    journey: [{ goto: '/tabs' }, { close: 'tab' }],
    fails: /^step 2 \(close\): no new tab was there to close within 3 s, on /,
  },
  'a step waits for a pop-up that takes its time to close': {
    journey: [{ goto: '/tabs' }, { click: '#lingering' }, { click: '#approve' }, { expect: 'h2' }],
  },
  'a recording acts in the tab that each step names': {
    journey: [navigate('/tabs'), click('#good'), waitFor('#on', { target: `${origin}/terms` }), click('h2')],
  },
  "a recording's new tab fails, though its opener has the element": {
    journey: [navigate('/tabs'), click('#good'), waitFor('h2', { target: `${origin}/terms` })],
    fails: /^step 3 \(waitForElement\): nothing visible matched h2 within 3 s, in a new tab, on \S+\/terms$/,
  },
  'a new tab with an error fails the click': {
    journey: [{ goto: '/tabs' }, { click: '#bad' }],
    fails: /^step 2 \(click\): in a new tab, https:\/\/shop.example.com\/down: HTTP status 500$/,
  },
  'so does one that a script opens after the last step': {
    journey: [{ goto: '/tabs' }, { click: '#late' }],
    fails: /^step 2 \(click\): .*HTTP status 500$/,
  },
  'a pop-up that closes leads back to its opener': {
    journey: [{ goto: '/tabs' }, { click: '#pay' }, { click: '#approve' }, { expect: '#paid' }],
    check: paths('200 /tabs', '200 /wallet'),
  },
  "a recording's pop-up moves to the target": {
    journey: [navigate('/tabs'), click('#pay'), click('#approve', { target: `${origin}/wallet` }), waitFor('#paid')],
  },

  ...Object.fromEntries(
    ['csv', 'pdf', 'tab', 'script', 'saved'].map((id) => [
      `a download (${id}) leaves the page as it is`,
      { journey: download(id) },
    ]),
  ),
  'a download can be the whole journey': { journey: [{ goto: '/csv' }], check: paths('200 /csv') },
  'a download that is an error fails': { journey: download('down'), fails: /^step 2 \(click\): HTTP status 500$/ },
  'also from a link that asks for one': {
    journey: download('lost'),
    fails: /^step 2 \(click\): (HTTP status 500|the download of \S+\/down failed)$/,
  },
  'a download that breaks off fails': {
    journey: download('cut'),
    fails: /^step 2 \(click\): .*(download of \S+\/cut failed|ERR)/,
  },

  'a waiting page that reloads into the site passes': {
    journey: [{ goto: '/queue' }, { expect: { text: 'Shop front' } }],
    check: paths('429 /queue', '200 /queue'),
  },
  'also as the last step': { journey: [navigate('/check')], check: paths('503 /check', '200 /check') },
  'a waiting page that never lets anyone in fails': {
    journey: [{ goto: '/for-ever' }],
    fails: /^step 1 \(goto\): HTTP status 429$/,
  },
  'an error page that leads elsewhere is no waiting page': {
    journey: [{ goto: '/denied' }],
    fails: /^step 1 \(goto\): HTTP status 403$/,
  },

  'a service worker, and the pages that it fetches, get the headers': {
    journey: { headers: { 'X-Bypass': 'yes' }, steps: [{ goto: '/worker' }, { click: '#go' }, { expect: '#balance' }] },
    check(visit) {
      paths('200 /worker', '200 /account')(visit);
      assert.deepEqual(
        [...new Set(bypassed.splice(0))],
        ['/worker', '/sw.js', '/account'].map((path) => `shop.example.com${path}`),
      );
    },
  },
  'the next journey has none of them': {
    journey: [{ goto: '/worker' }, { click: '#go' }],
    check: () => assert.deepEqual(bypassed, []),
  },
  'an error through a service worker fails': {
    journey: [{ goto: '/worker' }, { expect: '#go' }, { click: '#bad' }],
    fails: /^step 3 \(click\): HTTP status 500$/,
  },

  'an image that never answers is named': {
    journey: [{ goto: '/pixel' }],
    fails:
      /^step 1 \(goto\): the page did not finish loading: for 3 s, https:\/\/shop.example.com\/never did not answer$/,
  },
  "so is an app's request that never answers": {
    journey: [{ goto: '/app' }, { click: '#load' }, { expect: '#orders' }],
    fails: /^step 3 .*\/never did not answer$/,
  },
  'and one that fails': {
    journey: [{ goto: '/app' }, { click: '#fail' }, { expect: '#orders' }],
    fails: /^step 3 .*\/down did not load \(HTTP status 500\)$/,
  },
  'a slow request is not cut off for the sake of a handshake': {
    journey: [{ goto: '/saves' }, { click: '#on' }, { expect: { text: 'saved' } }],
  },
  'nor is a WebSocket': { journey: [{ goto: '/chat' }, { click: '#on' }, { expect: { text: 'State 1' } }] },

  'a recording passes where it arrives as recorded': {
    journey: [navigate('/login'), click('#go', arrives('/account'))],
  },
  'a recording fails where its login is refused, with the number that the step has in the file': {
    journey: [
      { type: 'navigate', url: 'chrome://new-tab-page/' },
      navigate('/refusing'),
      click('#go', arrives('/account')),
    ],
    fails:
      /^step 3 \(click\): the recording goes to https:\/\/shop.example.com\/account, but the site went to https:\/\/shop.example.com\/refusing /,
  },
  'a recording fails where its first page leads elsewhere': {
    journey: [navigate('/session')],
    fails: /^step 1 \(navigate\): the recording goes to/,
  },
  "a single-page app's route counts, with another id in it": {
    journey: [navigate('/app'), click('#route', arrives('/orders/12'))],
  },
  'Enter may load its page after the key is up': {
    journey: [
      navigate('/scripted'),
      change('#user', 'probe'),
      { type: 'keyDown', key: 'Enter' },
      { type: 'keyUp', key: 'Enter', ...arrives('/account') },
      waitFor('#balance'),
    ],
  },
});
