// The package as users get it: outside the checkout, in a path with spaces, run by an ordinary user.
import assert from 'node:assert/strict';
import { chmodSync, cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { before, test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { checkoutFiles, ordinaryUser, packageRoot, run } from '../../support/install.ts';

const slow = { timeoutMs: 540_000 };
let user;
before(async () => (user = await ordinaryUser()));

async function installFrom(spec: string) {
  const parent = scratchDir();
  chmodSync(parent, 0o755);
  const dir = join(parent, 'my site (new)');
  mkdirSync(dir);
  writeFileSync(join(dir, 'package.json'), '{}');
  await run('npm', ['install', '--prefer-offline', '--no-audit', '--allow-git=all', spec], { cwd: dir, ...slow });
  await user.own(dir);
  const listing = async () => (await run('find', ['node_modules', '-printf', '%p %s %T@\n'], { cwd: dir })).stdout;
  const installed = await listing();
  return {
    dir,
    firstflight: (...args: string[]) =>
      user.run('node_modules/.bin/firstflight', args, { cwd: dir, mayFail: true, ...slow }),
    assertUntouched: async () => assert.ok((await listing()) === installed, 'something was written in node_modules'),
  };
}

test('from the tarball, the demo has real browsers compare the arms', async () => {
  const out = scratchDir();
  const { stdout: tarball } = await run('npm', ['pack', '--silent', '--pack-destination', out], { cwd: packageRoot });
  const { dir, firstflight, assertUntouched } = await installFrom(join(out, tarball.trim()));

  const { code, stdout, stderr } = await firstflight('demo', '--json');
  assert.equal(code, 0, stderr);
  const { handshakes, browsers, report, config } = JSON.parse(stdout);
  assert.equal(browsers.failed, 0);
  const probes = handshakes.filter(({ source }) => source === 'probe');
  assert.deepEqual([...new Set(probes.map(({ arm }) => arm))].sort(), ['control', 'treatment']);
  assert.ok(probes.every(({ client, p50_us, p95_us }) => client && p50_us > 0 && p95_us >= p50_us));
  assert.equal(
    probes.reduce((sum, { full }) => sum + full, 0),
    browsers.visits,
  );
  assert.equal(
    probes.reduce((sum, { full, resumed }) => sum + full + resumed, 0),
    browsers.pages,
  );
  assert.match(readFileSync(join(dir, report), 'utf8'), /<svg|<script/);

  const keys =
    "SELECT DISTINCT arm, cert_key FROM handshakes WHERE user_agent LIKE '%Chrome%' AND source = 'probe' AND NOT resumed ORDER BY arm";
  const answer = await firstflight('--config', config, 'sql', keys, '--format', 'TSV');
  assert.equal(answer.stdout, 'control\tRSA-2048\ntreatment\tECDSA-P256\n', answer.stderr);
  await assertUntouched();
});

test('from a git URL, the demo backs out of a rollout that breaks a client', async () => {
  const repository = scratchDir();
  for (const file of await checkoutFiles()) {
    if (!existsSync(join(packageRoot, file))) continue;
    mkdirSync(dirname(join(repository, file)), { recursive: true });
    cpSync(join(packageRoot, file), join(repository, file));
  }
  const commit =
    'git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm snapshot';
  await run('sh', ['-c', commit], { cwd: repository });
  const { firstflight, assertUntouched } = await installFrom(`git+file://${repository}`);

  const { code, stdout, stderr } = await firstflight('demo', '--scenario', 'broken-client', '--json');
  assert.equal(code, 0, stderr);
  assert.equal(JSON.parse(stdout).verdict.decision, 'rollback');
  await assertUntouched();
});
