// `detach`: writes an Envoy config that serves what one arm serves, with nothing of firstflight's in it.
import { chmodSync, chownSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { inspectEach, namesInUse } from '../../../certs/check-config.ts';
import { blocking, faultsOf } from '../../../certs/faults.ts';
import type { Bundle } from '../../../certs/read.ts';
import { currentSplit } from '../../../experiment/stages/split-file.ts';
import { readIfPresent, writeAtomically } from '../../../infra/files.ts';
import type { Surroundings } from '../../../infra/host/part.ts';
import type { Config } from '../../../model/config/index.ts';
import { CheckError, InputError } from '../../../model/errors.ts';
import { sharedDirOf } from '../../../model/layout.ts';
import { controlArm } from '../../../model/record.ts';
import { percentIn } from '../../../model/split.ts';
import { attachedPathsOf } from '../attached/paths.ts';
import { findEnvoy } from '../attached/trial-envoy.ts';
import { readAttachment } from '../folder.ts';
import { findDependents } from './dependents.ts';
import { describeRenewals, differenceOf } from './describe.ts';
import { type DetachPlan, planForOwnEdge, planForTeam, type PlannedFile } from './plan.ts';
import { proveDetached } from './proof.ts';

export interface DetachOptions {
  readonly keep: string;
  readonly out: string;
  readonly force?: boolean | undefined;
}

/** What `--json` prints. */
export interface DetachResult {
  readonly arm: string;
  readonly out: string;
  readonly files: readonly string[];
  /** Where Envoy is to run. */
  readonly workdir: string;
  readonly envoy: { readonly binary: string; readonly version: string };
  readonly handshakes: number;
  /** A unified diff from the team's files. Null for firstflight's own edge, which has no such files. */
  readonly difference: string | null;
  readonly renewals: readonly string[];
  readonly warnings: readonly string[];
}

/** The config with only control and `arm`, so that another arm that is broken does not block `detach`. */
export function withOnly(config: Config, arm: string): Config {
  const { arms } = config.experiment;
  if (!Object.hasOwn(arms, arm))
    throw new InputError(`${config.file} has no arm named ${arm}`, `Keep one of: ${Object.keys(arms).join(', ')}.`);
  return {
    ...config,
    experiment: { ...config.experiment, arms: { [controlArm]: arms[controlArm]!, [arm]: arms[arm]! } },
  };
}

function readArm(
  config: Config,
  { env }: Surroundings,
  arm: string,
): { bundles: Map<string, Bundle>; faults: string[] } {
  const inspections = inspectEach(config, namesInUse(config), env, new Date());
  const faults = blocking(faultsOf(config, inspections), []).filter((fault) => fault.arm === arm);
  const fatal = faults.filter(({ forceable }) => !forceable);
  if (fatal.length > 0) throw new InputError(fatal.map(({ reason }) => reason).join('\n'));
  const bundles = new Map([...inspections].flatMap(([name, { bundle }]) => (bundle ? [[name, bundle] as const] : [])));
  for (const name of config.experiment.arms[arm]!.certificates) {
    const { chainFile, keyFile } = bundles.get(name)!;
    const folder = [config.data_dir, sharedDirOf(config)].find((dir) =>
      [chainFile, keyFile].some((file) => file.startsWith(join(dir, '/'))),
    );
    if (folder)
      throw new InputError(
        `the certificate ${name} lies in firstflight's ${folder}`,
        'Move it to a place of your own.',
      );
  }
  return { bundles, faults: faults.map(({ reason }) => reason) };
}

/** Refuses to write over an input. Gives an objection for each other file that would be replaced. */
function checkOutputs(config: Config, { files, team }: DetachPlan, bundles: ReadonlyMap<string, Bundle>): string[] {
  const identity = (path: string | undefined): string | undefined => {
    const stats = path === undefined ? undefined : statSync(path, { throwIfNoEntry: false });
    return stats && `${stats.dev}:${stats.ino}`;
  };
  const keys = [...bundles.values()].flatMap(({ chainFile, keyFile }) => [chainFile, keyFile]);
  const inputs = [config.file, ...(team?.files() ?? []), ...keys].map(identity);
  const attached = identity(readAttachment(sharedDirOf(config))?.out);
  return files.flatMap(({ path, text }) => {
    const there = identity(path);
    if (there === undefined) return [];
    if (inputs.includes(there))
      throw new InputError(`${path} is an input, which detach never changes`, 'Choose another name.');
    if (!statSync(path).isFile()) throw new InputError(`${path} is not a file`);
    if (there === attached) return `${path} is the attached config, and would be replaced.`;
    return [text, ''].includes(readIfPresent(path)!) ? [] : `${path} exists, and would be replaced.`;
  });
}

/**
 * Writes a planned file. A copy gets its input's owner and mode, since it may hold the same secrets. New files hold
 * none.
 */
function write({ path, text, from }: PlannedFile): void {
  writeAtomically(path, text);
  if (from === undefined) return chmodSync(path, 0o644);
  const { mode, uid, gid } = statSync(from);
  // The input's folder may be all that protects an inline key, so a copy elsewhere is for its owner alone.
  const isExposed =
    dirname(path) !== dirname(from) && /inline_?(string|bytes)/i.test(text) && !(statSync(dirname(from)).mode & 0o001);
  try {
    chownSync(path, process.getuid?.() === 0 ? uid : -1, gid);
    chmodSync(path, (mode & (isExposed ? 0o600 : 0o666)) | 0o200);
  } catch {
    // The file could not get the input's group, so its group gets no permissions.
    chmodSync(path, (mode & (isExposed ? 0o600 : 0o606)) | 0o200);
  }
}

export async function detach(whole: Config, around: Surroundings, options: DetachOptions): Promise<DetachResult> {
  const [arm, out] = [options.keep, resolve(options.out)];
  const config = withOnly(whole, arm);
  if (!/\.(ya?ml|json)$/i.test(out))
    throw new InputError(`${out} must end in .yaml, .yml or .json, which is how Envoy tells its format`);
  if (!statSync(dirname(out), { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`there is no folder ${dirname(out)}`);
  const { bundles, faults } = readArm(config, around, arm);
  const [paths, request] = [attachedPathsOf(config), { config, arm, out, bundles }];
  const plan = paths ? planForTeam(request, paths) : planForOwnEdge(request);
  const steers = plan.sites.some(({ offer }) => offer.steers);
  const replaced = checkOutputs(config, plan, bundles);
  const objections = [...faults, ...(await findDependents(config, around, arm, steers)), ...replaced];
  if (objections.length > 0 && !options.force)
    throw new CheckError(['nothing was written:', ...objections].join('\n  '), 'To detach all the same, add --force.');

  const envoy = await findEnvoy(around);
  const proof = await proveDetached(envoy, plan, bundles);
  const difference = plan.team ? await differenceOf(plan, around) : null;
  plan.files.forEach(write);
  const percent = arm === controlArm ? 100 : percentIn(currentSplit(whole).percents, arm);
  const early =
    percent < 100 ? [`Arm ${arm} has ${percent}% of clients now, and this config gives it to all of them.`] : [];
  return {
    arm,
    out,
    files: plan.files.map(({ path }) => path),
    workdir: plan.envoy.workdir,
    envoy: { binary: envoy.binary, version: envoy.version },
    handshakes: proof.handshakes,
    difference,
    renewals: describeRenewals(plan, bundles),
    warnings: [
      ...objections.map((one) => `Forced past an objection: ${one}`),
      ...early,
      ...plan.warnings,
      ...proof.warnings,
    ],
  };
}
