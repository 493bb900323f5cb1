// An arm whose certificate is bad is *withheld*: it gets no clients, whatever the rollout says.
import { type Fault, isLoadable } from '../../certs/faults.ts';
import { isFatal } from '../../certs/problem.ts';
import { controlArm } from '../../model/record.ts';
import { derivedId, percentIn, type Percents, type Split } from '../../model/split.ts';

/** The withheld arms, each with the reason. */
export type Withheld = Readonly<Record<string, string>>;

export function reasonsByArm(faults: readonly Fault[]): Withheld {
  const byArm = [...Map.groupBy(faults, ({ arm }) => arm)];
  return Object.fromEntries(byArm.map(([arm, own]) => [arm, own.map(({ reason }) => reason).join(' ')]));
}

/**
 * The arms to withhold when control is a team's own filter chain, whose clients are never moved. If visitors reject
 * control's certificate, no arm is withheld, since control is then no safe fallback. If firstflight only failed to read
 * control's files, Envoy still serves it, and all other arms are withheld because they cannot be checked against it.
 */
export function besideOwnControl(withheld: Withheld, faults: readonly Fault[], arms: readonly string[]): Withheld {
  if (!Object.hasOwn(withheld, controlArm)) return withheld;
  if (faults.some(({ arm, problem }) => arm === controlArm && isFatal(problem) && isLoadable(problem))) return {};
  return Object.fromEntries(arms.filter((arm) => arm !== controlArm).map((arm) => [arm, withheld[controlArm]!]));
}

/** The arm that takes a withheld arm's clients: control, or else the largest that the rollout has given clients. */
export function standInOf(percents: Percents, withheld: Withheld): string | undefined {
  if (!Object.hasOwn(withheld, controlArm)) return controlArm;
  const sound = Object.keys(percents).filter((arm) => !Object.hasOwn(withheld, arm) && percentIn(percents, arm) > 0);
  return sound.sort().sort((a, b) => percentIn(percents, b) - percentIn(percents, a))[0];
}

/**
 * The split as it can be served. Other percents make another stage, with an id of its own, so that no comparison
 * counts the clients that were moved as the stage's control. With no arm to stand in, the split stays as it is.
 */
export function withholding(split: Split, withheld: Withheld): Split {
  const standIn = standInOf(split.percents, withheld);
  const arms = Object.keys(withheld).filter((arm) => percentIn(split.percents, arm) > 0);
  if (standIn === undefined || arms.length === 0) return split;
  const hundredths = [standIn, ...arms].reduce((sum, arm) => sum + Math.round(percentIn(split.percents, arm) * 100), 0);
  const percents = {
    ...split.percents,
    ...Object.fromEntries(arms.map((arm) => [arm, 0])),
    [standIn]: hundredths / 100,
  };
  return { experiment: split.experiment, stage: derivedId(split.experiment, split.stage, percents), percents };
}

/**
 * Describes the withheld arms for `status`. `wanted` are the rollout's percents, and `served` those in force. An arm at
 * 0% gives only a warning, unless its fault is fatal, since `init --envoy` leaves a lab chain in treatment.
 */
export function describeWithheld(
  withheld: Withheld,
  faults: readonly Fault[],
  { wanted, served }: Readonly<Record<'wanted' | 'served', Percents>>,
): { problems: string[]; warnings: string[] } {
  const sentence = (arm: string): string =>
    percentIn(served, arm) === 0
      ? `Arm ${arm} gets no clients until its certificate is replaced: ${withheld[arm]}`
      : `Arm ${arm} serves a bad certificate, since no other arm can take its clients: ${withheld[arm]}`;
  const isUrgent = (arm: string): boolean =>
    percentIn(wanted, arm) > 0 || faults.some((fault) => fault.arm === arm && isFatal(fault.problem));
  const arms = Object.keys(withheld);
  return {
    problems: arms.filter(isUrgent).map(sentence),
    warnings: arms.filter((arm) => !isUrgent(arm)).map(sentence),
  };
}

/**
 * The reasons to refuse a reload: faults that are new in `next`, and are either fatal or in control, whose clients have
 * no fallback. Any other fault only withholds its arm.
 */
export function newBlockingFaults(next: readonly Fault[], present: readonly Fault[]): string[] {
  const kindOf = ({ arm, problem }: Fault): string[] =>
    isFatal(problem) ? [`${arm} fatal`] : arm === controlArm ? [`${arm} ${problem.code}`] : [];
  const known = present.flatMap(kindOf);
  const fresh = next.filter((fault) => kindOf(fault).some((kind) => !known.includes(kind)));
  return [...new Set(fresh.map(({ reason }) => reason))];
}
