import { readDecidedStage } from '../../../experiment/stages/sync.ts';
import { whileStoreAnswers } from '../../../store/watchdog.ts';
import { browsers } from './browsers.ts';
import { certificates } from './certificates.ts';
import { choices, clients, grid, networks, traffic } from './compare.ts';
import { health } from './health.ts';
import { probeChoices, probes } from './monitor.ts';
import { probesNow } from './monitor-now.ts';
import { failures, stages, verdict } from './rollout.ts';
import type { View, ViewContext, ViewFilters } from './view.ts';

/** The id of the stage in force. Pages poll it, to learn soon of a new stage, or that they can no longer refresh. */
const pulse: View<number> = async ({ admin, config }, _filters, signal) =>
  (await readDecidedStage(config, admin, signal))?.stage ?? 0;

/** What the dashboard and the report are drawn from. */
export const views = {
  verdict,
  failures,
  stages,
  traffic,
  clients,
  networks,
  grid,
  choices,
  browsers,
  probes,
  'probes-now': probesNow,
  'probe-choices': probeChoices,
  certificates,
  health,
  pulse,
};

export type ViewName = keyof typeof views;
export type ViewData<Name extends ViewName> = Awaited<ReturnType<(typeof views)[Name]>>;

/** These have deadlines of their own, and answer without the store. */
const standalone: readonly ViewName[] = ['health', 'certificates'];

export function loadView(
  name: ViewName,
  context: ViewContext,
  filters: ViewFilters,
  signal?: AbortSignal,
): Promise<unknown> {
  const load = (signal?: AbortSignal): Promise<unknown> => views[name](context, filters, signal);
  return standalone.includes(name) ? load(signal) : whileStoreAnswers(context.admin, load, signal);
}
