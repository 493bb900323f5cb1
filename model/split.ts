import { createHash } from 'node:crypto';
import { z } from 'zod';
import { rangesSchema } from './ranges.ts';
import { controlArm } from './record.ts';

/** Each arm's share of clients, control included, in steps of 0.01. They add up to 100. */
export type Percents = Readonly<Record<string, number>>;

export interface Split {
  readonly experiment: string;
  /**
   * The stage's id, stamped on each connection. One id never stands for two splits, and it is exact as a JSON number.
   */
  readonly stage: number;
  readonly percents: Percents;
}

/** Whether this machine's Envoys serve a change; null if none runs here. `reasons` say what stands in the way. */
export interface Confirmation {
  readonly confirmed: boolean | null;
  readonly reasons: readonly string[];
}

/** The part of the config that a split depends on. */
export interface ExperimentArms {
  readonly name: string;
  readonly arms: Readonly<Record<string, { readonly percent?: number | undefined }>>;
}

/** Why a stage began. `served` keeps the split of the stage in force: only certificates or TLS settings changed. */
export const stageCauses = ['config', 'set', 'advance', 'rollback', 'abort', 'served'] as const;
export type StageCause = (typeof stageCauses)[number];

export const stageSchema = z.object({
  experiment: z.string(),
  stage: z.int().positive(),
  /** The newest abort or rollback that was known when this stage was decided, itself included; 0 if none. */
  last_abort: z.int().nonnegative(),
  time: z.iso.datetime(),
  percents: z
    .record(z.string(), z.number().min(0).max(100))
    .refine((percents) => Object.values(percents).reduce((sum, each) => sum + Math.round(each * 100), 0) === 10_000),
  cause: z.enum(stageCauses),
  actor: z.string(),
  /** The verdict's decision at that moment, if one could be had. */
  verdict: z.string().nullable(),
  reasons: z.array(z.string()),
  /** Connections before this time belong to an earlier attempt. */
  evidence_since: z.iso.datetime().nullable(),
  /** The ids of the objections that `--force` has overridden. Edges serve a bad certificate only if it is listed. */
  forced: z.array(z.string()).default([]),
  /** Which clients each arm has. A stage of format 20 or older has none, and the layout of a first stage. */
  ranges: z.preprocess(
    (ranges) => (typeof ranges === 'string' ? (JSON.parse(ranges || 'null') ?? undefined) : ranges),
    rangesSchema.optional(),
  ),
});

/** A split, and how it came about. It never changes once written. */
export type Stage = z.infer<typeof stageSchema>;
export type StageRank = Pick<Stage, 'stage' | 'last_abort'>;

const armServedSchema = z.object({
  /** A digest of the key types, issuing chains, roots and TLS settings. A routine renewal leaves it as it is. */
  id: z.string(),
  /**
   * Like `id`, but equal for chains that differ only by sibling intermediates, whose evidence is combined. Older edges
   * give none.
   */
  family: z.string().optional(),
  key_types: z.array(z.string()),
  summary: z.string(),
  has_clients: z.boolean(),
});

/** What an edge serves, as its heartbeats say. `id` is a digest of the arms that have clients. */
export const servedSchema = z.object({ id: z.string(), arms: z.record(z.string(), armServedSchema) });
export type Served = z.infer<typeof servedSchema>;
export type ArmServed = z.infer<typeof armServedSchema>;

/**
 * Orders stages so that the last is in force. Machines decide without asking each other, so time alone will not do: a
 * stage that was decided without knowing of an abort sorts before that abort, whatever the clocks say.
 */
export function byPrecedence(a: StageRank, b: StageRank): number {
  return a.last_abort - b.last_abort || a.stage - b.stage;
}

/** Ids below this are hashes of a split; ids above are the microsecond of a decision. */
const firstDecidedId = 1e12;

export function isDecided({ stage }: StageRank): boolean {
  return stage >= firstDecidedId;
}

/** A new id above all `known`. `salt`, from 0 to 999, separates two machines that decide within one millisecond. */
export function mintStageId(known: readonly StageRank[], nowMs: number, salt: number): number {
  const newest = known.reduce((highest, { stage }) => Math.max(highest, stage), firstDecidedId);
  return Math.max(Math.floor(nowMs), Math.floor(newest / 1000) + 1) * 1000 + salt;
}

/** A stage id that is a hash of the split, so every edge with the same config gets it without asking the store. */
export function derivedId(experiment: string, parent: number | string, percents: Percents): number {
  const sorted = Object.entries(percents).sort(([a], [b]) => (a < b ? -1 : 1));
  const digest = createHash('sha256')
    .update(JSON.stringify([experiment, parent, sorted]))
    .digest();
  return 1 + (digest.readUIntBE(0, 6) % (firstDecidedId - 1));
}

export function treatmentArms({ arms }: ExperimentArms): string[] {
  return Object.keys(arms).filter((arm) => arm !== controlArm);
}

/** The part of the config that says which arm is meant where none is named. */
export interface ArmChoice {
  readonly experiment: ExperimentArms;
  readonly rollout: { readonly arm?: string | undefined };
}

/** The arm that the controller moves, and that the verdict, queries and charts put first, unless another is named. */
export function defaultArm({ experiment, rollout }: ArmChoice): string {
  const arms = treatmentArms(experiment);
  return rollout.arm ?? (arms.includes('treatment') ? 'treatment' : (arms[0] ?? 'treatment'));
}

/** Each arm's percent. Control gets the rest, which is negative if the others ask for more than 100. */
export function percentsOf(experiment: ExperimentArms, percentOf: (arm: string) => number): Percents {
  const others = treatmentArms(experiment).map((arm) => [arm, percentOf(arm)] as const);
  const hundredths = others.reduce((sum, [, percent]) => sum + Math.round(percent * 100), 0);
  return { [controlArm]: (10_000 - hundredths) / 100, ...Object.fromEntries(others) };
}

export function percentIn(percents: Percents, arm: string): number {
  return Object.hasOwn(percents, arm) ? percents[arm]! : 0;
}

/** How many points each arm but control has. */
export function widthsOf(percents: Percents): Record<string, number> {
  const others = Object.entries(percents).filter(([arm]) => arm !== controlArm);
  return Object.fromEntries(others.map(([arm, percent]) => [arm, Math.round(percent * 100)]));
}

export function samePercents(a: Percents, b: Percents): boolean {
  return Object.keys({ ...a, ...b }).every((arm) => percentIn(a, arm) === percentIn(b, arm));
}

/** `treatment 25%`, without control. */
export function describePercents(percents: Percents): string {
  const others = Object.entries(percents).filter(([arm]) => arm !== controlArm);
  return others.map(([arm, percent]) => `${arm} ${percent}%`).join(', ') || `${controlArm} 100%`;
}

export function configuredSplit(experiment: ExperimentArms): Split {
  const percents = percentsOf(experiment, (arm) => experiment.arms[arm]?.percent ?? 0);
  return { experiment: experiment.name, stage: derivedId(experiment.name, 0, percents), percents };
}

/**
 * The split in force. A decided stage overrides every percent in the config, so no edit undoes an abort. An arm that
 * was added since then gets 0; dropping an arm that had clients makes another split, and so another id.
 */
export function splitOf(experiment: ExperimentArms, decided: Stage | undefined): Split {
  if (!decided) return configuredSplit(experiment);
  const percents = percentsOf(experiment, (arm) => percentIn(decided.percents, arm));
  const stage = samePercents(percents, decided.percents)
    ? decided.stage
    : derivedId(experiment.name, decided.stage, percents);
  return { experiment: experiment.name, stage, percents };
}

/**
 * The time of the latest `--fresh`. It reads every stage, since an abort is decided without the store and may not carry
 * that time.
 */
export function attemptStartOf(stages: readonly Stage[]): string | null {
  const starts = stages.flatMap(({ evidence_since }) => evidence_since ?? []);
  return starts.sort((a, b) => Date.parse(a) - Date.parse(b)).at(-1) ?? null;
}
