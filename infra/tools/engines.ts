// Releases of ClickHouse other than the embedded one, for the tests. They come from chDB's Python package.
import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { run } from '../process/child.ts';
import { cachedTool, verifyDownload } from './cached.ts';
import { pip } from './debian.ts';
import { installTimeoutMs, type Tool } from './toolbox.ts';
import { firstObstacle } from './toolchains.ts';

function engine(name: string, version: string, sha256: string): Tool {
  return cachedTool({
    name: `clickhouse-${name}`,
    setting: `FIRSTFLIGHT_CLICKHOUSE_${name.toUpperCase()}`,
    file: 'chdb/_chdb.abi3.so',
    key: () => version,
    obstacle: (toolbox) => firstObstacle(toolbox, pip),
    async make(dir, toolbox) {
      const options = { cwd: dir, env: toolbox.env, timeoutMs: installTimeoutMs };
      const args = ['download', '-q', '--no-deps', '--only-binary=:all:', `chdb-core==${version}`];
      await run(await toolbox.ensure(pip), args, options);
      const wheel = join(dir, (await readdir(dir))[0]!);
      await verifyDownload(wheel, 'sha256', Buffer.from(sha256, 'hex'));
      await run('python3', ['-m', 'zipfile', '-e', wheel, '.'], options);
      await rm(wheel);
    },
  });
}

export const otherEngines = {
  /** The oldest release that firstflight accepts. */
  lts: engine('lts', '26.3.0', '2b91a47a69db1185908f51aebdb32d1258cf7c0646e7dc6be3d2922cb694e3ad'),
  newest: engine('newest', '26.11.1', 'e24887b441f980f31b62d72b9894901ec756335af5ff7191ab17de368e57ff16'),
};
