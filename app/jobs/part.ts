import { join } from 'node:path';
import { serialize } from 'node:v8';
import { packagePath, writeAtomically } from '../../infra/files.ts';
import type { Part } from '../../infra/host/part.ts';
import { readAnswer } from '../../infra/host/socket.ts';
import { supervise } from '../../infra/host/supervisor.ts';
import { nodeCommand } from '../../infra/process/child.ts';
import { CheckError } from '../../model/errors.ts';
import type { JobsLaunch } from './main.ts';

const answerWithinMs = 8000;
/** The time for the jobs' last rounds. The process gets one second more, in which it cancels its statements. */
const lastRoundMs = 9000;

/** Supervises the process that names clients and builds the rollups. */
export const jobsPart: Part = {
  name: 'jobs',
  role: 'store',
  uses: ({ store, collector, verdict }) => [store, collector.batch_interval, verdict.stale_after],
  async start(context) {
    const { config, layout, env } = context;
    const [socket, logFile] = [join(context.socketDir, 'jobs.sock'), join(layout.logs, 'jobs.log')];
    // A restarted process gets the config that `up` runs with, whatever the file says by then.
    const launchFile = join(layout.root, 'jobs', 'launch.v8');
    writeAtomically(launchFile, serialize({ config, socket, lastRoundMs } satisfies JobsLaunch));

    const ask = (): Promise<string[] | undefined> =>
      readAnswer<string[]>(socket, answerWithinMs).catch(() => {
        throw new CheckError('the process that names clients and builds rollups does not answer', `See ${logFile}`);
      });
    const supervised = await supervise({
      name: 'jobs',
      ...nodeCommand(packagePath('app/jobs/main.ts'), launchFile),
      env,
      logFile,
      ready: async () => (await ask()) !== undefined,
      stopTimeoutMs: lastRoundMs + 1000,
      notify: (message) => context.progress(message),
    });
    return {
      process: () => supervised.status(),
      // While the process is down, its state says so.
      report: async () => ({ warnings: (await ask()) ?? [] }),
      stop() {
        // Starts the deadline that all parts share, so that waiting here for a frozen store counts against it.
        context.lastRoundDeadline();
        return supervised.stop();
      },
    };
  },
};
