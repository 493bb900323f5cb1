import { nameClients } from '../../enrich/clients.ts';
import type { Job } from '../job.ts';

export default { everyMs: 2000, run: ({ store, stopping }) => nameClients(store, stopping) } satisfies Job;
