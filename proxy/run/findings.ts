// What `status` says about the edge, from the shared folder and from what the Envoys answer.
import type { Bundle } from '../../certs/read.ts';
import type { PartContext, PartReport } from '../../infra/host/part.ts';
import { listeningSockets } from '../../infra/process/proc.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { recordsDirOf, sharedDirOf } from '../../model/layout.ts';
import { describePercents, percentsOf, type Split } from '../../model/split.ts';
import type { AttachedStatus, EdgeCounts } from '../../model/status.ts';
import { armIds } from '../config/state.ts';
import { inputsOf, moduleRelease } from './attached/build.ts';
import { accepting, askEnvoys, type EnvoyAnswer } from './envoys.ts';
import { type Attachment, hasOlderFormat, readState, unsplitListenerFile } from './folder.ts';
import type { Runtime } from './runtime.ts';
import { describeWithheld } from './withhold.ts';

interface Finding {
  readonly state: AttachedStatus['state'];
  readonly problem?: string;
  readonly warning?: string;
}

/** Why `attach` would now write something else, if it would. */
function staleness(
  config: Config,
  { source, model }: Attachment,
  bundles: ReadonlyMap<string, Bundle>,
): string | undefined {
  if (source!.release !== moduleRelease()) return 'The release of firstflight has changed';
  try {
    if (inputsOf(config, source!) !== source!.inputs) return `${source!.file} or ${config.file} has changed`;
  } catch (error) {
    return messageOf(error);
  }
  const shape = ({ keyType, names }: Pick<Bundle, 'keyType'> & { names: readonly string[] }): string =>
    `${keyType.split('-')[0]} ${names.toSorted().join()}`;
  const [name] =
    Object.entries(model.certificates).find(([one, then]) => shape(bundles.get(one) ?? then) !== shape(then)) ?? [];
  return name && `Certificate ${name} has another key or other names`;
}

/** How a team's Envoy stands to the config that `attach` wrote. `answers` are those of the processes that accept. */
function attachedFinding(
  { config, edgeName }: PartContext,
  runtime: Runtime,
  answers: readonly EnvoyAnswer[],
  hasUnresponsive: boolean,
): Finding {
  const { attachment, dir } = runtime;
  if (!attachment) {
    return hasOlderFormat(dir)
      ? {
          state: 'older_config',
          problem: `An earlier release wrote ${dir}, so Envoy keeps its last split and follows no rollout or abort. Run firstflight attach, and restart Envoy.`,
        }
      : {
          state: 'not_attached',
          problem: `Nothing is attached to ${config.edge.envoy_config} yet. Run: firstflight attach --out FILE`,
        };
  }
  const { out, model, mark, listeners } = attachment;
  const again = `Run firstflight attach --out ${out}, and restart Envoy.`;
  const [ids, attached] = [armIds(config), armIds(model.config)];
  const isAnother =
    model.edgeName !== edgeName ||
    model.config.experiment.name !== config.experiment.name ||
    ids.control !== attached.control;
  const lacking = Object.keys(ids).filter((arm) => ids[arm] !== attached[arm]);
  if (isAnother || lacking.length > 0) {
    const change = isAnother
      ? `The experiment that this up was given is not the one in ${out}, so every client is in control.`
      : `${out} lacks arm ${lacking.join(' and ')} as this up was given it, so that gets no clients.`;
    return {
      state: 'older_config',
      problem: `${change} If attach ran after your last edit, run firstflight reload. Otherwise: ${again}`,
    };
  }
  if (hasUnresponsive) {
    return {
      state: 'no_answer',
      problem: `An Envoy does not answer in ${dir}. If it is not frozen, see that its user can write in envoys/ there, or restart it with ${out}.`,
    };
  }
  if (answers.length === 0) {
    const isServed = listeningSockets(process.pid).some(({ port }) =>
      listeners.some((address) => address.port === port),
    );
    return isServed
      ? {
          state: 'lacks_config',
          problem: `The running Envoy lacks the attached config, so nothing is split or recorded. Restart it with ${out}.`,
        }
      : { state: 'no_answer', problem: `Envoy does not answer in ${dir}. Start it with the attached config ${out}.` };
  }
  if (answers.some((answer) => answer.mark !== mark)) {
    return {
      state: 'older_config',
      problem: `The running Envoy has an older attached config. Restart it with ${out}.`,
    };
  }
  const stale = staleness(config, attachment, runtime.certificates.bundles());
  return stale === undefined
    ? { state: 'current' }
    : { state: 'older_config', warning: `${stale} since attach, so Envoy has an older config. ${again}` };
}

/** How the Envoy in a Gateway's pod stands to the patch. */
function patchFinding({ attachment, dir, split }: Runtime, answers: readonly EnvoyAnswer[]): Finding {
  if (!attachment?.patch) {
    const problem =
      "With edge.gateway, the edge runs in the Gateway's pods: see firstflight attach. Here, run up --only store,web.";
    return { state: 'not_attached', problem };
  }
  const { patch, mark } = attachment;
  if (answers.length === 0) return { state: 'no_answer', problem: `Envoy does not answer in ${dir}.` };
  if (answers.some((answer) => answer.mark !== mark))
    return {
      state: 'older_config',
      problem:
        "Envoy's bootstrap is for another config than this one. Run firstflight attach, and apply the pods' step.",
    };
  if (patch.state === 'applied')
    return { state: 'current', ...(!split && { problem: "The pod has not read control's chain from Envoy yet." }) };
  return {
    state: 'lacks_config',
    problem: patch.state === 'faulty' ? patch.problem : 'The patch has not been checked yet.',
  };
}

/** What the module counts itself. Only the admin interface of our own edge has the rest. */
function countsIn(answers: readonly EnvoyAnswer[]): EdgeCounts {
  const sum = (count: (answer: EnvoyAnswer) => number): number =>
    answers.reduce((total, answer) => total + count(answer), 0);
  return {
    connections_accepted: sum(({ counts }) => counts.connections),
    open_connections: sum(({ counts }) => counts.open),
    handshakes: sum(({ counts }) => counts.full + counts.resumed + counts.unknown),
    resumed: sum(({ counts }) => counts.resumed),
    log_write_failures: sum(({ write_failures }) => write_failures),
    refused_connections: null,
    upstream_connect_failures: null,
    upstream_responses: null,
    upstream_errors: null,
    rejected_secrets: null,
  };
}

function troubleOf({ pid, problem, all_control }: EnvoyAnswer): string[] {
  if (problem === null) return [];
  const remedy = problem.includes('made anew')
    ? ' Restart it.'
    : problem.includes('cannot read')
      ? ' Let that user or its group read the key that this is a copy of.'
      : '';
  return [
    `Envoy (pid ${pid}) ${all_control ? 'gives every client control' : 'does not serve the whole split'}: ${problem}.${remedy}`,
  ];
}

/** A split is reported only while an Envoy is known to have it. */
function servedBy(runtime: Runtime, { experiment }: Config, answers: readonly EnvoyAnswer[]): Split | undefined {
  const { split } = runtime;
  if (split && runtime.following.some((answer) => answers.includes(answer))) return split;
  const resting = answers.find(({ all_control }) => all_control);
  return resting && { experiment: resting.experiment, stage: resting.stage, percents: percentsOf(experiment, () => 0) };
}

export function reportOn(context: PartContext, runtime: Runtime): Required<PartReport> {
  const { config, edgeName } = context;
  const { answers, unresponsive } = accepting(runtime.dir, runtime.envoys);
  const { gateway, envoy_config = gateway } = config.edge;
  const finding = gateway
    ? patchFinding(runtime, answers)
    : envoy_config === undefined
      ? undefined
      : attachedFinding(context, runtime, answers, runtime.envoys.silent + unresponsive.length > 0);
  // Until the patch works, a pod has no state and may lack control's chain. Neither is a problem of its own.
  const isPatchFaulty = gateway !== undefined && finding?.problem !== undefined;
  const split = servedBy(runtime, config, answers);
  const counts = countsIn(answers);
  const certificates = runtime.certificates.report();
  const withheld = { ...runtime.certificates.withheld(), ...runtime.withheld };
  const percents = { wanted: runtime.decision?.split.percents ?? {}, served: runtime.split?.percents ?? {} };
  const held = describeWithheld(withheld, runtime.certificates.faults(), percents);
  const unknown = answers.reduce((sum, answer) => sum + answer.counts.unknown, 0);
  const errors = new Set(answers.flatMap(({ write_error }) => write_error ?? []));
  const out = runtime.attachment?.out || null;
  return {
    details: {
      ...(finding && { attached: { state: finding.state, envoy_config: envoy_config!, out, shared_dir: runtime.dir } }),
      ...(split && {
        edge: { name: edgeName, split, withheld, counts, resumption_check: null, ...certificates.details },
      }),
    },
    summary: [
      ...(split
        ? [`${split.experiment}: ${describePercents(split.percents)}${finding ? ', on your own Envoy' : ''}`]
        : []),
      ...(answers.length > 0
        ? [`${counts.handshakes} handshakes, ${counts.resumed} resumed, ${counts.open_connections} open`]
        : []),
      ...certificates.summary,
    ],
    warnings: [
      ...[finding?.warning, runtime.addresses.warning()].filter((warning) => warning !== undefined),
      ...held.warnings,
      ...certificates.warnings,
      ...(unknown > 0 ? [`The module could not tell whether ${unknown} handshakes were resumed.`] : []),
      ...(counts.log_write_failures > 0
        ? [`The edge has failed ${counts.log_write_failures} times to write its log, and lost those records.`]
        : []),
    ],
    problems: [
      ...[finding?.problem, runtime.listeners.problem].filter((problem) => problem !== undefined),
      ...(isPatchFaulty ? [] : answers.flatMap(troubleOf)),
      ...[...errors].map(
        (error) => `The edge records nothing, since it cannot write in ${recordsDirOf(config)}: ${error}`,
      ),
      ...(isPatchFaulty ? [] : held.problems),
      ...runtime.failures(),
    ],
  };
}

/** For `status` while `up` is away: what Envoy does meanwhile, if one runs. */
export async function describeUnattended(config: Config): Promise<string[]> {
  const dir = sharedDirOf(config);
  const { answers } = accepting(dir, await askEnvoys(dir));
  if (answers.length === 0) return [];
  const state = readState(dir);
  const servedOf = ({ stage, all_control }: EnvoyAnswer): string =>
    all_control
      ? 'control alone'
      : stage === state?.stage
        ? describePercents(state.percents)
        : 'part of its last split';
  const unsplit = unsplitListenerFile(dir);
  const exception = unsplit ? `, except on the listeners of ${unsplit}, which are neither split nor recorded` : '';
  return [
    ...answers.map((answer) => `Envoy (pid ${answer.pid}) goes on serving ${servedOf(answer)}${exception}.`),
    ...answers.flatMap(troubleOf),
    `Until up is back no guard watches, renewals wait, and so do the records in ${recordsDirOf(config)}. rollout abort works.`,
  ];
}
