// Checks the user's certificates, and follows their renewals. The runtime hands Envoy what is held here.
import { isDeepStrictEqual } from 'node:util';
import { checkArms } from '../../certs/check-arms.ts';
import { expectationOf, type Inspection, namesInUse } from '../../certs/check-config.ts';
import { checkBundle, formatTime } from '../../certs/check.ts';
import { blocking, type Fault, faultsOf, isLoadable, ownFaults } from '../../certs/faults.ts';
import { describeProblem, type Problem } from '../../certs/problem.ts';
import { type Bundle, chainBytesOf, chainPemOf, fingerprintOf } from '../../certs/read.ts';
import { isServable, judgeRenewal } from '../../certs/renewal.ts';
import { summarise } from '../../certs/summary.ts';
import { forcedIds } from '../../experiment/stages/split-file.ts';
import type { CertificateSource } from '../../model/config/certificates.ts';
import type { Config } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import type { CertificateFault, EdgeStatus } from '../../model/status.ts';
import { printable } from '../../model/text.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { reasonsByArm, type Withheld } from './withhold.ts';

/** What one piece of the edge adds to `status`. */
export interface EdgeReport<Key extends keyof EdgeStatus> {
  readonly details: Pick<EdgeStatus, Key>;
  readonly summary: readonly string[];
  readonly warnings: readonly string[];
}

export interface EdgeCertificates {
  /** The certificates that an arm uses and that Envoy can load, by their names in the config. */
  bundles(): ReadonlyMap<string, Bundle>;
  /** The arms that must get no clients now. */
  withheld(): Withheld;
  /** The withheld arms that Envoy cannot load as they are configured, not even for a probe port. */
  unloadable(): Withheld;
  /** The faults that `certs check` finds in the served certificates, by arm, including any that `--force` overrides. */
  faults(): readonly Fault[];
  /** The faults that block a raise. `rollout set` and `auto` read them from each heartbeat. */
  objections(): CertificateFault[];
  /** The bundle that is served for this source, even if its files have changed since. */
  bundleOf(source: CertificateSource): Bundle | undefined;
  /** Sets the one callback, which is called when a renewal has been accepted. */
  onRenewal(listener: (() => void) | undefined): void;
  report(): EdgeReport<'certificates' | 'faults'>;
  stop(): Promise<void>;
}

interface Context {
  readonly config: Config;
  readonly env: Environment;
  progress?(message: string): void;
}

interface Watched extends Inspection {
  readonly name: string;
  /** Undefined until Envoy can be given the files. */
  bundle: Bundle | undefined;
  /** The bundle's problems, or those of the files if no bundle is loaded. */
  problems: Problem[];
  /** Fingerprints of the user's files: at the last poll, and when they were last read and checked. */
  polledFingerprint: string;
  checkedFingerprint: string;
  checkedAt: number;
  renewedAt: Date | undefined;
  refusal: string | undefined;
}

type Loaded = Watched & { bundle: Bundle };
const isLoaded = (entry: Watched): entry is Loaded => entry.bundle !== undefined;

/** How often the files are polled. inotify would miss a swapped symlink above them, and network file systems. */
const pollMs = 1000;
/** How often a refused renewal is retried. Unchanged files can pass later, once they are valid or readable. */
const retryMs = 15_000;

/**
 * Loads the certificates and watches for renewals. One that cannot be served is no error here: the arms that use it are
 * withheld until it can. `from` has the certificates from before a reload, which stay in service if their files fail
 * the checks, as after a refused renewal.
 */
export function startCertificates(context: Context, from?: EdgeCertificates): EdgeCertificates {
  const { config } = context;
  const say = (message: string): void => context.progress?.(printable(message));
  const watched = load(context, from);
  let faults = faultsOf(config, heldIn(watched));
  let datesCheckedAt = Date.now();
  let onRenewal: (() => void) | undefined;
  // The stage is read each time, since `--force` and an abort change it. It can override only a fault that exists.
  const blocked = (): Fault[] => (faults.length > 0 ? blocking(faults, forcedIds(config)) : []);

  /** Checks an entry's files, and returns whether a new chain was accepted. */
  function follow(entry: Watched): boolean {
    const { bundle, refusal } = entry;
    renew(entry, watched, context);
    if (bundle && entry.refusal && entry.refusal !== refusal) say(`Warning: ${describeRefusal(entry)}`);
    if (!entry.bundle || entry.bundle.sent === bundle?.sent) return false;
    say(`Renewed certificate ${entry.name}: ${describe(entry.bundle)}`);
    return true;
  }

  const watching = repeat(pollMs, () => {
    const now = Date.now();
    const dated = watched.filter(isLoaded).filter(({ bundle }) => hasDateBetween(bundle, datesCheckedAt, now));
    datesCheckedAt = now;
    for (const entry of dated) entry.problems = checkBundle(entry.bundle, expectationOf(config, new Date(now)));
    const due = watched.filter((entry) => isDue(entry, fingerprintOf(config.certificates[entry.name]!)));
    if (dated.length + due.length === 0) return;
    const before = reasonsByArm(blocked());
    const renewed = due.filter(follow);
    // Retry refused renewals, since the cause may have been another chain that has just expired or been replaced.
    if (dated.length + renewed.length > 0) {
      renewed.push(
        ...watched
          .filter(
            ({ refusal, polledFingerprint, checkedFingerprint }) => refusal && polledFingerprint === checkedFingerprint,
          )
          .filter(follow),
      );
    }
    faults = faultsOf(config, heldIn(watched));
    if (renewed.length > 0) onRenewal?.();
    for (const [arm, why] of Object.entries(reasonsByArm(blocked()))) {
      if (!Object.hasOwn(before, arm)) say(`Problem: arm ${arm}: ${why}`);
    }
  });

  const isUnloadable = ({ arm, problem }: Fault): boolean =>
    !isLoadable(problem) ||
    watched.some(({ name, bundle }) => !bundle && config.experiment.arms[arm]!.certificates.includes(name));
  return {
    bundles: () => new Map(watched.filter(isLoaded).map(({ name, bundle }) => [name, bundle])),
    withheld: () => reasonsByArm(blocked()),
    unloadable: () => reasonsByArm(faults.filter(isUnloadable)),
    faults: () => faults,
    objections: () => ownFaults(faults),
    bundleOf: (source) => watched.find(({ name }) => isDeepStrictEqual(config.certificates[name], source))?.bundle,
    onRenewal: (listener) => void (onRenewal = listener),
    report: () => reportOf(watched.filter(isLoaded), config, faults, watching.failure()),
    stop: () => watching.stop(),
  };
}

const heldIn = (watched: readonly Watched[]): Map<string, Inspection> =>
  new Map(watched.map((entry) => [entry.name, entry]));

/**
 * Loads the certificates in use. On a reload the files are checked as a renewal, so that a refused one stays refused.
 */
function load({ config, env }: Context, from: EdgeCertificates | undefined): Watched[] {
  const watched = namesInUse(config).map((name): Watched => {
    const source = config.certificates[name]!;
    // Taken before reading, so that a renewal in between is noticed.
    const polledFingerprint = fingerprintOf(source);
    const bundle = from?.bundleOf(source);
    const kept = { bundle, problems: bundle ? checkBundle(bundle, expectationOf(config, new Date())) : [] };
    const held = isServable(kept) ? kept : { bundle: undefined, problems: [] };
    const times = { checkedAt: Date.now(), renewedAt: undefined };
    return { name, ...held, polledFingerprint, checkedFingerprint: polledFingerprint, ...times, refusal: undefined };
  });
  const context = { plan: config, env, held: heldIn(watched), forced: forcedIds(config), isReload: true };
  for (const entry of [...watched.filter((one) => !one.bundle), ...watched.filter(isLoaded)]) {
    const { bundle, problems, refusal } = judgeRenewal(entry.name, context);
    Object.assign(entry, { refusal }, refusal ? !entry.bundle && { problems } : { bundle, problems });
  }
  return watched;
}

/** Whether one of the chain's certificates became valid or expired. Each is valid through the whole of its last second. */
function hasDateBetween({ sent, roots, nearby }: Bundle, fromMs: number, toMs: number): boolean {
  return [...sent, ...roots, ...nearby.map(({ certificate }) => certificate)]
    .flatMap(({ validFrom, validTo }) => [Date.parse(validFrom), Date.parse(validTo)])
    .some((ms) => ms + 1000 >= fromMs && ms <= toMs);
}

/**
 * Whether an entry's files should be checked now. Tools write the key and the chain one after the other, so the files
 * must first stay unchanged for one poll.
 */
function isDue(entry: Watched, fingerprint: string): boolean {
  const isSettled = fingerprint === entry.polledFingerprint;
  entry.polledFingerprint = fingerprint;
  if (!isSettled) return false;
  return (
    fingerprint !== entry.checkedFingerprint || (entry.refusal !== undefined && Date.now() - entry.checkedAt > retryMs)
  );
}

function renew(entry: Watched, watched: readonly Watched[], { config, env }: Context): void {
  entry.checkedFingerprint = entry.polledFingerprint;
  entry.checkedAt = Date.now();
  const context = { plan: config, env, held: heldIn(watched), forced: forcedIds(config), isReload: false };
  const { bundle, problems, refusal } = judgeRenewal(entry.name, context);
  const old = entry.bundle;
  entry.refusal = refusal;
  if (refusal && !old) entry.problems = problems;
  if (!bundle || refusal) return;
  if (old && chainPemOf(bundle) === chainPemOf(old)) {
    return void Object.assign(entry, { bundle: { ...bundle, sent: old.sent, leaf: old.leaf }, problems });
  }
  Object.assign(entry, { bundle, problems, renewedAt: new Date() });
}

function reportOf(
  watched: readonly Loaded[],
  config: Config,
  faults: readonly Fault[],
  failure: string | undefined,
): EdgeReport<'certificates' | 'faults'> {
  // The report on withheld arms has these.
  const told = new Set(blocking(faults, forcedIds(config)).map(({ reason }) => reason));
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
    details: { certificates, faults: ownFaults(faults) },
    summary: watched.map(({ name, bundle }) => `certificate ${name}: ${describe(bundle)}`),
    warnings: [
      ...watched.filter(({ refusal }) => refusal).map(describeRefusal),
      ...problems.map(describeProblem).filter((text) => !told.has(text)),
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
