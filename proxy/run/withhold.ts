// An arm whose certificate is bad is *withheld*: it gets no clients, whatever the rollout says.
import { controlArm } from '../../model/record.ts';
import { derivedId, percentIn, type Percents, type Split } from '../../model/split.ts';

/** Why, by arm. */
export type Withheld = Readonly<Record<string, string>>;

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

/** For `status`. `percents` are those in force. */
export function describeWithheld(withheld: Withheld, percents: Percents): string[] {
  return Object.entries(withheld).map(([arm, reason]) =>
    percentIn(percents, arm) === 0
      ? `Arm ${arm} gets no clients until its certificate is replaced: ${reason}`
      : `Arm ${arm} serves a bad certificate, since no other arm can take its clients: ${reason}`,
  );
}
