import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { packageRoot, run } from '../../support/install.ts';
import { installFrom } from '../../support/installed.ts';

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
