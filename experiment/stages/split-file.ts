// This machine's copy of the stages. Each is a file that never changes, so writers need no lock and no store.
import { readdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { readIfPresent, writeAtomically } from '../../infra/files.ts';
import type { Config } from '../../model/config/index.ts';
import { CheckError, codeOf } from '../../model/errors.ts';
import { layoutOf, sharedDirOf } from '../../model/layout.ts';
import { firstRanges, fitRanges, type Ranges } from '../../model/ranges.ts';
import {
  byPrecedence,
  derivedId,
  isDecided,
  percentsOf,
  type Split,
  splitOf,
  type Stage,
  type StageRank,
  stageSchema,
  widthsOf,
} from '../../model/split.ts';
import { markedAbort, readAbortNote } from './aborts.ts';

export type RolloutHome = Pick<Config, 'data_dir' | 'experiment'> & Partial<Pick<Config, 'file' | 'edge'>>;

/** A split, with all that an edge needs to carry it out. */
export interface SplitDecision {
  readonly split: Split;
  readonly ranges: Ranges;
  readonly last_abort: number;
}

export const sharedFolderOf = (config: RolloutHome): string => sharedDirOf({ file: '', ...config });

const markedIn = (config: RolloutHome) => markedAbort(sharedFolderOf(config), config.experiment.name);

/**
 * The abort in the shared folder, as a stage. It may have no file here: the disk was full, or the config unreadable.
 */
function markedStage(config: RolloutHome): Stage | undefined {
  const marked = markedIn(config);
  if (!marked) return undefined;
  return {
    experiment: config.experiment.name,
    stage: marked.id,
    last_abort: marked.id,
    percents: percentsOf(config.experiment, () => 0),
    cause: 'abort',
    time: marked.time.toISOString(),
    ...(readAbortNote(sharedFolderOf(config), marked.id) ?? { actor: hostname(), reasons: [] }),
    verdict: null,
    evidence_since: null,
    forced: [],
  };
}

function folderOf(config: RolloutHome): string {
  return join(layoutOf(config.data_dir).rollout, 'stages', config.experiment.name);
}

function fileOf(config: RolloutHome, { last_abort, stage }: StageRank): string {
  return join(folderOf(config), `${last_abort}-${stage}.json`);
}

/** The stages' ids in order of precedence. They come from the files' names, so an abort can outrank a damaged file. */
export function localRanks(config: RolloutHome): StageRank[] {
  const ranks = namesIn(folderOf(config)).flatMap((name) => {
    const match = /^(\d+)-(\d+)\.json$/.exec(name);
    return match ? [{ last_abort: Number(match[1]), stage: Number(match[2]) }] : [];
  });
  const marked = markedIn(config)?.id;
  if (marked && !ranks.some(({ stage }) => stage === marked)) ranks.push({ last_abort: marked, stage: marked });
  return ranks.sort(byPrecedence);
}

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch (error) {
    if (codeOf(error) === 'ENOENT') return [];
    throw error;
  }
}

function read(config: RolloutHome, rank: StageRank): Stage | undefined {
  const text = readIfPresent(fileOf(config, rank));
  if (text === undefined) return [markedStage(config)].find((marked) => marked?.stage === rank.stage);
  try {
    return stageSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The stages that can be read, in order of precedence. */
export function localStages(config: RolloutHome): Stage[] {
  return localRanks(config).flatMap((rank) => read(config, rank) ?? []);
}

export function saveStage(config: RolloutHome, stage: Stage): void {
  writeAtomically(fileOf(config, stage), `${JSON.stringify(stage, null, 2)}\n`);
}

/** The decision in force; undefined while the config's percents are. */
export function decidedStage(config: RolloutHome): Stage | undefined {
  const rank = localRanks(config).findLast(isDecided);
  const stage = rank && read(config, rank);
  if (rank && !stage) {
    // The stage before it is no substitute: the damaged one may be an abort.
    throw new CheckError(
      `the rollout's current stage is damaged: ${fileOf(config, rank)}`,
      'Any rollout command restores it from the store. Without the store, rollout abort replaces it.',
    );
  }
  return stage;
}

export function currentSplit(config: RolloutHome): Split {
  return splitOf(config.experiment, decidedStage(config));
}

/** The config's stage that was entered in the history last. */
function notedStage(config: RolloutHome): Stage | undefined {
  const noted = localStages(config).filter(({ cause }) => cause === 'config');
  return noted.sort((a, b) => Date.parse(a.time) - Date.parse(b.time)).at(-1);
}

/** Ranges for these percents that keep each client of `stage` where it can. */
function rangesAfter(stage: Stage | undefined, { percents }: Split): Ranges {
  const widths = widthsOf(percents);
  // Without ranges of its own, a stage is laid out over the arms that the config has.
  const before =
    stage?.ranges ??
    firstRanges({
      ...Object.fromEntries(Object.keys(widths).map((arm) => [arm, 0])),
      ...widthsOf(stage?.percents ?? percents),
    });
  return fitRanges(before, widths);
}

function decisionOf(config: RolloutHome, decided: Stage | undefined): SplitDecision {
  const split = splitOf(config.experiment, decided);
  // Undoing an edit of the config brings its stage's id back, so that stage's ranges must come back with it.
  const basis = decided ?? read(config, { last_abort: 0, stage: split.stage }) ?? notedStage(config);
  return { split, ranges: rangesAfter(basis, split), last_abort: decided?.last_abort ?? 0 };
}

export function currentDecision(config: RolloutHome): SplitDecision {
  return decisionOf(config, decidedStage(config));
}

/** Gives the stage in force the ranges that it is served with, if it has none, so that a new arm cannot change them. */
export function pinRanges(config: RolloutHome): void {
  const decided = decidedStage(config);
  const stage = decided ?? notedStage(config);
  if (!stage || stage.ranges || stage.percents.control === 100) return;
  saveStage(config, { ...stage, ranges: rangesAfter(stage, splitOf(config.experiment, stage)) });
}

/** What the stage in force overrides. A stage that cannot be read overrides nothing. */
export function forcedIds(config: RolloutHome): readonly string[] {
  try {
    return decidedStage(config)?.forced ?? [];
  } catch {
    return [];
  }
}

type EdgeHome = RolloutHome & Pick<Config, 'store'>;

/**
 * Whether this machine cannot tell which stage is in force: it shares a store with others, and has yet to hear from it.
 * Such a machine enters the config's stage in its history only once it has.
 */
export function isStageUnknown(config: EdgeHome): boolean {
  if (config.store.url === undefined || localRanks(config).some(isDecided)) return false;
  return !localStages(config).some(({ cause }) => cause === 'config');
}

/**
 * As `currentDecision`, for an edge that keeps asking. It puts a deleted stage back, so that no abort is lost with it, and
 * gives control while the stage is unknown, since that may be an abort too.
 */
export function decisionFollower(config: EdgeHome): () => SplitDecision {
  let known: Stage | undefined;
  let isUnknown = true;
  return () => {
    isUnknown &&= isStageUnknown(config);
    const decided = decidedStage(config);
    if (known && (!decided || byPrecedence(decided, known) < 0)) saveStage(config, known);
    else known = decided;
    if (known || !isUnknown) return decisionOf(config, known);
    const percents = percentsOf(config.experiment, () => 0);
    const split = {
      experiment: config.experiment.name,
      stage: derivedId(config.experiment.name, 0, percents),
      percents,
    };
    return { split, ranges: {}, last_abort: 0 };
  };
}
