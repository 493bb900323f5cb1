// Hands Envoy tidy copies of the user's certificates, and follows their renewals.
import { randomBytes } from 'node:crypto';
import { readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { checkArms } from '../../certs/check-arms.ts';
import { expectationOf, inspect, namesInUse } from '../../certs/check-config.ts';
import { checkBundle, formatTime } from '../../certs/check.ts';
import { type KeyAlgorithm, servedAlgorithm } from '../../certs/key-types.ts';
import { describeProblem, type Problem } from '../../certs/problem.ts';
import { type Bundle, chainBytesOf, fingerprintOf, normalised } from '../../certs/read.ts';
import { summarise } from '../../certs/summary.ts';
import { makePrivateDir, writeAtomically } from '../../infra/files.ts';
import type { CertificateSource } from '../../model/config/certificates.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import type { Layout } from '../../model/layout.ts';
import { controlArm } from '../../model/record.ts';
import type { Environment } from '../../model/secret.ts';
import { printable } from '../../model/text.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { EdgeReport } from './health.ts';
import type { Withheld } from './withhold.ts';

export interface ServedCertificate {
  readonly name: string;
  /** As in the `cert_key` column. */
  readonly keyType: string;
  readonly algorithm: KeyAlgorithm;
  readonly names: string[];
  readonly notAfter: Date;
  /** As sent: the leaf first, without the root. */
  readonly chainDer: Buffer[];
  readonly chainBytes: number;
  /** Envoy reloads both files when something is renamed into this folder. */
  readonly watchedDirectory: string;
  readonly chainFile: string;
  readonly keyFile: string;
}

export interface EdgeCertificates {
  /** By the config's name, for those that an arm uses and that have been sound. */
  served(): Record<string, ServedCertificate>;
  /** The arms that must get no clients now. */
  withheld(): Withheld;
  /** What is served from these files, whatever they hold by now. */
  bundleOf(source: CertificateSource): Bundle | undefined;
  /** Sets the one listener, which is called as Envoy is handed a renewal. */
  onRenewal(listener: (() => void) | undefined): void;
  report(): EdgeReport<'certificates'>;
  stop(): Promise<void>;
}

interface Context {
  readonly config: Config;
  readonly layout: Layout;
  readonly env: Environment;
  progress?(message: string): void;
}

interface Watched {
  readonly name: string;
  readonly dir: string;
  /** Undefined until the files have been sound. */
  bundle: Bundle | undefined;
  /** Fingerprints of the user's files: at the last poll, and when they were last read and checked. */
  seen: string;
  judged: string;
  judgedAt: number;
  renewedAt: Date | undefined;
  refusal: string | undefined;
}

type Loaded = Watched & { bundle: Bundle };
const isLoaded = (entry: Watched): entry is Loaded => entry.bundle !== undefined;
const isFatal = ({ severity }: Problem): boolean => severity === 'fatal';

export interface CertificateOptions {
  /** The folder for the copies. */
  readonly root?: string;
  /** Before a reload. Its certificates stay in service where their files are unfit, as after a refused renewal. */
  readonly from?: EdgeCertificates | undefined;
}

/** Polled, since inotify misses swapped parent links and network file systems. */
const pollMs = 1000;
/** A refusal can end without a change to the files: a certificate becomes valid, or the disk has room again. */
const retryMs = 15_000;

/** A certificate that cannot be served is no error here: the arms that use it are withheld until it can. */
export async function startCertificates(context: Context, options: CertificateOptions = {}): Promise<EdgeCertificates> {
  const { config, layout } = context;
  const { root = join(layout.edge, 'certificates'), from } = options;
  const say = (message: string): void => context.progress?.(printable(message));
  const watched = namesInUse(config).map((name) => load(name, join(root, name), context, from));
  makePrivateDir(root);
  removeAllBut(
    root,
    watched.filter(isLoaded).map(({ name }) => name),
  );
  let withheld = withheldOf(watched, config);
  let checkedAt = Date.now();
  let onRenewal: (() => void) | undefined;

  const watching = repeat(pollMs, () => {
    let hasChanged = false;
    for (const entry of watched) {
      if (!isDue(entry, fingerprintOf(config.certificates[entry.name]!))) continue;
      const { bundle, refusal } = entry;
      renew(entry, context);
      hasChanged = true;
      if (bundle && entry.refusal && entry.refusal !== refusal) say(`Warning: ${describeRefusal(entry)}`);
      if (!entry.bundle || entry.bundle.sent === bundle?.sent) continue;
      say(`Renewed certificate ${entry.name}: ${describe(entry.bundle)}`);
      onRenewal?.();
    }
    const now = Date.now();
    const ends = watched.flatMap(({ bundle }) => bundle?.sent.map(({ validTo }) => Date.parse(validTo)) ?? []);
    // A certificate is valid through the whole of its last second.
    if (!hasChanged && !ends.some((end) => end + 1000 >= checkedAt && end <= now)) return;
    const before = withheld;
    [withheld, checkedAt] = [withheldOf(watched, config), now];
    for (const [arm, why] of Object.entries(withheld)) if (!before[arm]) say(`Problem: arm ${arm}: ${why}`);
  });

  return {
    served: () => Object.fromEntries(watched.filter(isLoaded).map((entry) => [entry.name, servedOf(entry)])),
    withheld: () => withheld,
    bundleOf: (source) => watched.find(({ name }) => isDeepStrictEqual(config.certificates[name], source))?.bundle,
    onRenewal: (listener) => void (onRenewal = listener),
    report: () => reportOf(watched.filter(isLoaded), config, watching.failure()),
    stop: () => watching.stop(),
  };
}

function load(name: string, dir: string, { config, env }: Context, from: EdgeCertificates | undefined): Watched {
  const source = config.certificates[name]!;
  // Taken before reading, so that a renewal in between is noticed.
  const seen = fingerprintOf(source);
  const expectation = expectationOf(config, new Date());
  const found = inspect(source, env, expectation);
  const refusal = found.problems.filter(isFatal).map(describeProblem).join(' ') || undefined;
  const kept = from?.bundleOf(source);
  const isKeptFit = kept !== undefined && !checkBundle(kept, expectation).some(isFatal);
  const bundle = refusal === undefined ? found.bundle : isKeptFit ? kept : undefined;
  if (bundle) publish(dir, bundle);
  return { name, dir, bundle, seen, judged: seen, judgedAt: Date.now(), renewedAt: undefined, refusal };
}

function withheldOf(watched: readonly Watched[], config: Config): Withheld {
  const { arms } = config.experiment;
  const describeAll = (problems: Problem[]): string => problems.filter(isFatal).map(describeProblem).join(' ');
  const faultOf = ({ bundle, refusal }: Watched): string =>
    bundle ? describeAll(checkBundle(bundle, expectationOf(config, new Date()))) : refusal!;
  const faults = new Map(watched.map((entry) => [entry.name, faultOf(entry)]));
  const sound = watched.filter(isLoaded).filter(({ name }) => !faults.get(name));
  const bundles = new Map(sound.map(({ name, bundle }) => [name, bundle]));
  const reasons: Record<string, string> = {};
  for (const name of new Set([controlArm, ...Object.keys(arms)])) {
    const arm = arms[name]!;
    // An arm is also unfit if it lacks a name that control has, or has two keys of one type.
    const pair = { ...(!reasons[controlArm] && { [controlArm]: arms[controlArm]! }), [name]: arm };
    const reason =
      arm.certificates.flatMap((each) => faults.get(each) || []).join(' ') ||
      describeAll(checkArms({ ...config, experiment: { arms: pair } }, bundles));
    if (reason) reasons[name] = reason;
  }
  return reasons;
}

/** Tools write the key and the chain one after the other, so files are judged once they have stood still for a poll. */
function isDue(entry: Watched, fingerprint: string): boolean {
  const isSettled = fingerprint === entry.seen;
  entry.seen = fingerprint;
  if (!isSettled) return false;
  return fingerprint !== entry.judged || (entry.refusal !== undefined && Date.now() - entry.judgedAt > retryMs);
}

function renew(entry: Watched, { config, env }: Context): void {
  entry.judged = entry.seen;
  entry.judgedAt = Date.now();
  const expectation = expectationOf(config, new Date(), entry.bundle);
  const { bundle, problems } = inspect(config.certificates[entry.name]!, env, expectation);
  const old = entry.bundle;
  // With nothing to keep serving, the files need only be as good as at a start.
  const tolerated = (old ? checkBundle(old, expectation) : problems).map(({ code }) => code);
  const isNewError = ({ severity, code }: Problem): boolean => severity === 'error' && !tolerated.includes(code);
  const reasons = problems.filter((problem) => problem.severity === 'fatal' || isNewError(problem));
  entry.refusal = reasons.map(describeProblem).join(' ') || undefined;
  if (!bundle || entry.refusal) return;
  if (old && servedAlgorithm(bundle.keyType) !== servedAlgorithm(old.keyType)) {
    // certbot's default changed from RSA to ECDSA, which would quietly turn control into a second treatment.
    const change = `the key changed from ${old.keyType} to ${bundle.keyType}`;
    entry.refusal = `${bundle.chainFile}: ${change}, which would change the experiment. Run firstflight reload if that is meant.`;
    return;
  }
  if (old && normalised(bundle).fullchainPem === normalised(old).fullchainPem) {
    entry.bundle = { ...bundle, sent: old.sent, leaf: old.leaf };
    return;
  }
  try {
    publish(entry.dir, bundle);
    entry.bundle = bundle;
    entry.renewedAt = new Date();
  } catch (error) {
    entry.refusal = `${entry.dir}: ${messageOf(error)}.`;
  }
}

/** One rename replaces the chain and the key together, so Envoy never reads one without the other. */
function publish(dir: string, bundle: Bundle): void {
  const { fullchainPem, keyPem } = normalised(bundle);
  const version = randomBytes(6).toString('hex');
  try {
    writeAtomically(join(dir, version, 'fullchain.pem'), fullchainPem);
    writeAtomically(join(dir, version, 'privkey.pem'), keyPem);
    symlinkSync(version, join(dir, `${version}.link`));
    renameSync(join(dir, `${version}.link`), join(dir, 'current'));
  } catch (error) {
    rmSync(join(dir, version), { recursive: true, force: true });
    throw error;
  }
  removeAllBut(dir, ['current', version]);
}

/** Old copies hold private keys. */
function removeAllBut(dir: string, keep: readonly string[]): void {
  for (const name of readdirSync(dir)) {
    if (!keep.includes(name)) rmSync(join(dir, name), { recursive: true, force: true });
  }
}

function servedOf({ name, dir, bundle }: Loaded): ServedCertificate {
  return {
    name,
    keyType: bundle.keyType,
    algorithm: servedAlgorithm(bundle.keyType)!,
    names: bundle.names,
    notAfter: new Date(bundle.leaf.validTo),
    chainDer: bundle.sent.map(({ raw }) => raw),
    chainBytes: chainBytesOf(bundle),
    watchedDirectory: dir,
    chainFile: join(dir, 'current', 'fullchain.pem'),
    keyFile: join(dir, 'current', 'privkey.pem'),
  };
}

function reportOf(watched: readonly Loaded[], config: Config, failure: string | undefined): EdgeReport<'certificates'> {
  const problems = [
    ...watched.flatMap(({ bundle }) => checkBundle(bundle, expectationOf(config, new Date()))),
    ...checkArms(config, new Map(watched.map(({ name, bundle }) => [name, bundle]))),
  ];
  const certificates = watched.map(({ name, bundle, renewedAt, refusal }) => ({
    name,
    ...summarise(bundle),
    renewed_at: renewedAt?.toISOString() ?? null,
    renewal_error: refusal ?? null,
  }));
  return {
    details: { certificates },
    summary: watched.map(({ name, bundle }) => `certificate ${name}: ${describe(bundle)}`),
    warnings: [
      ...watched.filter(({ refusal }) => refusal).map(describeRefusal),
      ...problems.map(describeProblem),
      ...(failure ? [`Watching for renewed certificates failed: ${failure}`] : []),
    ],
  };
}

function describe(bundle: Bundle): string {
  return `${bundle.keyType}, ${chainBytesOf(bundle)} bytes, expires ${formatTime(new Date(bundle.leaf.validTo))}`;
}

function describeRefusal({ name, refusal }: Watched): string {
  return `The renewal of certificate ${name} was refused, and the old one is still served. ${refusal}`;
}
