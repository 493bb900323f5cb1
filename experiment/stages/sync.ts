// Keeps this machine's stages and the store's alike. Stages never change, so that is a union of two sets.
import { attemptStartOf, byPrecedence, isDecided, type Stage, stageSchema } from '../../model/split.ts';
import { CheckError } from '../../model/errors.ts';
import { readSql } from '../../model/sql.ts';
import { oneThread, type Store } from '../../model/store.ts';
import { StatementError } from '../../store/client.ts';
import { isRetreat } from './stages.ts';
import { localStages, type RolloutHome, saveStage } from './split-file.ts';

/** Where a login may read the stages. */
export type StagesTable = 'stages' | 'rollout_history';
type Named = Pick<Stage, 'stage' | 'time'>;

/** How long an edge's start or a command waits for the store. */
export const storeDeadlineMs = 4000;

const publishSql = readSql(import.meta, 'publish');

async function storedStages(config: RolloutHome, store: Store, signal?: AbortSignal): Promise<Stage[]> {
  const rows = await store.rows<unknown>(
    'SELECT * FROM rollout_history WHERE experiment = {experiment:String}',
    { experiment: config.experiment.name },
    { signal },
  );
  // A row that this version cannot read must not keep the next abort from the edges.
  return rows.flatMap((row) => stageSchema.safeParse(row).data ?? []);
}

async function publish(store: Store, stage: Stage, signal: AbortSignal): Promise<void> {
  const values = {
    ...stage,
    percents: JSON.stringify(stage.percents),
    ranges: JSON.stringify(stage.ranges ?? null),
    evidence_since: stage.evidence_since ?? '',
  };
  const more = [
    ...(stage.ranges ? [['ranges', '{ranges:String}']] : []),
    ...(stage.forced.length > 0 ? [['forced', '{forced:Array(String)}']] : []),
  ];
  const withMore = (sql: string, place: 0 | 1): string =>
    sql.replace('/* MORE */', more.map((one) => `, ${one[place]}`).join(''));
  const sql = withMore(withMore(publishSql, 0), 1);
  try {
    await store.run(sql, { ...values, table: 'stages' }, { signal });
  } catch (error) {
    if (!(error instanceof StatementError && error.type === 'ACCESS_DENIED')) throw error;
    // The login may be one that can only abort.
    if (isDecided(stage) && !isRetreat(stage))
      throw new CheckError('this login can publish an abort, and no other decision');
    await store.run(sql, { ...values, table: 'limited_stages' }, { signal });
  }
}

/** Copies what either side lacks. Throws if the store does not answer in time. */
export async function syncStages(config: RolloutHome, store: Store, deadlineMs = storeDeadlineMs): Promise<void> {
  const signal = AbortSignal.timeout(deadlineMs);
  const stored = await storedStages(config, store, signal);
  const local = localStages(config);
  // Highest first: neither an edge here nor one elsewhere may pass through an old raise on its way to an abort.
  for (const stage of lacking(local, stored).sort(byPrecedence).reverse()) saveStage(config, stage);
  const unpublished = lacking(stored, local).sort(byPrecedence).reverse();
  // Aborts go before all else, since the store may refuse the rest.
  for (const stage of unpublished.sort((a, b) => Number(isRetreat(b)) - Number(isRetreat(a))))
    await publish(store, stage, signal);
}

/** As `syncStages`, for an edge that asks every second: the names alone cost the store far less. */
export async function followStages(config: RolloutHome, store: Store, table: StagesTable): Promise<void> {
  const stored = await store.rows<Named>(
    `SELECT stage, time FROM ${table} WHERE experiment = {experiment:String}`,
    { experiment: config.experiment.name },
    { signal: AbortSignal.timeout(storeDeadlineMs), settings: oneThread },
  );
  const local = localStages(config);
  if (lacking(local, stored).length + lacking(stored, local).length > 0) await syncStages(config, store);
}

function lacking<Offered extends Named>(held: readonly Named[], offered: readonly Offered[]): Offered[] {
  const times = new Map<number, number>();
  for (const { stage, time } of held) times.set(stage, Math.max(times.get(stage) ?? -1, Date.parse(time)));
  // A config's stage comes back, with a later time, when an edit is undone.
  return offered.filter(({ stage, time }) => (times.get(stage) ?? -1) < Date.parse(time));
}

/** The stages that the store and this machine know, some of them twice. Writes nothing. */
export async function readKnownStages(config: RolloutHome, store: Store, signal?: AbortSignal): Promise<Stage[]> {
  return [...(await storedStages(config, store, signal)), ...localStages(config)];
}

/** The decision in force according to the store and this machine together. Writes nothing. */
export async function readDecidedStage(
  config: RolloutHome,
  store: Store,
  signal?: AbortSignal,
): Promise<Stage | undefined> {
  const stages = await readKnownStages(config, store, signal);
  const inForce = stages.filter(isDecided).sort(byPrecedence).at(-1);
  return inForce && { ...inForce, evidence_since: attemptStartOf(stages) };
}
