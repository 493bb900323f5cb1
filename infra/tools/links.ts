import { readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../process/child.ts';
import { cachedTool } from './cached.ts';
import { installTimeoutMs } from './toolbox.ts';
import { cargoTool } from './toolchains.ts';

export const linkTool = cargoTool('link', 'probes/link', 'firstflight-link');

/** For tests of the alert rules and /metrics. Unpacked, since installing Debian's package starts a Prometheus server. */
export const promtool = cachedTool({
  name: 'promtool',
  setting: 'FIRSTFLIGHT_PROMTOOL',
  file: 'promtool',
  key: () => 'debian',
  findElsewhere: async (toolbox) => toolbox.which('promtool'),
  obstacle: async (toolbox) => (toolbox.which('apt-get') ? undefined : 'It comes with Prometheus.'),
  make: (dir, toolbox) =>
    toolbox.exclusively('apt', async () => {
      const options = { cwd: dir, env: toolbox.env, timeoutMs: installTimeoutMs };
      if (process.getuid?.() === 0) await run('apt-get', ['-qq', 'update'], { ...options, mayFail: true });
      // Debian 13 gave it a package of its own.
      const own = await run('apt-get', ['-qq', 'download', 'promtool'], { ...options, mayFail: true });
      if (own.code !== 0) await run('apt-get', ['-qq', 'download', 'prometheus'], options);
      const archive = (await readdir(dir))[0]!;
      await run('dpkg-deb', ['-x', archive, 'files'], options);
      await rename(join(dir, 'files/usr/bin/promtool'), join(dir, 'promtool'));
      for (const rest of [archive, 'files']) await rm(join(dir, rest), { recursive: true });
    }),
});
