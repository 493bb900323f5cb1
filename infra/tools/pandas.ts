// pandas, for the test of the recipe in docs/sql.md.
import { run } from '../process/child.ts';
import { cachedTool } from './cached.ts';
import { pip } from './debian.ts';
import { installTimeoutMs } from './toolbox.ts';
import { firstObstacle } from './toolchains.ts';

const version = '3.1.2';
const packages = [`pandas==${version}`, 'numpy==2.4.6', 'python-dateutil==2.9.0.post0', 'six==1.17.0'];

/** The package's folder. Its parent goes on PYTHONPATH. */
export const pandas = cachedTool({
  name: 'pandas',
  setting: 'FIRSTFLIGHT_PANDAS',
  file: 'pandas',
  key: () => version,
  obstacle: (toolbox) => firstObstacle(toolbox, pip),
  async make(dir, toolbox) {
    const args = ['install', '-q', '--no-deps', '--no-compile', '--only-binary=:all:', '--target', dir, ...packages];
    await run(await toolbox.ensure(pip), args, { env: toolbox.env, timeoutMs: installTimeoutMs });
  },
});
