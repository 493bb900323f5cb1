import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { packageRoot } from '../../infra/files.ts';
import { run } from '../../infra/process/child.ts';
import { certutil, chromium, clickhouse, collector, edgeModule, envoy, firefox } from '../../infra/tools/catalog.ts';
import { linkTool } from '../../infra/tools/links.ts';
import { scratchDir } from './basics.ts';
import { toolbox } from './tools.ts';

export { packageRoot, run };

export async function checkoutFiles() {
  const { stdout } = await run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    cwd: packageRoot,
  });
  return stdout.split('\0').filter(Boolean);
}

/** conda-forge's Node reads files from where it was installed, so this has the launcher do without micromamba. */
async function portableNode() {
  const bin = scratchDir();
  writeFileSync(join(bin, 'micromamba'), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
  const others = process.env.PATH.split(':').filter((dir) => !dir.startsWith(toolbox.cacheDir));
  const env = {
    ...process.env,
    PATH: [bin, ...others].join(':'),
    // The runner's startup snapshot fits only the runner's Node.
    NODE_OPTIONS: undefined,
    FIRSTFLIGHT_CACHE: join(toolbox.cacheDir, 'without-conda'),
  };
  const launcher = join(packageRoot, 'infra/launcher/with-node');
  return (await run(launcher, ['node', '-p', 'process.execPath'], { env, timeoutMs: 300_000 })).stdout.trim();
}

/**
 * Runs commands without root. Under root that is `nobody`, with a copy of the tool cache and no compiler: a package
 * whose sources hashed differently from the checkout's would fail to find its tools there.
 */
export async function ordinaryUser() {
  const tools = [envoy, collector, clickhouse, edgeModule, linkTool, chromium, firefox, certutil];
  const paths = await Promise.all(tools.map((tool) => toolbox.ensure(tool)));
  if (process.getuid() !== 0) return { run, own: async () => {} };

  const home = scratchDir();
  chmodSync(home, 0o755);
  const [cache, bin] = [join(home, '.cache/firstflight'), join(home, 'bin')];
  for (const dir of [cache, bin]) mkdirSync(dir, { recursive: true });
  const own = (dir: string) => run('chown', ['-R', '65534:65534', dir]);
  await own(home);
  for (const dir of paths.filter((path) => path.startsWith(toolbox.cacheDir)).map(dirname)) {
    await run('sh', ['-c', 'cp -al "$0" "$1" 2>/dev/null || cp -aT "$0" "$1"', dir, join(cache, basename(dir))]);
  }
  await run('cp', [await portableNode(), bin]);

  const env = { HOME: home, PATH: `${bin}:/usr/local/bin:/usr/bin:/bin` };
  const drop = ['--reuid=65534', '--regid=65534', '--clear-groups'];
  return { own, run: (command, args, options) => run('setpriv', [...drop, command, ...args], { ...options, env }) };
}
