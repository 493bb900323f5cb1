// `probe --target` on somebody else's site, with no config and no stack.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { after, test } from 'node:test';
import { eventually } from '../../support/basics.ts';
import { firstflight, launcher } from '../../support/cli.ts';
import { browsersOf, startHttpsSite } from '../../support/probes.ts';

const site = await startHttpsSite({ '/hangs': () => {} });
after(() => site.stop());
const target = ['--target', site.url, '--trust', site.rootFile];
const probe = (...args: string[]) => firstflight(['probe', '--once', ...args], { cwd: site.dir });

test('a healthy site passes, and nothing is claimed about an edge', async () => {
  const { code, stdout, stderr } = await probe(...target, '--budget', 'tls=1m', '--json');
  assert.equal(code, 0, stdout + stderr);
  const { result, groups, certificates } = JSON.parse(stdout);
  assert.deepEqual([result, groups.length, groups[0].arm, groups[0].observed], ['passed', 1, null, null]);
  assert.equal(groups[0].budgets[0].exceeded, false);
  assert.equal(certificates[0].ok, true);
});

test('an exceeded budget exits 1', async () => {
  site.delayMs = 200;
  const { code, stdout } = await probe(...target, '--budget', 'tls=150ms').finally(() => (site.delayMs = 0));
  assert.equal(code, 1);
  assert.match(
    stdout,
    /OVER BUDGET page, chromium: tls of page 1 took [\d.]+ ms at the median; the budget is 150.0 ms/,
  );
});

test('a failed journey exits 1, and names its step and screenshot', async () => {
  site.write('short.yaml', 'probes: { step_timeout: 500ms }');
  site.write('sale.yaml', 'steps:\n  - goto: /shop\n  - expect: { text: Sale }\n');
  const { code, stdout } = await probe(...target, '--journey', 'sale.yaml', '--config', 'short.yaml');
  assert.equal(code, 1);
  assert.match(stdout, /FAILED sale, chromium: step 2 \(expect\): the page did not show "Sale" within 0.5 s/);
  assert.ok(existsSync(/screenshot: (.*)/.exec(stdout)[1]));
});

test('a visit ends at its deadline', async () => {
  const { code, stdout } = await probe('--target', `${site.url}/hangs`, '--trust', site.rootFile, '--timeout', '2s');
  assert.equal(code, 1);
  assert.match(stdout, /the visit did not end within 2 s/);
});

test('a browser that hangs is replaced', async () => {
  site.write(
    'freeze.mjs',
    `import { existsSync, readFileSync, writeFileSync } from 'node:fs';
    export default async ({ goto }) => {
      if (existsSync('frozen')) throw new Error('a new browser');
      writeFileSync('frozen', '');
      process.kill(parseInt(readFileSync('/proc/thread-self/children', 'utf8')), 'SIGSTOP');
      await goto('/');
    };`,
  );
  const { stdout } = await probe(...target, '--journey', 'freeze.mjs', '--visits', '2', '--timeout', '1s', '--json');
  const errors = JSON.parse(stdout).failures.map(({ error }) => error);
  assert.deepEqual(errors, ['the visit did not end within 1 s', 'a new browser']);
});

test('bad input exits 2 and names the cause', async () => {
  site.write('empty.mjs', 'export const nothing = 1;');
  const cases: [string[], RegExp][] = [
    [[], /nothing to probe/],
    [['--target', 'http://localhost'], /https:\/\/ URL/],
    [[...target, '--journey', 'shoping-cart'], /shopping-cart, financial-institution/],
    [[...target, '--journey', 'empty.mjs'], /must export a function by default/],
    [[...target, '--budget', 'tls=150'], /such as tls=150ms/],
    [[...target, '--trust', 'empty.mjs'], /not a certificate/],
  ];
  for (const [args, message] of cases) {
    const { code, stderr } = await probe(...args);
    assert.match(stderr, message);
    assert.equal(code, 2);
  }
});

for (const [browsers, network] of [
  ['chromium,firefox', 'real'],
  ['chromium', 'fibre'],
])
  test(`an agent on the ${network} network that is killed with SIGKILL leaves no browser and no profile`, async () => {
    const args = ['probe', ...target, '--browser', browsers, '--network', network];
    const agent = spawn(launcher, args, { cwd: site.dir, stdio: ['ignore', 'pipe', 'ignore'] });
    let output = '';
    agent.stdout.on('data', (chunk) => (output += chunk));
    try {
      await eventually(() => assert.match(output, /ok, TLS ms/), 300_000);
      assert.equal(browsersOf(agent.pid).profiles.length, browsers.split(',').length);
    } finally {
      agent.kill('SIGKILL');
    }
    await eventually(() => assert.deepEqual(browsersOf(agent.pid), { profiles: [], processes: [] }));
  });
