// What changes while Envoy runs. It is one folder behind a symbolic link, which Envoy reads again when that is swapped.
import { derivedId, type ExperimentArms, percentsOf, type Split } from '../../model/split.ts';
import { runtimeValues } from './assignment.ts';
import { type EdgeCertificate, type ExperimentModel, extension, type Message, state, stateValue } from './model.ts';

/** The link, below the model's `dir`. */
export const stateLink = 'state/current';
/** Tells which state Envoy has loaded. */
export const stageRuntimeKey = 'firstflight.stage';

/** All that the state's files depend on, besides the split. */
export interface StateModel {
  readonly config: { readonly experiment: ExperimentArms };
  readonly certificates: Readonly<Record<string, Pick<EdgeCertificate, 'keyType' | 'names'>>>;
}

/** Each certificate's place in the stamp. */
export function stampOrder(model: StateModel): string[] {
  return Object.keys(model.certificates).sort();
}

/**
 * The stage, then each certificate's key, which a renewal may change. Envoy chooses among certificates by name
 * first, so where their names differ, each key is followed by `=` and its names.
 */
function stamp(model: StateModel, split: Split): string {
  const certificates = stampOrder(model).map((name) => model.certificates[name]!);
  const names = certificates.map(({ names }) => names.toSorted().join(',').replace(/\s/g, '?'));
  const alike = new Set(names).size === 1;
  return [split.stage, ...certificates.map(({ keyType }, i) => (alike ? keyType : `${keyType}=${names[i]}`))].join(' ');
}

/** The files of the folder that `stateLink` points at, by relative path. */
export function stateFiles(model: StateModel, split: Split): Record<string, string> {
  const runtime = { ...runtimeValues(model.config.experiment, split.percents), [stageRuntimeKey]: `"${split.stage}"` };
  return {
    ...Object.fromEntries(Object.entries(runtime).map(([key, value]) => [`runtime/${key}`, value])),
    stamp: stamp(model, split),
  };
}

/** The files for a stage with everyone in control, which is where clients go when no arm has a runtime value. */
export function retreatFiles(stage: number, earlierStamp: string): Record<string, string> {
  return { [`runtime/${stageRuntimeKey}`]: `"${stage}"`, stamp: earlierStamp.replace(/^\S*/, String(stage)) };
}

/** Everyone in control, whatever the rollout says: for an Envoy that nothing watches over yet. */
export function restingSplit(experiment: ExperimentArms): Split {
  const percents = percentsOf(experiment, () => 0);
  return { experiment: experiment.name, stage: derivedId(experiment.name, 0, percents), percents };
}

export function runtimeLayer({ dir }: ExperimentModel): Message {
  return { name: 'firstflight', disk_layer: { symlink_root: `${dir}/${stateLink}`, subdirectory: 'runtime' } };
}

/**
 * Copies the stamp's file into each connection's state. A log format cannot read runtime values, and a stage written
 * into the listener itself would make Envoy drain its connections at every change.
 */
export function stampValue({ dir }: ExperimentModel): Message {
  const formatter = extension('envoy.formatter.file_content', 'formatter.file_content.v3.FileContent');
  return stateValue(state.stamp, `%FILE_CONTENT(${dir}/${stateLink}/stamp:${dir}/state)%`, [formatter]);
}
