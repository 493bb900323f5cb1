import { nameClients } from '../../enrich/clients.ts';
import type { Job } from '../job.ts';

export default { everyBatches: 2, run: ({ store, stopping }) => nameClients(store, stopping) } satisfies Job;
