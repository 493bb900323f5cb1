// Two applications that others wrote, behind the edge, with the journeys that the docs give for them.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { packagePath } from '../../infra/files.ts';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { djangoApps } from '../../infra/tools/django-apps.ts';
import { python } from '../../infra/tools/edge.ts';
import { scratchDir } from './basics.ts';
import { recorded } from './journey-cases.ts';
import { startUp } from './stack.ts';
import { toolbox } from './tools.ts';

const { navigate, arrives, waitFor } = recorded;
/** The Recorder gives an element's accessible name first, where it has one of its own. */
const on = (css: string, name?: string) => ({
  selectors: [...(name ? [[`aria/${name}`]] : []), [css], [`pierce/${css}`]],
});
const click = (css: string, name: string | undefined, more: object) =>
  recorded.click(css, { ...on(css, name), offsetX: 12, offsetY: 9, ...more });
const change = (css: string, value: string, more = {}) => recorded.change(css, value, { ...on(css), ...more });
const enter = (path: string) => [
  { type: 'keyDown', target: 'main', key: 'Enter', ...arrives(path) },
  { type: 'keyUp', target: 'main', key: 'Enter' },
];
const window = {
  type: 'setViewport',
  width: 1200,
  height: 800,
  deviceScaleFactor: 1,
  isMobile: false,
  hasTouch: false,
  isLandscape: false,
};

/** Written in the Recorder's format, as of another copy of each site. */
const recordings = {
  shop: {
    steps: [
      window,
      navigate('/catalogue/'),
      change('#id_q', 'aeroplanes'),
      ...enter('/search/?q=aeroplanes'),
      click('.product_pod h3 a', undefined, arrives('/catalogue/paper-aeroplanes_1/')),
      click('#add_to_basket_form button', 'Add to cart', arrives('/catalogue/paper-aeroplanes_1/')),
      click('.alertinner a[href="/checkout/"]', 'Checkout now', arrives('/checkout/')),
      change('#id_username', 'probe@example.com'),
      click('form.card button', 'Continue', arrives('/checkout/shipping-address/')),
      ...Object.entries({
        first_name: 'Synthetic',
        last_name: 'Probe',
        line1: '1 Test Road',
        line4: 'London',
        postcode: 'N1 9GU',
      }).map(([field, value]) => change(`#id_${field}`, value)),
      click('#new_shipping_address button', 'Continue', arrives('/checkout/payment-details/')),
      click('#view_preview', 'Continue', arrives('/checkout/preview/')),
      waitFor('#place-order'),
    ],
    finally: [
      navigate('/basket/'),
      click('a[data-behaviours~=remove]', 'Remove', { optional: true }),
      waitFor('.basket-items', { visible: false }),
    ],
  },
  bank: {
    steps: [
      window,
      navigate('/accounts/login/'),
      click('#id_login', 'Username:', {}),
      change('#id_login', 'probe'),
      { type: 'keyDown', target: 'main', key: 'Tab' },
      { type: 'keyUp', target: 'main', key: 'Tab' },
      change('#id_password', 'made-up password 7'),
      click('form button', 'Sign In[role="button"]', arrives('/accounts/2fa/authenticate/')),
      change('#id_code', '123456', { totp: 'BANK_TOTP_KEY' }),
      ...enter('/accounts/email/'),
    ],
    finally: [
      { type: 'navigate', url: `${recorded.origin}/accounts/logout/` },
      click("form[action$='/logout/'] button", 'Sign Out[role="button"]', {
        optional: true,
        ...arrives('/accounts/login/'),
      }),
    ],
  },
};

export async function startDjangoApp(app: 'shop' | 'bank') {
  const env = { ...process.env, PYTHONPATH: dirname(await toolbox.ensure(djangoApps)) };
  const script = packagePath('tests/support/django-site.py');
  const child = spawnChild(await toolbox.ensure(python), [script, app, scratchDir()], { env });
  let log = '';
  child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-3000)));
  const [port] = await Promise.race([once(child.stdout, 'data'), once(child, 'close').then(() => [])]);
  if (!port) throw new Error(`${app} did not start:\n${log}`);
  const upstream = `http://127.0.0.1:${parseInt(port)}`;
  const secrets = {
    BANK_PASSWORD: 'made-up password 7',
    BANK_TOTP_KEY: 'otpauth://totp/bank?secret=GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ&period=2',
  };
  const stack = await startUp({ edge: { upstream }, probes: { step_timeout: '10s' } }, { env: secrets });

  // The bank's journey is the manual's example.
  const docs = readFileSync(
    packagePath(app === 'bank' ? 'docs/journeys.md' : 'tests/fixtures/shop-journey.yaml'),
    'utf8',
  );
  const files = { yaml: join(stack.dir, `${app}.yaml`), recording: join(stack.dir, 'recording.json') };
  writeFileSync(files.yaml, new RegExp(`^name: ${app}\n[^\`]*`, 'm').exec(docs)[0]);
  writeFileSync(files.recording, JSON.stringify({ title: app, ...recordings[app] }));
  return {
    stack,
    files,
    breakWith: (name: string) => fetch(`${upstream}/test/break/${name}`),
    state: async (): Promise<any> => (await fetch(`${upstream}/test/state`)).json(),
    stop: () => Promise.all([stack.stop(), stopChild(child, 5000)]),
  };
}
