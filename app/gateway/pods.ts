// A Gateway's pods are reached only through the store. This asks it what they serve, for `status` and `rollout`.
import { connectForRollout } from '../../experiment/stages/connect.ts';
import { storeDeadlineMs } from '../../experiment/stages/sync.ts';
import { until } from '../../infra/host/until.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import type { Environment } from '../../model/secret.ts';
import { describePercents, percentIn, samePercents, type Stage } from '../../model/split.ts';
import { runningWithinMs } from '../../queries/comparison/edges.ts';
import { describePods, type PodReport, readPods } from '../../queries/comparison/pods.ts';
import { requirePodsStore } from '../../store/in-cluster.ts';
import { removePatchCommand } from './commands.ts';
import { readTarget } from './input.ts';

/** A pod asks the store each second, and its answer waits for one batch of its collector. */
const confirmWithinMs = 20_000;
/** A silent pod may have been killed, or may still split. A return to control counts it for this long. */
const doubtForMs = 86_400_000;

export async function askPods(
  config: Config,
  env: Environment,
  withinMs?: number,
): Promise<{ pods?: PodReport[]; failure?: string }> {
  requirePodsStore(config);
  const store = connectForRollout(config, env);
  try {
    return { pods: await readPods(store, config, { signal: AbortSignal.timeout(storeDeadlineMs) }, withinMs) };
  } catch (error) {
    return { failure: messageOf(error) };
  } finally {
    await store.close();
  }
}

const silence = ({ age_ms }: PodReport): string | undefined =>
  age_ms > runningWithinMs
    ? 'Its sidecar does not report. If the pod is still there, it keeps its last split. If it is gone, list it in verdict.retired_edges.'
    : undefined;

/** The command that needs no store. In a pod, which lacks the resources, it must find the policy by its label. */
function allControlCommand(config: Config): string {
  try {
    return removePatchCommand(readTarget(config).target);
  } catch {
    return 'kubectl delete envoypatchpolicy --all-namespaces --selector app.kubernetes.io/part-of=firstflight';
  }
}

export const withoutStore = (config: Config): string =>
  `To put everyone on control without the store: ${allControlCommand(config)}`;

export interface PodsStatus {
  readonly pods: readonly PodReport[];
  readonly summary: readonly string[];
  readonly problems: readonly string[];
}

export async function podsStatus(config: Config, env: Environment): Promise<PodsStatus> {
  const { pods, failure } = await askPods(config, env);
  if (!pods) return { pods: [], summary: [], problems: [`The Gateway's pods cannot be asked: ${failure}`] };
  const splitting = pods.filter((pod) => pod.percents && !silence(pod));
  const bySplit = Map.groupBy(splitting, ({ percents }) => describePercents(percents!));
  const withheld = ({ withheld }: PodReport): string | undefined =>
    Object.entries(withheld)
      .map(([arm, why]) => `Arm ${arm} gets no clients: ${why}`)
      .join(' ') || undefined;
  return {
    pods,
    summary: [...bySplit].map(([split, { length }]) => `${length} of ${pods.length} at ${split}`),
    problems:
      pods.length === 0
        ? ["No pod has reported. Apply the pods' step, and see the log of their container firstflight."]
        : describePods(pods, (pod) => silence(pod) ?? pod.problem ?? withheld(pod)),
  };
}

export interface PodConfirmation {
  readonly confirmed: number;
  readonly total: number;
  /** Why the others have not. */
  readonly reasons: readonly string[];
}

/** Waits until each pod says that its Envoy serves the stage. */
export async function confirmPods(
  config: Config,
  env: Environment,
  { stage, percents }: Stage,
): Promise<PodConfirmation> {
  const isAllControl = percentIn(percents, controlArm) === 100;
  function objection(pod: PodReport): string | undefined {
    if (pod.problem) return isAllControl ? undefined : pod.problem;
    if (pod.decision !== stage) return silence(pod) ?? `It still serves ${describePercents(pod.percents ?? {})}.`;
    return samePercents(pod.percents!, percents)
      ? undefined
      : `It serves ${describePercents(pod.percents!)}. ${Object.values(pod.withheld).join(' ')}`;
  }
  let outcome: PodConfirmation = { confirmed: 0, total: 0, reasons: [] };
  async function isSettled(): Promise<boolean> {
    const { pods: known = [], failure } = await askPods(config, env, isAllControl ? doubtForMs : undefined);
    const pods = known.filter(
      ({ age_ms, percents: last }) =>
        age_ms <= config.verdict.forget_edges_after || (last && percentIn(last, controlArm) < 100),
    );
    const reasons =
      pods.length > 0
        ? describePods(pods, objection)
        : [failure ? `The pods cannot be asked: ${failure}` : 'No pod has reported.'];
    outcome = { confirmed: pods.filter((pod) => !objection(pod)).length, total: pods.length, reasons };
    return reasons.length === 0;
  }
  await until(isSettled, { withinMs: confirmWithinMs, everyMs: 500 });
  return outcome;
}
