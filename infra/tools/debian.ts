import { run } from '../process/child.ts';
import { installTimeoutMs, type Tool } from './toolbox.ts';

let indexIsFresh = false;

/** A program from PATH, installed from Debian's packages where this process is root. `commands` are its names. */
export function debianTool(name: string, packages: readonly string[], commands: readonly string[] = [name]): Tool {
  const install = `apt-get install -y ${packages.join(' ')}`;
  return {
    name,
    setting: `FIRSTFLIGHT_${name.toUpperCase().replace(/\W/g, '_')}`,
    find: async (toolbox) => toolbox.which(...commands),
    async obstacle(toolbox) {
      if (!toolbox.which('apt-get')) return `Install it with this system's package manager. On Debian: sudo ${install}`;
      return process.getuid?.() === 0 ? undefined : `Installing it needs root. Run: sudo ${install}`;
    },
    install: (toolbox) =>
      toolbox.exclusively('apt', async () => {
        const options = { env: { ...toolbox.env, DEBIAN_FRONTEND: 'noninteractive' }, timeoutMs: installTimeoutMs };
        const apt = ['-qq', '-o', 'DPkg::Lock::Timeout=600'];
        // Finishes an install that was interrupted.
        await run('dpkg', ['--configure', '-a'], { ...options, mayFail: true });
        if (!indexIsFresh) await run('apt-get', [...apt, 'update'], options);
        indexIsFresh = true;
        await run('apt-get', [...apt, 'install', '-y', '--no-install-recommends', ...packages], options);
      }),
  };
}

export const pip = debianTool('pip', ['python3-pip'], ['pip3', 'pip']);
