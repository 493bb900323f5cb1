import { readKnownStages } from '../../../experiment/stages/sync.ts';
import { attemptStartOf } from '../../../model/split.ts';
import type { ViewContext } from './view.ts';

/** When the present attempt began, if an earlier one was set aside. */
export async function attemptStart({ admin, config }: ViewContext, signal?: AbortSignal): Promise<Date | undefined> {
  const since = attemptStartOf(await readKnownStages(config, admin, signal));
  return since ? new Date(since) : undefined;
}
