import { choices, clients, grid, networks, traffic } from './compare.ts';
import { health } from './health.ts';
import { certificates, probes } from './monitor.ts';
import { stages, verdict } from './rollout.ts';

/** What the dashboard and the report are drawn from. */
export const views = { verdict, stages, traffic, clients, networks, grid, choices, probes, certificates, health };

export type ViewName = keyof typeof views;
export type ViewData<Name extends ViewName> = Awaited<ReturnType<(typeof views)[Name]>>;
