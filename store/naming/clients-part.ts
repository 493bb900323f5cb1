import type { Part } from '../../infra/host/part.ts';
import { startJob } from '../job.ts';
import { nameClients } from './clients.ts';

/** The rest on a busy store. It can be long, since whatever builds a rollup first names the clients itself. */
const busyRestMs = 90_000;

/** Gives each new User-Agent its family, version and device. */
export const clientsPart: Part = {
  name: 'clients',
  role: 'store',
  start: async (context) =>
    startJob(context, 'clients', 3, (store, stopping) => nameClients(store, stopping, busyRestMs)),
};
