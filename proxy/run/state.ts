// Makes the state from what an edge has and what the rollout has decided.
import type { Bundle } from '../../certs/read.ts';
import { describeOffer, servedSplit, type ServedSplit } from '../../experiment/stages/served.ts';
import type { SplitDecision, RolloutHome } from '../../experiment/stages/split-file.ts';
import { ascending, fitRanges, freeRanges } from '../../model/ranges.ts';
import { controlArm } from '../../model/record.ts';
import { derivedId, type ExperimentArms, percentsOf, widthsOf } from '../../model/split.ts';
import type { ExperimentModel } from '../config/model.ts';
import { addressRanges, type ArmInventory, armIds, describeCertificates } from '../config/state.ts';
import type { Inventory, SplitState } from '../config/state.ts';
import { keyCopyOf } from './copies.ts';
import type { Attachment } from './folder.ts';
import { type Withheld, withholding } from './withhold.ts';

const expiryOf = ({ sent }: Bundle): number => Math.min(...sent.map(({ validTo }) => Date.parse(validTo) / 1000));

/**
 * What an edge can serve. `config` may be newer than the attachment. `shared` are the folder's certificates, by name.
 */
export function inventoryOf(
  { config, edgeName }: Pick<ExperimentModel, 'config' | 'edgeName'>,
  { model, copied, tls, source, patch }: Pick<Attachment, 'model' | 'copied' | 'tls' | 'source' | 'patch'>,
  shared: ReadonlyMap<string, Bundle>,
  withheld: Withheld,
): Inventory {
  const [ids, attachedIds] = [armIds(config), armIds(model.config)];
  const { name, arms, exclude } = config.experiment;
  function inventoryOfArm(arm: string): ArmInventory {
    const names = arms[arm]!.certificates.filter((one) => shared.has(one));
    // Control can fall back on a team's own chains, so the expiry of a certificate that it adds to those counts too.
    const isAdded = (one: string): boolean => source !== undefined && copied.includes(one);
    const own = names.filter((one) => isAdded(one) || !arms[controlArm]!.certificates.includes(one));
    return {
      id: ids[arm]!,
      expires: own.length > 0 ? Math.min(...own.map((one) => expiryOf(shared.get(one)!))) : null,
      files: names.filter((one) => copied.includes(one)).map((one) => keyCopyOf(model.dir, one)),
      served: describeOffer({ certificates: names.map((one) => shared.get(one)!), tls: tls[arm] }),
    };
  }
  // Envoy has no filter chains for an arm that is new or has changed. Control stays listed, so that the module notices.
  const attached = Object.keys(arms).filter((arm) => arm === controlArm || ids[arm] === attachedIds[arm]);
  return {
    edge: edgeName,
    experiment: name,
    log_limit: config.collector.log_limit,
    exclude: addressRanges(exclude),
    arms: Object.fromEntries(attached.map((arm) => [arm, inventoryOfArm(arm)])),
    withheld,
    certificates: describeCertificates(Object.fromEntries(shared)),
    offers: patch?.state === 'applied' ? patch.offers : undefined,
  };
}

/** Everyone in control, whatever the rollout says. */
export function restingDecision(experiment: ExperimentArms): SplitDecision {
  const percents = percentsOf(experiment, () => 0);
  const split = { experiment: experiment.name, stage: derivedId(experiment.name, 0, percents), percents };
  return { split, ranges: {}, last_abort: 0 };
}

/** The state that serves `split`, which is the decision's own unless an arm is withheld. */
export function stateOf(inventory: Inventory, decision: SplitDecision, split = decision.split): SplitState {
  const ranges = fitRanges(decision.ranges, widthsOf(split.percents));
  const rangesOf = (arm: string): [number, number][] =>
    arm === controlArm ? freeRanges(ranges) : (ranges[arm] ?? []).map(ascending).filter(([from, to]) => from < to);
  return {
    ...inventory,
    decision: decision.split.stage,
    stage: split.stage,
    last_abort: decision.last_abort,
    percents: split.percents,
    arms: Object.fromEntries(
      Object.entries(inventory.arms).map(([arm, own]) => [arm, { ...own, ranges: rangesOf(arm) }]),
    ),
  };
}

const nothingServed = { id: 'none', key_types: [], summary: 'nothing' };

/** The state for a decision, as far as the inventory can serve it. It also ties the stage's id to what is served. */
export function carryOut(
  home: RolloutHome,
  inventory: Inventory,
  decision: SplitDecision,
): { state: SplitState; split: ServedSplit } {
  const lacking = Object.keys(decision.split.percents).filter((arm) => !Object.hasOwn(inventory.arms, arm));
  const withheld = { ...Object.fromEntries(lacking.map((arm) => [arm, ''])), ...inventory.withheld };
  const split = servedSplit(
    home,
    withholding(decision.split, withheld),
    (arm) => inventory.arms[arm]?.served ?? nothingServed,
  );
  return { state: stateOf(inventory, decision, split), split };
}
