// Asks this machine's edge what it serves, since the store hears of new certificates only some seconds later.
import { readStatus } from '../../infra/host/status.ts';
import type { Config } from '../../model/config/index.ts';
import { servedSchema } from '../../model/split.ts';
import type { Servings } from '../stages/servings.ts';

const answersWithinMs = 3000;

/** Gives a test of whether the store's evidence is out of date: the edge serves something else, or is starting. */
export async function askLocalEdge(config: Config, experiment: string): Promise<(servings: Servings) => boolean> {
  const status = await readStatus(config, answersWithinMs).catch(() => undefined);
  if (!status?.roles.includes('edge') || experiment !== config.experiment.name) return () => false;
  const served = servedSchema.safeParse((status.edge?.split as { served?: unknown } | undefined)?.served).data;
  if (!served) return () => status.phase === 'starting';
  return (servings) =>
    Object.entries(served.arms).some(([arm, own]) => own.has_clients && servings.isOutdatedBy(arm, own.id));
}
