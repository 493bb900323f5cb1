// Which stages a comparison over a range may combine, and what to say of the others. The rule is in the store's view.
import { controlArm } from '../model/record.ts';
import type { Store } from '../model/store.ts';
import { parametersOf, type Scope } from './scope.ts';

interface StageRow {
  readonly stage: number;
  readonly first_seen: string;
  /** Those with a share of the clients. Empty if no edge has reported the split. */
  readonly arms: readonly string[];
  readonly in_range: boolean;
  readonly is_present: boolean;
  readonly left_out: 'attempt' | 'certificates' | null;
}

/** Oldest first. */
export type ComparedStages = readonly StageRow[];

const stagesSql = `
  SELECT stage, first_seen, arms, in_range, is_present, left_out
  FROM compared_stages_in(
    experiment = {experiment:String}, from = {from:DateTime64(3, 'UTC')}, to = {to:DateTime64(3, 'UTC')}
  )
  ORDER BY first_seen, stage`;

export function readComparedStages(store: Store, scope: Scope, signal?: AbortSignal): Promise<ComparedStages> {
  return store.rows<StageRow>(stagesSql, parametersOf(scope), { signal });
}

/** The stages of other attempts, and those that served something else. */
export const leftOutOf = (stages: ComparedStages): number[] =>
  stages.flatMap(({ stage, left_out }) => (left_out ? stage : []));

const lacks = ({ arms }: StageRow, arm: string): boolean => arms.length > 0 && !arms.includes(arm);

/** The stages whose rows of `arm` do not count: those left out, and those where it has 0% and so only stray visitors. */
export function stagesWithout(stages: ComparedStages, arm: string, source: Scope['source']): number[] {
  return stages.flatMap((row) => (row.left_out || (source === 'visitor' && lacks(row, arm)) ? row.stage : []));
}

export interface RangeNotes {
  readonly notes: readonly string[];
  /** A range that ends here compares the stages that were left out last. */
  readonly earlier_to: string | null;
}

/** Notes on the stages in the range that are not part of the present comparison. */
export function notesOn(stages: ComparedStages): RangeNotes {
  const inRange = stages.filter(({ in_range }) => in_range);
  const isEarlier = inRange.some(({ left_out, is_present }) => !left_out && !is_present);
  // In an earlier range, a stage with one arm is left out whatever that arm served.
  const leftOut = inRange.filter(({ left_out, arms }) => left_out && !(isEarlier && arms.length === 1));
  const has = (reason: StageRow['left_out']): boolean => leftOut.some(({ left_out }) => left_out === reason);
  const last = leftOut.findLast(({ arms }) => arms.length !== 1);
  const notes = [
    isEarlier && 'This range ends in an earlier attempt, or before a change of certificates. No verdict uses it now.',
    has('attempt') && 'This range reaches into an earlier attempt, whose stages are left out.',
    has('certificates') &&
      'This range has stages with an earlier certificate chain or other TLS settings, which are left out.',
  ];
  return {
    notes: notes.filter((note) => note !== false),
    earlier_to: (last && inRange[inRange.indexOf(last) + 1]?.first_seen) ?? null,
  };
}

/** Says which stages and arms a table of weighted figures lacks. `arm` is empty where the table has every arm. */
export function notesOnPairing(stages: ComparedStages, arm: string): string[] {
  const kept = stages.filter(({ in_range, left_out, arms }) => in_range && !left_out && arms.length > 0);
  const last = kept.findLast(({ arms }) => arms.includes(controlArm) && (arm ? arms.includes(arm) : arms.length > 1));
  if (!last) return [];
  const wanted = arm ? [controlArm, arm] : last.arms;
  const dropped = arm ? [] : [...new Set(kept.flatMap(({ arms }) => arms))].filter((own) => !wanted.includes(own));
  const isShort = kept.some((stage) => wanted.some((own) => lacks(stage, own)));
  return [
    ...(isShort ? [`Stages that lack ${wanted.length > 2 ? 'one of the arms' : 'either arm'} are left out.`] : []),
    ...dropped.map((own) => `Arm ${own} is left out, since the last stage with several arms does not have it.`),
  ];
}
