import type { EdgeStatus } from './status.ts';

/** The ways in which an edge that runs may still fail its visitors. They are in `status` and in each heartbeat. */
export type EdgeVitals = Pick<EdgeStatus, 'upstream_failing' | 'descriptors' | 'withheld'>;
