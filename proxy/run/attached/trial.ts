// Proves the experiment on the team's own Envoy binary, in a folder and on a loopback port of its own.
//
// In each arm a real handshake must get one of that arm's certificates, and the module's record must say what the client
// saw. That, and no list of versions, decides whether an Envoy will do.
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type { Bundle } from '../../../certs/read.ts';
import { writeAtomically } from '../../../infra/files.ts';
import { until } from '../../../infra/host/until.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { CheckError, codeOf, messageOf } from '../../../model/errors.ts';
import { controlArm, type EdgeRecord } from '../../../model/record.ts';
import { percentsOf } from '../../../model/split.ts';
import { listOf } from '../../config/fields.ts';
import type { ExperimentModel, Offer } from '../../config/model.ts';
import type { SplitListener } from '../../config/transform/bootstrap.ts';
import { trialConfig, type TrialConfig } from '../../config/trial.ts';
import { shareCertificate } from '../copies.ts';
import { askEnvoys } from '../envoys.ts';
import { saveState } from '../folder.ts';
import { shareSecrets } from '../listeners.ts';
import { inventoryOf, stateOf } from '../state.ts';
import { privateAccess } from '../swap.ts';
import { buildAttached } from './build.ts';
import type { TeamConfig } from './input.ts';
import { hasGroup, trialClients, trialVisit, type ObservedHandshake } from './trial-client.ts';
import { type TrialEnvoy, withTrialEnvoy } from './trial-envoy.ts';

export interface Trial {
  readonly envoy: TrialEnvoy;
  readonly team: TeamConfig;
  /** The model, with a temporary shared folder that is ready for Envoy. */
  readonly model: ExperimentModel;
  readonly bundles: ReadonlyMap<string, Bundle>;
  readonly split: readonly SplitListener[];
}

/** A completed handshake. Its record is found by `address`, which is unique to it. */
interface Handshake extends ObservedHandshake {
  readonly address: string;
  readonly arm: string;
  readonly what: string;
  readonly key: string | undefined;
}

/** The client's groups. Undefined if this Node has none of the arm's, as before OpenSSL 3.5 for ML-KEM. */
function groupsFor({ tlsParams }: Offer): ConnectionOptions | undefined {
  const named = listOf(tlsParams.ecdh_curves).flatMap((entry) => String(entry).split(':'));
  const known = named.filter(hasGroup);
  if (named.length === 0) return {};
  // Under TLS 1.2 a client must list the curve of an ECDSA certificate too.
  return known.length > 0 ? { ecdhCurve: [...new Set([...known, 'P-256', 'P-384', 'P-521'])].join(':') } : undefined;
}

class Visits {
  readonly handshakes: Handshake[] = [];
  readonly warnings: string[] = [];
  readonly #bundles: Trial['bundles'];
  readonly #port: number;
  /** The older kinds of client that control serves, by target and kind. */
  readonly #servedByControl = new Set<string>();
  #count = 0;

  constructor(bundles: Trial['bundles'], port: number) {
    this.#bundles = bundles;
    this.#port = port;
  }

  async #visit(
    arm: string,
    { site, port }: TrialConfig['targets'][number],
    kind: string,
    options: ConnectionOptions,
  ): Promise<ObservedHandshake> {
    const count = ++this.#count;
    const address = `10.${count >> 16}.${(count >> 8) & 255}.${count & 255}`;
    const servername = site.names[0]!.replace('*', 'trial');
    const what = `${kind} that asks for ${servername} in ${arm} (${site.original.place})`;
    const seen = await trialVisit(this.#port, address, port, { servername, ...options }).catch((error: unknown) => {
      throw new CheckError(`${what} fails: ${codeOf(error) ?? messageOf(error)}`);
    });
    const bundle = site.offers[arm]!.certificates.map((name) => this.#bundles.get(name)!).find(
      ({ leaf }) => leaf.fingerprint256 === seen.leaf,
    );
    if (!bundle && !seen.resumed) throw new CheckError(`${what} gets a certificate that is not one of that arm's`);
    this.handshakes.push({ ...seen, address, arm, what, key: seen.resumed ? undefined : bundle!.keyType });
    return seen;
  }

  /**
   * Tries each kind of client in an arm. Control must be tried first: an older client that control serves must also be
   * served by any arm that steers and has control's TLS settings.
   */
  async tryArm(arm: string, target: TrialConfig['targets'][number]): Promise<void> {
    const { offers, number, original } = target.site;
    const groups = groupsFor(offers[arm]!);
    if (!groups) return void this.warnings.push(`Arm ${arm} was not tried, since this Node has none of its groups.`);
    const [[current], ...older] = Object.entries(trialClients) as [[string, object], ...[string, object][]];
    const { session, leaf } = await this.#visit(arm, target, current, groups);
    const added = offers[arm]!.certificates.filter((name) => !offers[controlArm]!.certificates.includes(name));
    if (added.length > 0 && !added.some((name) => this.#bundles.get(name)!.leaf.fingerprint256 === leaf)) {
      this.warnings.push(
        `${original.place}: in ${arm}, ${current} gets control's certificate and not ${added.join(' or ')}. See whether tls_params allow it.`,
      );
    }
    if (session) await this.#visit(arm, target, `${current} with a session`, { ...groups, session });
    const isAlike =
      offers[arm]!.steers && JSON.stringify(offers[arm]!.tlsParams) === JSON.stringify(offers[controlArm]!.tlsParams);
    for (const [kind, limits] of older) {
      const key = [target.port, number, kind].join();
      try {
        await this.#visit(arm, target, kind, limits);
        if (arm === controlArm) this.#servedByControl.add(key);
      } catch (error) {
        if (isAlike && this.#servedByControl.has(key)) throw error;
      }
    }
  }
}

function requireTrueRecords(dir: string, handshakes: readonly Handshake[]): void {
  const lines = readdirSync(dir).flatMap((name) => readFileSync(join(dir, name), 'utf8').split('\n').filter(Boolean));
  const records = new Map(
    lines.map((line) => JSON.parse(line) as EdgeRecord).map((record) => [record.address, record]),
  );
  for (const { address, arm, what, key, resumed } of handshakes) {
    const record = records.get(address);
    if (record?.arm !== arm || !record.http || !record.tls) throw new CheckError(`${what} is not recorded in full`);
    if ((record.cert_key ?? key) !== key || (record.resumed ?? resumed) !== resumed) {
      throw new CheckError(
        `${what} gets ${key ?? 'its session'}, and the module records ${record.cert_key ?? 'a resumed session'}`,
      );
    }
  }
}

/** Runs the trial, and returns the number of handshakes and any warnings. Throws a CheckError that says what failed. */
export async function tryExperiment({
  envoy,
  team,
  model,
  bundles,
  split: listeners,
}: Trial): Promise<{ handshakes: number; warnings: string[] }> {
  const { dir, records } = model;
  const { experiment } = model.config;
  const port = await freePort();
  const sites = listeners.flatMap(({ sites }) => sites);
  const { config, targets } = trialConfig(team, sites, port);
  const attached = buildAttached(team, { ...model, probes: {}, beacon: undefined }, bundles, config);
  mkdirSync(records, { recursive: true });
  shareSecrets(dir, team, attached);
  writeAtomically(join(dir, 'trial.json'), JSON.stringify(attached.bootstrap));
  for (const [name, bundle] of bundles) shareCertificate(dir, name, bundle, privateAccess);
  const inventory = inventoryOf(model, { model, copied: [], tls: {} }, bundles, {});
  // An arm whose certificate has expired is withheld, and its probe port must work all the same.
  const arms = Object.fromEntries(Object.entries(inventory.arms).map(([arm, own]) => [arm, { ...own, expires: null }]));

  const visits = new Visits(bundles, port);
  const place = { file: join(dir, 'trial.json'), cwd: team.workdir, port };
  async function tryArms(stop: () => Promise<void>): Promise<void> {
    for (const [index, arm] of [...new Set([controlArm, ...Object.keys(experiment.arms)])].entries()) {
      const split = {
        experiment: experiment.name,
        stage: index + 1,
        percents: percentsOf(experiment, (one) => (one === arm ? 100 : 0)),
      };
      saveState(dir, stateOf({ ...inventory, arms, exclude: [] }, { split, ranges: {}, last_abort: 0 }));
      const isLoaded = async (): Promise<boolean> => (await askEnvoys(dir)).answers[0]?.stage === split.stage;
      if (!(await until(isLoaded, { withinMs: 20_000, everyMs: 20 })))
        throw new CheckError('the module does not follow the split');
      for (const target of targets) await visits.tryArm(arm, target);
    }
    await stop();
    requireTrueRecords(records, visits.handshakes);
  }
  await withTrialEnvoy(envoy, place, tryArms).catch((error: unknown) => {
    throw new CheckError(
      `Envoy ${envoy.version} (${envoy.binary}) fails the trial of the experiment: ${messageOf(error)}`,
      'Nothing was written for your Envoy.',
    );
  });
  return { handshakes: visits.handshakes.length, warnings: [...new Set(visits.warnings)] };
}
