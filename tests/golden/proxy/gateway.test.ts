// The resources that `attach` and `detach` write for Envoy Gateway. tests/long puts the same kinds to a real one.
import assert from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { attachToGateway } from '../../../app/gateway/attach.ts';
import { detachFromGateway } from '../../../app/gateway/detach.ts';
import { loadConfig } from '../../../model/config/index.ts';
import { assertGolden, scratchDir } from '../../support/basics.ts';
import { firstflight } from '../../support/cli.ts';

const home = join(import.meta.dirname, 'gateway');

test('init and attach, for a class with an EnvoyProxy of its own', async () => {
  const [dir, input] = [scratchDir(), readFileSync(join(home, 'gateway.yaml'), 'utf8')];
  writeFileSync(join(dir, 'gateway.yaml'), input);
  const printed = [];
  for (const command of ['init --gateway gateway.yaml --hostname shop.example.com', 'attach --out out']) {
    const { code, stdout, stderr } = await firstflight(command.split(' '), { cwd: dir });
    assert.equal(code, 0, stderr);
    printed.push(stdout.replace(/^ {2}\S*firstflight /m, '  firstflight '));
  }
  const files = ['firstflight.yaml', 'out/1-store.yaml', 'out/2-pods.yaml', 'out/3-patch.yaml', 'out/way-out.sh'];
  const texts = files.map((file) => `==> ${file}\n${readFileSync(join(dir, file), 'utf8')}`);
  assertGolden(join(home, 'attach.golden'), [...printed, ...texts].join('\n').replaceAll(dir, '/DIR'));
  assert.equal(readFileSync(join(dir, 'gateway.yaml'), 'utf8'), input);

  const config = loadConfig(join(dir, 'firstflight.yaml'));
  const patch = readFileSync(join(dir, 'out/3-patch.yaml'), 'utf8');
  attachToGateway(loadConfig(join(dir, 'out/port-forward.yaml')), { out: join(dir, 'out'), image: 'firstflight' });
  assert.equal(readFileSync(join(dir, 'out/3-patch.yaml'), 'utf8'), patch);
  assert.equal(statSync(join(dir, 'out/2-pods.yaml')).mode & 0o777, 0o600);

  const out = join(dir, 'kept.yaml');
  await assert.rejects(
    detachFromGateway(config, { env: {} }, { keep: 'treatment', out }),
    /No pod vouches.*port-forward/s,
  );
  const { commands } = await detachFromGateway(config, { env: {} }, { keep: 'treatment', out, force: true });
  const steps = commands.join('\n');
  assertGolden(join(home, 'detach.golden'), `${steps}\n\n${readFileSync(out, 'utf8')}`);

  writeFileSync(join(dir, 'gateway.yaml'), input.replace('hostname: shop.example.com', "hostname: '*.example.com'"));
  await assert.rejects(
    detachFromGateway(config, { env: {} }, { keep: 'treatment', out }),
    /serves \*.example.com, so other sites'/,
  );
});

test('a command that cannot reach the pods says so, and does not use a store of its own', async () => {
  const dir = scratchDir();
  await firstflight(['init', '--gateway', join(home, 'gateway.yaml'), '--hostname', 'shop.example.com'], { cwd: dir });
  for (const command of ['rollout set 5', 'verdict', 'status', 'up']) {
    const { code, stderr } = await firstflight(command.split(' '), { cwd: dir });
    assert.deepEqual([code, /firstflight-web-0/.test(stderr)], [2, true], `${command}: ${stderr}`);
  }
  const { code, stderr } = await firstflight(['rollout', 'abort'], { cwd: dir });
  assert.equal(code, 1);
  assert.match(stderr, /no pod has heard.*kubectl --namespace shop delete envoypatchpolicy firstflight/s);
});
