// The process of the store's jobs. It runs apart from `up`, so that a fault or a flood here cannot stall or end that.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { deserialize } from 'node:v8';
import { serveAnswer } from '../../infra/host/socket.ts';
import type { Config } from '../../model/config/index.ts';
import { rollupsJob } from '../../queries/rollups/scheduler.ts';
import { startJob } from '../../store/job.ts';
import { namingJob } from '../../store/naming/clients.ts';

export interface JobsLaunch {
  readonly config: Config;
  /** The Unix socket on which it reports the jobs' warnings. */
  readonly socket: string;
  /** The time that the last rounds get, once it is asked to stop. */
  readonly lastRoundMs: number;
}

const { config, socket, lastRoundMs } = deserialize(readFileSync(process.argv[2]!)) as JobsLaunch;
const stopRequested = once(process, 'SIGTERM');
const jobs = [namingJob(config), rollupsJob(config)].map((job) => startJob({ config, env: process.env }, job));
await serveAnswer(socket, async () => jobs.flatMap((job) => job.warnings()));
await stopRequested;
const deadline = AbortSignal.timeout(lastRoundMs);
for (const job of jobs) await job.stop(deadline);
process.exit();
