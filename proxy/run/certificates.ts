// Hands Envoy tidy copies of the user's certificates, and follows their renewals.
import { randomBytes } from 'node:crypto';
import { readdirSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { checkArms, expectationOf, inspect, inspectPlan, namesInUse } from '../../certs/check-config.ts';
import { checkBundle, formatTime } from '../../certs/check.ts';
import { type KeyAlgorithm, servedAlgorithm } from '../../certs/key-types.ts';
import { describeProblem, type Problem } from '../../certs/problem.ts';
import { type Bundle, chainBytesOf, fingerprintOf, normalised } from '../../certs/read.ts';
import { summarise } from '../../certs/summary.ts';
import { writeAtomically } from '../../infra/files.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import type { Layout } from '../../model/layout.ts';
import type { Environment } from '../../model/secret.ts';
import { printable } from '../../model/text.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { EdgeReport } from './health.ts';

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
  /** By the config's name, for those that an arm uses. */
  served(): Record<string, ServedCertificate>;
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
  bundle: Bundle;
  /** Fingerprints of the user's files: at the last poll, and when they were last read and checked. */
  seen: string;
  judged: string;
  judgedAt: number;
  renewedAt: Date | undefined;
  refusal: string | undefined;
}

/** Polled, since inotify misses swapped parent links and network file systems. */
const pollMs = 1000;
/** A refusal can end without a change to the files: a certificate becomes valid, or the disk has room again. */
const retryMs = 15_000;

/** Throws an InputError that names every file and cause which keeps the edge from serving. */
export async function startCertificates(
  context: Context,
  onRenewal?: (name: string) => void,
): Promise<EdgeCertificates> {
  const { config, layout, env } = context;
  const names = namesInUse(config);
  // Taken before reading, so that a renewal in between is noticed.
  const fingerprints = names.map((name) => fingerprintOf(config.certificates[name]!));
  const { bundles, problems } = inspectPlan(config, names, env, new Date());
  const fatal = problems.filter(({ severity }) => severity === 'fatal');
  if (fatal.length > 0) throw new InputError(fatal.map(describeProblem).join('\n'));
  const say = (message: string): void => context.progress?.(printable(message));
  for (const problem of problems) say(`Warning: ${describeProblem(problem)}`);

  const root = join(layout.edge, 'certificates');
  const watched = names.map((name, index): Watched => {
    const [dir, bundle, seen] = [join(root, name), bundles.get(name)!, fingerprints[index]!];
    publish(dir, bundle);
    return { name, dir, bundle, seen, judged: seen, judgedAt: 0, renewedAt: undefined, refusal: undefined };
  });
  removeAllBut(root, names);

  const watching = repeat(pollMs, () => {
    for (const entry of watched) {
      if (!isDue(entry, fingerprintOf(config.certificates[entry.name]!))) continue;
      const { bundle, refusal } = entry;
      renew(entry, context);
      if (entry.refusal && entry.refusal !== refusal) say(`Warning: ${describeRefusal(entry)}`);
      if (entry.bundle.sent === bundle.sent) continue;
      say(`Renewed certificate ${entry.name}: ${describe(entry.bundle)}`);
      onRenewal?.(entry.name);
    }
  });

  return {
    served: () => Object.fromEntries(watched.map((entry) => [entry.name, servedOf(entry)])),
    report: () => reportOf(watched, config, watching.failure()),
    stop: () => watching.stop(),
  };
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
  const expectation = expectationOf(config, new Date());
  const { bundle, problems } = inspect(config.certificates[entry.name]!, env, expectation);
  const tolerated = checkBundle(entry.bundle, expectation).map(({ code }) => code);
  const isNewError = ({ severity, code }: Problem): boolean => severity === 'error' && !tolerated.includes(code);
  const reasons = problems.filter((problem) => problem.severity === 'fatal' || isNewError(problem));
  entry.refusal = reasons.map(describeProblem).join(' ') || undefined;
  if (!bundle || entry.refusal) return;
  if (servedAlgorithm(bundle.keyType) !== servedAlgorithm(entry.bundle.keyType)) {
    // certbot's default changed from RSA to ECDSA, which would quietly turn control into a second treatment.
    const change = `the key changed from ${entry.bundle.keyType} to ${bundle.keyType}`;
    entry.refusal = `${bundle.chainFile}: ${change}, which would change the experiment. Restart the edge if that is meant.`;
    return;
  }
  if (normalised(bundle).fullchainPem === normalised(entry.bundle).fullchainPem) {
    entry.bundle = { ...bundle, sent: entry.bundle.sent, leaf: entry.bundle.leaf };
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

function servedOf({ name, dir, bundle }: Watched): ServedCertificate {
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

function reportOf(
  watched: readonly Watched[],
  config: Config,
  failure: string | undefined,
): EdgeReport<'certificates'> {
  const problems = [
    ...watched.flatMap(({ bundle }) => checkBundle(bundle, expectationOf(config, new Date()))),
    ...checkArms(config.experiment.arms, new Map(watched.map(({ name, bundle }) => [name, bundle]))),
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
