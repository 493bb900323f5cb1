// What a bank's login needs, and that none of its secrets leaves the agent.
import assert from 'node:assert/strict';
import { createHmac } from 'node:crypto';
import { after, test } from 'node:test';
import { codeBlocks } from '../../support/docs.ts';
import { answer, recorded, testJourneys } from '../../support/journey-cases.ts';
import { startHttpsSite, startProber } from '../../support/probes.ts';

/** RFC 6238 with its own test key and a period of 4 s, apart from the library that the probes use. */
function codeAt(ms: number) {
  const counter = Buffer.alloc(8);
  counter.writeBigUInt64BE(BigInt(Math.floor(ms / 4000)));
  const hash = createHmac('sha1', '12345678901234567890').update(counter).digest();
  return String((hash.readUInt32BE(hash[19] & 15) & 0x7fffffff) % 1e6).padStart(6, '0');
}
const env = {
  KEY: 'otpauth://totp/bank?secret=GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ&period=4',
  PASSWORD: 'made-up;7',
  BANK_PASSWORD: 'made-up-8',
  BANK_TOTP_KEY: 'otpauth://totp/bank?secret=JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP&period=4',
};
const spent = new Set<string>();
const site = await startHttpsSite({
  '/code': '<form action="/verify"><input id="code" name="code"><button>Go</button></form>',
  '/eager':
    '<form action="/verify"><input id="code" name="code" oninput="if (value.length === 6) form.submit()"></form>',
  '/verify': (request, response) => {
    const code = new URL(request.url, 'https://host').searchParams.get('code');
    const isGood = [0, 4000].some((ago) => codeAt(Date.now() - ago) === code) && !spent.has(code);
    spent.add(code);
    answer(isGood ? 200 : 401, '<h1>Account</h1>')(request, response);
  },
  '/account': `<h1>Account</h1><button id="out" onclick="fetch('/slow').then(() => fetch('/signed-out'))">Sign out</button>`,
  '/slow': (request, response) => void setTimeout(answer(200), 300, request, response),
  '/signed-out': 'Bye',
  '/login':
    '<form action="/second-factor"><input id="password" name="password"><button id="sign-in">Go</button></form>',
  '/second-factor': '<form action="/welcome"><input id="code" name="code"></form>',
  '/welcome': 'Welcome back',
  '/logout': 'Bye',
  '/down': answer(500, 'Down'),
  '/never': () => {},
  '/session': answer(302, '', { location: '/;jsessionid=MADEUP1' }),
  '/;jsessionid=MADEUP1': '<script src="/(S(MADEUP2))/app.js;v=MADEUP3?key=MADEUP4"></script>',
  '/echo': `<input id="password" type="password"><button onclick="location = '/user/' + password.value">Go</button>`,
});
after(() => site.stop());

const { navigate, click, change } = recorded;
const enterCode = [{ goto: '/code' }, { type: { selector: '#code', totp: 'KEY' } }, { click: 'button' }];
const signOut = [{ goto: '/account' }, { click: '#out' }];
const hasSignedOut = () => assert.equal(site.requests.at(-1), 'GET /signed-out');
const tellsNothing = (visit) => assert.doesNotMatch(JSON.stringify({ ...visit, screenshot: null }), /made.?up|probe:/i);
const hasTypedCode = (visit) => {
  const code = site.requests.find((request) => request.includes('code=')).split('=')[1];
  assert.doesNotMatch(JSON.stringify({ ...visit, screenshot: null }), new RegExp(`(?<![\\d.])${code}(?!\\d)|GEZD`));
};

testJourneys(
  site,
  {
    'YAML types a one-time code': { journey: enterCode, check: hasTypedCode },
    'a recording does, and never the same code again': {
      journey: [navigate('/code'), change('#code', '000000', { totp: 'KEY' }), click('button')],
      check: hasTypedCode,
    },
    'a module does, into a field that sends itself': {
      journey: `export default async ({ goto, type, expect }) => {
        await goto('/eager');
        await type('#code', { totp: 'KEY' });
        await expect({ selector: 'h1', absent: '#code' });
      }`,
      check: hasTypedCode,
    },
    "the manual's module signs in and out": {
      journey: codeBlocks('js').find(({ page }) => page === 'docs/journeys.md').value,
      check: () =>
        assert.match(
          site.requests.join(),
          /^GET \/login,GET \/second-factor\?password=made-up-8,GET \/welcome\?code=\d{6},GET \/logout$/,
        ),
    },

    'finally runs after a success, to the end of what its last click set off': {
      journey: { steps: [{ goto: '/code' }], finally: signOut },
      check: hasSignedOut,
    },
    'finally runs after a failure, which stays the one on record': {
      journey: { steps: [{ goto: '/code' }, { goto: '/down' }, { click: 'a' }], finally: signOut },
      fails: /^step 2 \(goto\): HTTP status 500$/,
      check({ pages, steps, screenshot }) {
        hasSignedOut();
        assert.deepEqual(
          [pages.at(-1).status, steps.map(({ error }) => error)],
          [500, [null, 'HTTP status 500', null, null]],
        );
        assert.ok(screenshot.length > 0);
      },
    },
    'a failure in finally fails the visit, and the list goes on at its next address': {
      journey: {
        steps: [navigate('/code')],
        finally: [navigate('/down'), click('button'), navigate('/account'), click('#out')],
      },
      fails: /^finally step 1 \(navigate\): HTTP status 500$/,
      check: hasSignedOut,
    },
    'a module has optional steps, and exports its finally': {
      journey: `export default async ({ goto, click }) => {
        await goto('/code');
        throw new Error('clicked: ' + (await click('#banner', { optional: true })));
      }
      const signOut = async ({ goto, click }) => (await goto('/account'), click('#out'));
      export { signOut as finally };`,
      fails: /^clicked: false$/,
      check: hasSignedOut,
    },
    "a module's own finally works too": {
      journey: `export default ({ goto }) => goto('/down').finally(() => goto('/signed-out'))`,
      fails: /^HTTP status 500$/,
      check: ({ pages }) => (
        hasSignedOut(),
        assert.deepEqual(
          pages.map(({ status }) => status),
          [500],
        )
      ),
    },

    "an address's user stays with the agent": {
      journey: [{ goto: 'https://probe:made-up-9@shop.example.com/down?made-up#made-up' }],
      fails: /HTTP status 500/,
      check: tellsNothing,
    },
    'so do its path parameters, in pages, requests and errors': {
      journey: [{ goto: 'session?made-up' }, { expect: { url: '/in;id=made-up?made-up' } }],
      fails: /did not contain \/in .*shop.example.com\/app.js did not load/,
      check: tellsNothing,
    },
    'and what a recording types into a password field': {
      journey: [
        navigate('/echo'),
        { ...change('', 'Made up 8'), selectors: [['text/Made up 8'], ['#password']] },
        click('button', recorded.arrives('/account')),
      ],
      fails: /^step 3 \(click\): HTTP status 404$/,
      check: (visit) => (tellsNothing(visit), assert.match(visit.pages[1].url, /\/user\/\[redacted\]$/)),
    },
  },
  env,
);

for (const browsers of ['chromium', 'firefox']) {
  test(`in ${browsers}, finally runs after the deadline too, which names what did not answer`, async (t) => {
    const file = site.write(
      'late.yaml',
      JSON.stringify({ steps: [{ goto: '/never' }, { goto: '/down' }], finally: signOut }),
    );
    const prober = await startProber({
      target: site.url,
      trust: site.rootFile,
      browsers,
      journeys: file,
      timeout: '5s',
    });
    t.after(() => prober.stop());
    site.forget();
    const { error } = await prober.visit('late');
    assert.equal(error, `step 1 (goto): the visit did not end within 5 s; ${site.url}/never did not answer`);
    assert.deepEqual(site.requests, ['GET /never', 'GET /account', 'GET /slow', 'GET /signed-out']);
  });
}
