import { nameClients } from './clients.ts';
import type { Job } from '../job.ts';

/** Whatever builds a rollup names the clients itself first. */
const busyRestMs = 90_000;

export default {
  everyBatches: 3,
  run: ({ store, stopping }) => nameClients(store, stopping, busyRestMs),
} satisfies Job;
