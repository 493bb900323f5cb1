import { packagePath } from '../../infra/files.ts';
import { run } from '../../infra/process/child.ts';

export const launcher = packagePath('firstflight');

/** Runs the command line as a user does. Gives `{ code, stdout, stderr }`, whatever the exit code. */
export function firstflight(
  args: string[],
  options: { cwd?: string; env?: object; input?: string; timeoutMs?: number; wrap?: string[] } = {},
) {
  const [command, ...words] = [...(options.wrap ?? []), launcher, ...args];
  return run(command, words, {
    timeoutMs: 300_000,
    ...options,
    env: { ...process.env, ...options.env },
    mayFail: true,
  });
}
