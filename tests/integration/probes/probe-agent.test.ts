import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { after, test } from 'node:test';
import { freePort } from '../../../infra/process/ports.ts';
import { chromium } from '../../../infra/tools/catalog.ts';
import { eventually } from '../../support/basics.ts';
import { launcher } from '../../support/cli.ts';
import { browsersOf, startHttpsSite } from '../../support/probes.ts';
import { toolbox } from '../../support/tools.ts';

const site = await startHttpsSite({});
after(() => site.stop());
const target = ['--target', site.url, '--trust', site.rootFile];

test('a browser that no longer starts turns its journey red', async (t) => {
  const wrapper = site.write('browser.sh', `#!/bin/sh\nexec ${await toolbox.ensure(chromium)} "$@"\n`);
  chmodSync(wrapper, 0o755);
  const metrics = `127.0.0.1:${await freePort()}`;
  const agent = spawn(launcher, ['probe', ...target, '--interval', '1s', '--metrics-listen', metrics], {
    cwd: site.dir,
    env: { ...process.env, FIRSTFLIGHT_CHROMIUM: wrapper },
    stdio: 'ignore',
  });
  t.after(() => agent.kill());
  const reads = (value: number) =>
    eventually(async () => {
      const page = await (await fetch(`http://${metrics}/metrics`)).text();
      assert.match(page, new RegExp(`^probe_success\\{.*probe="journey".*\\} ${value}$`, 'm'));
    }, 200_000);
  await reads(1);
  site.write('browser.sh', '#!/bin/sh\nexit 1\n');
  process.kill(browsersOf(agent.pid).processes.find(({ isMain }) => isMain).pid, 'SIGKILL');
  await reads(0);
});
