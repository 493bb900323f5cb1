// `rollout set` and `rollout abort`.
import type { Config } from '../../model/config/index.ts';
import { CheckError, messageOf } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { percentIn, type Confirmation, samePercents, type Stage, type StageRank } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import type { Verdict } from '../../model/verdict.ts';
import { readStatus } from '../../infra/host/status.ts';
import { whenAborted } from '../../infra/host/until.ts';
import { liveClaims } from './lease.ts';
import { obstacleToControl } from './obstacle.ts';
import { evidenceDeadlineMs, type RaiseContext } from './raise/objection.ts';
import { currentSplit, decidedStage, forcedIds, localRanks, localStages } from '../stages/split-file.ts';
import { allControl, decideStage, isRetreat, movingArm, percentsWith } from '../stages/stages.ts';
import { syncStages } from '../stages/sync.ts';
import { deliverEvents, eventOf, queueEvent } from './webhook.ts';

export interface Operator extends Pick<RaiseContext, 'lackOfDifference'> {
  readonly config: Config;
  readonly env: Environment;
  readonly store: Store;
  /** This machine's Envoys. */
  readonly edge: {
    isRunning(): Promise<boolean>;
    /** Has them serve the split in force. `opened` is an arm that was raised. */
    confirmSplit(opened?: string): Promise<Confirmation>;
    confirmAbort(stage: Stage): Promise<Confirmation>;
  };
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
  readonly force?: boolean | undefined;
  /** When the operator asked, in ms since 1970. An abort since then prevails, however long this takes. */
  readonly askedAtMs?: number;
}

/** How long lowering waits for a verdict to enter in the history. It is to be in force within 5 s. */
const verdictDeadlineMs = 1500;
/** How far another machine's clock may be ahead, and its abort still count as made during this command. */
const clockSlackMs = 2000;

/** Why the store could not be reached, if it could not. */
function trySync({ config, store }: Operator): Promise<string | undefined> {
  return syncStages(config, store).then(() => undefined, messageOf);
}

/** Whether an edge runs on this machine. Envoy is asked first, since `up` may be frozen. */
async function hasLocalEdge({ config, edge }: Operator): Promise<boolean> {
  return (await edge.isRunning()) || (await readStatus(config))?.roles.includes('edge') === true;
}

/** The newest abort or rollback that the operator can have known of when they gave the command. */
function basisAt(config: Config, askedAtMs: number): Pick<StageRank, 'last_abort'> {
  const isLater = ({ time }: Stage): boolean =>
    Date.parse(time) > askedAtMs && Date.parse(time) <= Date.now() + clockSlackMs;
  const later = localStages(config).filter((stage) => isRetreat(stage) && isLater(stage));
  return (
    localRanks(config).findLast(({ last_abort }) => !later.some(({ stage }) => stage <= last_abort)) ?? {
      last_abort: 0,
    }
  );
}

/** Tells the webhook. A failure is only reported, since the change has been made. */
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
  confirming: Promise<Confirmation>,
): Promise<SplitChange> {
  const { confirmed, reasons } = await confirming;
  for (const reason of reasons) operator.say(reason);
  // No other machine reaches an embedded store that has no address in the config.
  const { url, listen } = operator.config.store;
  if (storeFailure && (url || listen)) operator.say(`Edges on other machines have not heard of this: ${storeFailure}`);
  return { ...stage, in_store: !storeFailure, on_local_edge: confirmed };
}

const overtaken = (): CheckError =>
  new CheckError('another change was made at the same moment, and prevails', 'See: firstflight rollout history');

export async function setPercent(operator: Operator, request: SetRequest): Promise<SplitChange> {
  const { config, store, say, edge } = operator;
  const { askedAtMs = Date.now() } = request;
  const arm = movingArm(config, request.arm);
  let storeFailure = await trySync(operator);
  if (storeFailure && config.store.url && !(await hasLocalEdge(operator))) {
    // Kept here, the stage would take effect at some later command, when nobody expects it.
    throw new CheckError(`nothing was changed: ${storeFailure}`, 'No edge runs here, and the others follow the store.');
  }
  const percents = percentsWith(config, arm, request.percent);
  const before = decidedStage(config);
  const basis = basisAt(config, askedAtMs);
  if (basis.last_abort < (before?.last_abort ?? 0) && request.percent > 0) throw overtaken();
  const context = { ...operator, store: storeFailure ? undefined : store };
  const isRaise = await raises(context, arm, request);
  // A deploy script may repeat itself, and that must not restart the stage's clock.
  if (before && samePercents(before.percents, percents) && !request.fresh && !isRaise)
    return changeOf(operator, before, storeFailure, edge.confirmSplit());

  const verdict = storeFailure
    ? undefined
    : await verdictWithin(isRaise && !request.fresh ? evidenceDeadlineMs : verdictDeadlineMs, config, store);
  const forced = isRaise ? await requireRaise(context, arm, request, verdict) : { ids: [], reasons: [] };
  // The check takes time, and a raise that lands late must not undo a change that was made meanwhile.
  if (isRaise && decidedStage(config)?.stage !== before?.stage) throw overtaken();
  if (isRaise && !request.fresh && before?.cause === 'abort') {
    say('The verdict still counts the connections from before the abort. --fresh sets them aside.');
  }
  const reasons = [...(request.reason ? [request.reason] : []), ...forced.reasons, ...(verdict?.reasons ?? [])];
  const stage = decideStage(config, {
    cause: 'set',
    percents,
    verdict: verdict?.decision,
    reasons,
    fresh: request.fresh,
    forced: forced.ids,
    basis,
  });
  const requireInForce = (): void => {
    if (decidedStage(config)?.stage !== stage.stage) throw overtaken();
  };
  requireInForce();
  const confirming = edge.confirmSplit(isRaise ? arm : undefined);
  storeFailure ??= await trySync(operator);
  await confirming;
  requireInForce();
  const [controller] = storeFailure ? [] : await liveClaims(store, config.experiment.name, 2000).catch(() => []);
  if (controller) say(`The controller ${controller.actor} ${request.percent > 0 ? 'goes on from here' : 'will stop'}.`);
  const [change] = await Promise.all([changeOf(operator, stage, storeFailure, confirming), notify(operator, stage)]);
  requireInForce();
  return change;
}

/**
 * Whether the request gives the arm more clients. An arm that the edges withhold has none, so asking for its percent
 * again is a raise, and so is forcing a lower one.
 */
async function raises(context: RaiseContext, arm: string, { percent, force }: SetRequest): Promise<boolean> {
  const present = percentIn(currentSplit(context.config).percents, arm);
  if (percent > present) return true;
  if (percent === 0 || (percent < present && !force)) return false;
  const { certificateObjections } = await import('./raise/certificates.ts');
  return (await certificateObjections(context, arm)).some(({ id }) => !forcedIds(context.config).includes(id));
}

/** Throws if the raise is refused, and gives what was forced. The check is loaded late: an abort has no use for it. */
async function requireRaise(context: RaiseContext, arm: string, request: SetRequest, verdict: Verdict | undefined) {
  const { checkRaise, describeForced } = await import('./raise/check.ts');
  const { fresh, force } = request;
  if (context.store && !verdict && !fresh) context.say('No verdict could be had, so only a rollback counts as harm.');
  const forced = await checkRaise(context, { arm, fresh, verdict, force: () => force === true });
  const reasons = forced.map(describeForced);
  for (const reason of reasons) context.say(reason);
  if (!context.store) context.say('While the store is away, no guard can see harm on this edge and roll it back.');
  else if (forced.length > 0 && context.config.rollout.guard) context.say('The guard still rolls back on harm.');
  return { ids: forced.map(({ id }) => id), reasons };
}

async function verdictWithin(deadlineMs: number, config: Config, store: Store): Promise<Verdict | undefined> {
  const signal = AbortSignal.timeout(deadlineMs);
  // Loaded late: an abort has no use for it.
  const verdict = import('../verdict/compute.ts')
    .then(({ computeVerdict }) => computeVerdict(store, config, { signal, refresh: false }))
    .catch(() => undefined);
  return Promise.race([verdict, whenAborted(signal).then(() => undefined)]);
}

/** Puts everyone in control. The store is asked last, so this machine's edge is back before anything can hang. */
export async function abortRollout(operator: Operator, reason: string | undefined): Promise<SplitChange> {
  const { config } = operator;
  const decision = { cause: 'abort', percents: allControl(config), reasons: reason ? [reason] : [] } as const;
  const attempt = async () => {
    const stage = decideStage(config, decision);
    const confirming = operator.edge.confirmAbort(stage);
    return { stage, storeFailure: await trySync(operator), confirming };
  };
  let { stage, storeFailure, confirming } = await attempt();
  if (localRanks(config).at(-1)!.last_abort !== stage.stage) {
    // The store held an abort that this machine's clock puts in the future, and perhaps a raise after it.
    ({ stage, storeFailure, confirming } = await attempt());
  }
  const obstacle = storeFailure ? undefined : await obstacleToControl(operator.store, config.experiment.name);
  if (obstacle) operator.say(`Warning: ${obstacle} Visitors fail until it is replaced, or the split is raised again.`);
  const [change] = await Promise.all([changeOf(operator, stage, storeFailure, confirming), notify(operator, stage)]);
  return change;
}
