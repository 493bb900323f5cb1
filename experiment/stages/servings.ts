// Which stages served what the edges serve now. Only those are evidence about it.
import { type ArmServed, type Served, servedSchema } from '../../model/split.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';

/**
 * What an edge has reported that it served in a stage. The times are those at which its heartbeats reached the store.
 */
export interface Announcement {
  readonly stage: number;
  readonly edge: string;
  readonly served: Served;
  readonly firstMs: number;
  readonly lastMs: number;
}

export interface Servings {
  /** Whether the stage's connections say anything about what is served now. */
  counts(stage: number): boolean;
  /** As `cert_key` has them. Empty if no edge has said. */
  keyTypes(arm: string): string[];
  /** Whether the evidence on `arm` is about something else than what has this id. */
  isOutdatedBy(arm: string, id: string): boolean;
  /** Why no evidence can lead to `advance` at the moment. */
  readonly waiting: readonly string[];
  readonly notes: readonly string[];
}

/** An edge is taken to run if it was heard from within this of the last one that was: several heartbeats. */
const runningWithinMs = 30_000;
const announcementsSql = readSql(import.meta, 'announcements');

interface ArmAnnouncement extends ArmServed {
  readonly arm: string;
  readonly edge: string;
}

const armsOf = ({ served, edge }: Announcement): ArmAnnouncement[] =>
  Object.entries(served.arms).map(([arm, own]) => ({ ...own, arm, edge }));
const inUse = (announcement: Announcement): ArmAnnouncement[] => armsOf(announcement).filter((own) => own.has_clients);
const lastOfEach = <T>(all: readonly T[], key: (one: T) => string): T[] => [
  ...new Map(all.map((one) => [key(one), one])).values(),
];

/** `announced` is in order of `lastMs`. */
export function servingsOf(announced: readonly Announcement[]): Servings {
  // Each arm is known by its family, once any edge has named that for its id.
  const families = new Map(
    announced.flatMap(armsOf).flatMap(({ id, family }) => (family ? [[id, family] as const] : [])),
  );
  const familyOf = (id: string): string => families.get(id) ?? id;
  const all = announced.map(({ served, ...rest }) => {
    const arms = Object.entries(served.arms).map(([arm, own]) => [arm, { ...own, id: familyOf(own.id) }] as const);
    return { ...rest, served: { ...served, arms: Object.fromEntries(arms) } };
  });
  const running = lastOfEach(all, ({ edge }) => edge).filter(
    ({ lastMs }) => lastMs > all.at(-1)!.lastMs - runningWithinMs,
  );
  const live = lastOfEach(running.flatMap(inUse), ({ arm, id }) => `${arm} ${id}`);
  // After a rollback, the verdict is still about what the arm served while it had clients.
  const resting = lastOfEach(all.flatMap(inUse), ({ arm }) => arm).filter(
    (own) => !live.some(({ arm }) => arm === own.arm),
  );
  const present = Map.groupBy([...live, ...resting], ({ arm }) => arm);
  const differs = (arm: string, id: string): boolean => present.get(arm)?.every((own) => own.id !== id) ?? false;
  const isOutdated = ({ arm, id }: ArmAnnouncement): boolean => differs(arm, id);

  const byStage = Map.groupBy(all, ({ stage }) => stage);
  const isMixed = (stage: number): boolean => new Set(byStage.get(stage)?.map(({ served }) => served.id)).size > 1;
  // An edge of an earlier release announced nothing. It is taken to have served what was announced first.
  const first = lastOfEach(all.toSorted((a, b) => b.firstMs - a.firstMs).flatMap(armsOf), ({ arm }) => arm);

  const differing = [...present].filter(([, kinds]) => kinds.length > 1);
  const waiting = differing.map(
    ([arm, [one, other]]) =>
      `The edges do not serve the same in ${arm}: ${one!.edge} has ${one!.summary}, and ${other!.edge} has ` +
      `${other!.summary}. Nothing advances until they agree.`,
  );
  const idle = running.flatMap(armsOf).find((own) => !own.has_clients && live.some(({ arm }) => arm === own.arm));
  if (idle) waiting.push(`Edge ${idle.edge} gives ${idle.arm} no clients, while other edges do. See its status.`);
  if (differing.length === 0 && running.some(({ stage }) => isMixed(stage))) {
    waiting.push('Edges have served different certificates in the current stage, and are about to begin a new one.');
  }
  return {
    counts: (stage) => !isMixed(stage) && !(byStage.get(stage)?.flatMap(inUse) ?? first).some(isOutdated),
    keyTypes: (arm) => [...new Set(present.get(arm)?.flatMap(({ key_types }) => key_types))],
    isOutdatedBy: (arm, id) => differs(arm, familyOf(id)),
    waiting,
    notes: lastOfEach([...first, ...all.flatMap(inUse)].filter(isOutdated), ({ arm }) => arm).map(
      ({ arm, summary }) =>
        `Arm ${arm} serves ${present.get(arm)![0]!.summary}. Stages in which it served something else are left ` +
        `out: most recently ${summary}.`,
    ),
  };
}

/** `store` needs access to the private tables. */
export async function readServings(store: Store, experiment: string, options?: QueryOptions): Promise<Servings> {
  type Row = Omit<Announcement, 'served'> & { readonly served: string };
  const rows = await store.rows<Row>(announcementsSql, { experiment }, options);
  return servingsOf(
    rows.flatMap((row) => {
      const served = servedSchema.safeParse(JSON.parse(row.served)).data;
      return served ? [{ ...row, served }] : [];
    }),
  );
}
