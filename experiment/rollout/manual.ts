// `rollout set` and `rollout abort`.
import type { Config } from '../../model/config/index.ts';
import { CheckError, describeFailure, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { percentIn, samePercents, type Stage } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import type { EdgeStatus } from '../../model/status.ts';
import { isEdgePresent } from '../../infra/host/presence.ts';
import { readStatus } from '../../infra/host/status.ts';
import { until, whenAborted } from '../../infra/host/until.ts';
import { liveClaims } from './lease.ts';
import { obstacleToControl } from './obstacle.ts';
import { currentSplit, decidedStage, localRanks } from '../stages/split-file.ts';
import { allControl, decideStage, isRetreat, movingArm, percentsWith } from '../stages/stages.ts';
import { syncStages } from '../stages/sync.ts';
import { deliverEvents, eventOf, queueEvent } from './webhook.ts';

export interface Operator {
  readonly config: Config;
  readonly env: Environment;
  readonly store: Store;
  /** Gives this machine's Envoy an all-control stage, and tells whether it has loaded it; null if none runs here. */
  retreat(stage: number): Promise<boolean | null>;
  say(message: string): void;
}

export interface SplitChange extends Stage {
  /** The store has the stage, so every edge that reaches the store follows. */
  readonly in_store: boolean;
  /** Whether this machine's edge serves the split; null if none runs here. */
  readonly on_local_edge: boolean | null;
}

export interface SetRequest {
  readonly percent: number;
  readonly arm?: string | undefined;
  readonly reason?: string | undefined;
  readonly fresh?: boolean | undefined;
}

/** The split is to be in force within 5 s, so the history goes without a verdict that takes longer than this. */
const verdictDeadlineMs = 1500;
const edgeDeadlineMs = 30_000;
/** Once Envoy has the split, `up` gets this long to catch up, so that `status` agrees with the command. */
const catchUpMs = 2000;

/** Why the store could not be reached, if it could not. */
function trySync({ config, store }: Operator): Promise<string | undefined> {
  return syncStages(config, store).then(() => undefined, messageOf);
}

async function hasLocalEdge(config: Config): Promise<boolean> {
  return (await isEdgePresent(config.data_dir)) || (await readStatus(config))?.edge !== undefined;
}

/** Whether `up` says that its edge has taken the split in force; null if it has no edge, or does not run. */
async function askUp(config: Config, withinMs: number): Promise<boolean | null> {
  let edge: EdgeStatus | undefined;
  const isSettled = async (): Promise<boolean> => {
    edge = (await readStatus(config, withinMs))?.edge;
    return !edge || samePercents(edge.split.percents, currentSplit(config).percents);
  };
  const settled = await until(isSettled, { withinMs, everyMs: 100 });
  return edge ? settled === true : null;
}

/** Whether the edge on this machine serves the split in force; null if none runs here. `isLoaded` is Envoy's word. */
async function awaitLocalEdge({ config, say }: Operator, isLoaded: boolean | null): Promise<boolean | null> {
  if (isLoaded === false) return false;
  if (isLoaded) {
    await askUp(config, catchUpMs).catch(() => say('up does not answer, so Envoy was told directly.'));
    return true;
  }
  const isTaken = await askUp(config, edgeDeadlineMs);
  if (isTaken !== null || !(await isEdgePresent(config.data_dir)) || (await readStatus(config))) return isTaken;
  say(
    `An edge runs here that cannot be reached: its files in ${config.data_dir} were deleted or moved. ` +
      'It keeps its split until you restart up, which then serves the new one.',
  );
  return false;
}

/** Going back does not wait for `up`. Null for any other split. A failure must not keep the news from other edges. */
async function retreatIfAllControl(operator: Operator): Promise<boolean | null> {
  const { stage, percents } = currentSplit(operator.config);
  if (!samePercents(percents, allControl(operator.config))) return null;
  return operator.retreat(stage).catch((error: unknown) => {
    operator.say(describeFailure(error));
    return false;
  });
}

/** The change stands whatever becomes of the message. */
async function notify({ config, env, say }: Operator, stage: Stage): Promise<void> {
  try {
    queueEvent(config, eventOf(stage));
    const problem = await deliverEvents(config, env);
    if (problem) say(problem);
  } catch (error) {
    say(`The webhook was not told: ${messageOf(error)}`);
  }
}

async function changeOf(
  operator: Operator,
  stage: Stage,
  storeFailure: string | undefined,
  isLoaded: boolean | null = null,
): Promise<SplitChange> {
  const change = { ...stage, in_store: !storeFailure, on_local_edge: await awaitLocalEdge(operator, isLoaded) };
  if (storeFailure && (change.on_local_edge !== null || operator.config.store.url)) {
    operator.say(`Edges on other machines have not heard of this: ${storeFailure}`);
  }
  return change;
}

export async function setPercent(operator: Operator, request: SetRequest): Promise<SplitChange> {
  const { config, store, say } = operator;
  const arm = movingArm(config, request.arm);
  let storeFailure = await trySync(operator);
  if (storeFailure && config.store.url && !(await hasLocalEdge(config))) {
    // Kept here, the stage would take effect at some later command, when nobody expects it.
    throw new CheckError(`nothing was changed: ${storeFailure}`, 'No edge runs here, and the others follow the store.');
  }
  const percents = percentsWith(config, arm, request.percent);
  const before = decidedStage(config);
  // An abort or a rollback that comes while the verdict is read must prevail.
  const basis = localRanks(config).at(-1) ?? { last_abort: 0 };
  // A deploy script may repeat itself, and that must not restart the stage's clock.
  if (before && samePercents(before.percents, percents) && !request.fresh)
    return changeOf(operator, before, storeFailure);

  const verdict = storeFailure ? undefined : await quickVerdict(config, store);
  const isRaise = request.percent > percentIn(currentSplit(config).percents, arm);
  if (isRaise && !request.fresh && verdict?.decision === 'rollback') {
    say(`Raising against the verdict, which is rollback: ${verdict.reasons.join(' ')}`);
    if (config.rollout.guard) say('If that still holds at the new split, the guard rolls back. --fresh begins anew.');
  } else if (isRaise && !request.fresh && isRetreat(before)) {
    say('The verdict still counts the connections from before the abort. --fresh sets them aside.');
  }
  const reasons = [...(request.reason ? [request.reason] : []), ...(verdict?.reasons ?? [])];
  const stage = decideStage(config, {
    cause: 'set',
    percents,
    verdict: verdict?.decision,
    reasons,
    fresh: request.fresh,
    basis,
  });
  storeFailure ??= await trySync(operator);
  if (decidedStage(config)?.stage !== stage.stage) {
    throw new CheckError(
      'another change was made at the same moment, and prevails',
      'See: firstflight rollout history',
    );
  }
  const isLoaded = await retreatIfAllControl(operator);
  const [controller] = storeFailure ? [] : await liveClaims(store, config.experiment.name, 2000).catch(() => []);
  if (controller) say(`The controller ${controller.actor} ${request.percent > 0 ? 'goes on from here' : 'will stop'}.`);
  const [change] = await Promise.all([changeOf(operator, stage, storeFailure, isLoaded), notify(operator, stage)]);
  return change;
}

async function quickVerdict(config: Config, store: Store): Promise<Verdict | undefined> {
  const signal = AbortSignal.timeout(verdictDeadlineMs);
  // Loaded late: an abort has no use for it.
  const verdict = import('../verdict/compute.ts')
    .then(({ computeVerdict }) => computeVerdict(store, config, { signal, refresh: false }))
    .catch(() => undefined);
  return Promise.race([verdict, whenAborted(signal).then(() => undefined)]);
}

/** Writes first and asks the store afterwards: this machine's edge is back on control before anything can hang. */
export async function abortRollout(operator: Operator, reason: string | undefined): Promise<SplitChange> {
  const { config } = operator;
  const decision = { cause: 'abort', percents: allControl(config), reasons: reason ? [reason] : [] } as const;
  const attempt = async () => {
    const stage = decideStage(config, decision);
    const isLoaded = retreatIfAllControl(operator);
    return { stage, storeFailure: await trySync(operator), isLoaded: await isLoaded };
  };
  let { stage, storeFailure, isLoaded } = await attempt();
  if (localRanks(config).at(-1)!.last_abort !== stage.stage) {
    // The store held an abort that this machine's clock puts in the future, and perhaps a raise after it.
    ({ stage, storeFailure, isLoaded } = await attempt());
  }
  const obstacle = storeFailure ? undefined : await obstacleToControl(operator.store, config.experiment.name);
  if (obstacle) operator.say(`Warning: ${obstacle} Visitors fail until it is replaced, or the split is raised again.`);
  const [change] = await Promise.all([changeOf(operator, stage, storeFailure, isLoaded), notify(operator, stage)]);
  return change;
}
