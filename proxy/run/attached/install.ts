// `attach`: writes a team's Envoy config with the experiment added, and the shared folder that it names.
import { createHash } from 'node:crypto';
import { existsSync, mkdtempSync, readFileSync, rmSync, statSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { inspectPlan, namesInUse } from '../../../certs/check-config.ts';
import { blocking, faultsOf } from '../../../certs/faults.ts';
import { describeProblem, isFatal } from '../../../certs/problem.ts';
import type { Bundle } from '../../../certs/read.ts';
import { forcedIds } from '../../../experiment/stages/split-file.ts';
import { readIfPresent, writeAtomically } from '../../../infra/files.ts';
import type { Surroundings } from '../../../infra/host/part.ts';
import { edgeModule } from '../../../infra/tools/catalog.ts';
import type { Config } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { recordsDirOf } from '../../../model/layout.ts';
import { controlArm } from '../../../model/record.ts';
import { type Attached, attachedSign, socketAddressOf } from '../../config/attach.ts';
import { experimentPartOf } from '../../config/model.ts';
import { envoyText } from '../../config/text.ts';
import { certificatePaths } from '../../config/tls.ts';
import { accessLike, admitEnvoy, reachesEnvoy } from '../access.ts';
import { keyAccessOf, shareCertificate } from '../copies.ts';
import { type Attachment, prepareFolder, readAttachment, readPorts, readState, removeUnused } from '../folder.ts';
import { requireOwnFolder, saveAttachment, saveState } from '../folder.ts';
import { shareListeners } from '../listeners.ts';
import { inventoryOf } from '../state.ts';
import { hasAccess, putFile, replaceFile, setAccess } from '../swap.ts';
import { reasonsByArm, type Withheld } from '../withhold.ts';
import { buildAttached, describeTls, inputsOf, moduleRelease } from './build.ts';
import { checkControl, formerCertificates } from './control.ts';
import { TeamConfig } from './input.ts';
import type { AttachedPaths } from './paths.ts';
import { choosePorts } from './ports.ts';
import { type Trial, tryExperiment } from './trial.ts';
import { findEnvoy } from './trial-envoy.ts';
import { closeOlderCopies, firstState } from './upgrade.ts';
import { validate } from './validate.ts';

export interface AttachResult {
  readonly attachment: Attachment;
  readonly attached: Attached;
  readonly envoy: { readonly binary: string; readonly version: string };
  /** How many real handshakes proved it. */
  readonly handshakes: number;
  /** Whether the output file has changed. */
  readonly changed: boolean;
  /** Who may enter the shared folder. */
  readonly access: string;
  readonly warnings: readonly string[];
}

function checkOutput(out: string, inputs: readonly (string | undefined)[], force: boolean): void {
  if (!/\.(ya?ml|json)$/i.test(out))
    throw new InputError(`${out} must end in .yaml, .yml or .json, which is how Envoy tells its format`);
  if (!statSync(dirname(out), { throwIfNoEntry: false })?.isDirectory())
    throw new InputError(`there is no folder ${dirname(out)}`);
  const there = statSync(out, { throwIfNoEntry: false });
  if (!there) return;
  const isSame = (input: string): boolean => statSync(input).ino === there.ino && statSync(input).dev === there.dev;
  if (inputs.some((input) => input && isSame(input)))
    throw new InputError(`${out} is an input, which attach never changes`, 'Choose another name.');
  if (!there.isFile()) throw new InputError(`${out} is not a file`);
  if (!force && there.size > 0 && !attachedSign.test(readFileSync(out, 'utf8'))) {
    throw new InputError(
      `${out} exists, and attach did not write it`,
      'Choose another name, or replace it with --force.',
    );
  }
}

/** Writes the output with the input's owner and readers, since it may hold the same secrets. */
function writeLike(out: string, text: string, input: string, dir: string): void {
  const uid = process.getuid?.() === 0 ? statSync(input).uid : -1;
  replaceFile(out, text, { ...accessLike(input, dir, dirname(out)), uid });
}

function readBundles(config: Config, { env }: Surroundings) {
  const { bundles, problems, inspections } = inspectPlan(config, namesInUse(config), env, new Date());
  const fatal = problems.filter(isFatal);
  if (fatal.length > 0) throw new InputError(fatal.map(describeProblem).join('\n'));
  const withheld = reasonsByArm(blocking(faultsOf(config, inspections), forcedIds(config)));
  const closed = Object.keys(withheld).map((arm) => `Arm ${arm} gets no clients until its certificate is replaced.`);
  return { bundles, withheld, warnings: [...problems.map(describeProblem), ...closed] };
}

function checkArmSettings({ file, experiment }: Config): void {
  const [arm] = Object.entries(experiment.arms).find(([, { tls }]) => tls?.certificate_compression !== undefined) ?? [];
  if (arm) {
    throw new InputError(
      `${file}: experiment.arms.${arm}.tls.certificate_compression cannot be set with edge.envoy_config`,
      'Envoy has one switch for all of its listeners.',
    );
  }
}

/** Runs the validation and the trial in a temporary folder. That is inside the shared one, to be on the same disk. */
async function prove(real: Trial, library: Buffer): Promise<{ handshakes: number; warnings: string[] }> {
  const dir = mkdtempSync(join(real.model.dir, 'trial-'));
  try {
    const trial = {
      ...real,
      model: { ...real.model, dir, records: join(dir, 'records'), module: join(dir, 'module.so') },
    };
    prepareFolder(dir);
    writeAtomically(trial.model.module, library);
    const unchecked = await validate(trial);
    const { handshakes, warnings } = await tryExperiment(trial);
    return { handshakes, warnings: [...unchecked, ...warnings] };
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

/**
 * Adds the certificates and state that the shared folder lacks, and returns warnings. What is there already is kept: a
 * running Envoy serves it, and `up` decides when that changes.
 */
function shareWhatIsMissing(
  config: Config,
  attachment: Attachment,
  bundles: ReadonlyMap<string, Bundle>,
  withheld: Withheld,
): string[] {
  const { model, copied } = attachment;
  const { dir } = model;
  const warnings = [];
  for (const [name, bundle] of bundles) {
    const access = copied.includes(name) ? keyAccessOf(bundle, dir) : undefined;
    const copy = certificatePaths(dir, name)[access ? 'key' : 'chain'];
    if (!existsSync(copy)) shareCertificate(dir, name, bundle, access);
    else if (access && !hasAccess(copy, access)) setAccess(copy, access);
    if (!access || reachesEnvoy(access, dir)) continue;
    warnings.push(
      `Envoy's group cannot read ${bundle.keyFile}, and so not its copy. Unless Envoy runs as root, an arm with it gets no clients until you allow that.`,
    );
  }
  if (readState(dir)?.experiment !== config.experiment.name) {
    saveState(dir, firstState(config, inventoryOf(model, attachment, bundles, withheld)));
  }
  return warnings;
}

export async function attachTo(
  config: Config,
  paths: AttachedPaths,
  around: Surroundings,
  options: { out: string; force?: boolean },
): Promise<AttachResult> {
  const { dir, file, workdir } = paths;
  const out = resolve(options.out);
  checkArmSettings(config);
  const team = new TeamConfig(file, workdir);
  checkOutput(out, [team.file, team.lds?.file, config.file], options.force ?? false);
  requireOwnFolder(dir);
  const envoy = await findEnvoy(around);
  const { bundles, withheld, warnings } = readBundles(config, around);
  const library = readFileSync(await around.toolbox.ensure(edgeModule));
  const model = experimentPartOf({
    config,
    edgeName: config.edge.name ?? hostname(),
    certificates: Object.fromEntries(bundles),
    former: formerCertificates(config),
    ...(await choosePorts(config, team, dir, readPorts(dir))),
    envoyMinor: envoy.minor,
    dir,
    records: recordsDirOf(config),
    // Envoy gets a copy, since the cache may be out of its reach, or be emptied.
    module: join(dir, 'modules', `${createHash('sha256').update(library).digest('hex').slice(0, 12)}.so`),
  });
  // What cannot be done is refused before anything is written.
  const attached = buildAttached(team, model, bundles);
  warnings.push(...checkControl(config, around.env, attached.split));
  const listeners = attached.split.flatMap(({ listener }) => socketAddressOf(listener) ?? []);

  closeOlderCopies(dir);
  prepareFolder(dir);
  const servedKey = bundles.get(config.experiment.arms[controlArm]!.certificates[0]!)!.keyFile;
  const access = admitEnvoy(
    dir,
    servedKey,
    listeners.map(({ port }) => port),
  );
  putFile(join(dir, '.gitignore'), '*\n');
  const proof = await prove({ envoy, team, model, bundles, split: attached.split }, library);

  const lds = attached.lds && { file: team.lds!.file, link: attached.lds.link };
  const attachment: Attachment = {
    model,
    configFile: config.file,
    out,
    mark: attached.mark,
    copied: attached.copied,
    canMoveControl: false,
    tls: describeTls(attached.split),
    listeners,
    source: { file, workdir, inputs: inputsOf(config, paths), release: moduleRelease(), lds },
  };
  if (!existsSync(model.module)) replaceFile(model.module, library);
  const unreadable = shareWhatIsMissing(config, attachment, bundles, withheld);
  // A running Envoy loads the listeners at once, so they are written after all the files that they name.
  shareListeners(dir, team, attached);
  const text = envoyText(
    out,
    attached.bootstrap,
    `Written by firstflight attach. Edit ${team.file}, and attach again.\n`,
  );
  const changed = readIfPresent(out) !== text;
  if (changed) writeLike(out, text, team.file, dir);
  const before = readAttachment(dir);
  saveAttachment(dir, attachment);
  // Envoy may still be running the previous config, so its files are kept too.
  if (before && before.mark !== attachment.mark) removeUnused(dir, [before, attachment]);
  return {
    attachment,
    attached,
    changed,
    envoy: { binary: envoy.binary, version: envoy.version },
    handshakes: proof.handshakes,
    access,
    warnings: [...attached.warnings, ...warnings, ...proof.warnings, ...unreadable],
  };
}
