// `init --envoy`: an experiment for the sites that a team's Envoy config serves.
import { existsSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { issueAuthority, issueChain } from '../../certs/issue.ts';
import { covers } from '../../certs/path.ts';
import { readBundle } from '../../certs/read.ts';
import { chainFilesIn } from '../../certs/write.ts';
import type { CertificateSource } from '../../model/config/certificates.ts';
import { InputError } from '../../model/errors.ts';
import { fieldsOf } from '../../proxy/config/fields.ts';
import { MissingFileError, type ServedToday, TeamConfig } from '../../proxy/run/attached/input.ts';
import { type FoundSite, surveySites } from '../../proxy/run/attached/survey.ts';

export interface SitePlan {
  readonly names: readonly string[];
  readonly place: string;
  /** Names under `certificates`: those that are served today, and the one that treatment adds. */
  readonly present: readonly string[];
  readonly added: string | undefined;
  readonly isLab: boolean;
}

export interface EnvoyPlan {
  readonly file: string;
  readonly workdir: string;
  readonly sites: readonly SitePlan[];
  readonly certificates: Readonly<Record<string, CertificateSource>>;
  /** The files to write, by path. */
  readonly files: ReadonlyMap<string, string | Buffer>;
  readonly notes: readonly string[];
}

/**
 * Finds the sites in Envoy's config. The config does not give Envoy's working directory, so this takes the first of
 * `workdirs` in which the files that it names exist.
 */
function surveyFrom(file: string, workdirs: readonly string[], wanted: string | undefined) {
  let firstFailure: unknown;
  for (const workdir of workdirs) {
    try {
      const team = new TeamConfig(file, workdir);
      return { team, ...surveySites(team, wanted) };
    } catch (error) {
      if (!(error instanceof MissingFileError)) throw error;
      firstFailure ??= new InputError(error.message, error.hint && 'Run init in the folder that Envoy runs in.');
    }
  }
  throw firstFailure;
}

/**
 * The `certificates` entry for a certificate that Envoy serves. An inline chain or key gets a file in the folder `at`.
 */
function sourceOf(team: TeamConfig, { source }: ServedToday, at: string, files: Map<string, string | Buffer>) {
  const fileOf = (field: unknown, ending: string): string | undefined => {
    const { filename, environment_variable } = fieldsOf(field);
    if (field === undefined || environment_variable !== undefined) return undefined;
    if (filename !== undefined) return team.locate(String(filename), 'a certificate');
    files.set(join(at, ending), team.bytesOf(field, 'a certificate'));
    return join(at, ending);
  };
  const password_env = fieldsOf(source.password).environment_variable as string | undefined;
  return {
    chain: fileOf(source.certificate_chain ?? source.pkcs12, 'fullchain.pem')!,
    key: fileOf(source.private_key, 'privkey.pem'),
    password_file: fileOf(source.password, 'password'),
    password_env,
  };
}

const isEcdsa = ({ leaf }: Pick<ServedToday, 'leaf'>): boolean => leaf.publicKey.asymmetricKeyType === 'ec';

/**
 * Finds a site's ECDSA certificate in a folder next to its RSA one, where certbot, acme.sh and `certs issue` put it.
 */
function ecdsaBeside(chainFile: string, names: readonly string[]): CertificateSource | undefined {
  const [parent, own] = [dirname(dirname(chainFile)), basename(dirname(chainFile))];
  try {
    const likely = readdirSync(parent).filter(
      (name) => /^ec(dsa|c)/i.test(name) || (name !== own && name.startsWith(own)),
    );
    return likely.sort().flatMap((name) => ecdsaChainIn(join(parent, name), names))[0];
  } catch {
    return undefined;
  }
}

function ecdsaChainIn(dir: string, names: readonly string[]): CertificateSource[] {
  try {
    if (!statSync(dir).isDirectory()) return [];
    const bundle = readBundle({ chain: dir }, {});
    const fits = isEcdsa(bundle) && bundle.key && names.every((name) => covers(bundle.names, name));
    return fits && Date.parse(bundle.leaf.validTo) > Date.now()
      ? [{ chain: bundle.chainFile, key: bundle.keyFile }]
      : [];
  } catch {
    // This folder is only a guess, so a failure to read it is no error.
    return [];
  }
}

const maxNotesShown = 10;

function chooseSites(file: string, found: FoundSite[], notes: string[], wanted: string | undefined): FoundSite[] {
  if (found.length === 0) {
    const what = `${file}: no filter chain ends TLS for ${wanted ?? 'a host name'} with a certificate that firstflight can read`;
    throw new InputError([what, ...notes.slice(0, maxNotesShown)].join('\n'));
  }
  const [withEcdsa, without] = [true, false].map((has) =>
    found.filter(({ certificates }) => certificates.some(isEcdsa) === has),
  );
  if (without!.length === 0) {
    notes.push(
      'ECDSA is served already, so both arms are alike. Give treatment the certificates that you want to try.',
    );
    return found;
  }
  notes.push(...withEcdsa!.map(({ names }) => `${names.join(', ')} is left out, since it has ECDSA already.`));
  return without!;
}

/** Plans the new config and its files, and writes nothing. `home` is the new config's folder. */
export async function planForEnvoy(given: string, home: string, wanted: string | undefined): Promise<EnvoyPlan> {
  const file = resolve(given);
  const { team, notes, ...survey } = surveyFrom(file, [...new Set([resolve('.'), dirname(file), home])], wanted);
  const found = chooseSites(file, survey.sites, notes, wanted);
  const files = new Map<string, string | Buffer>();
  const certificates: Record<string, CertificateSource> = {};
  const known = new Map<string, string>();
  /** Adds a certificate to `certificates` once, however many sites use it, and returns its name. */
  const register = (id: string, stem: string, make: (dir: string) => CertificateSource): string => {
    if (known.has(id)) return known.get(id)!;
    const isTaken = (name: string): boolean => name in certificates || existsSync(join(home, 'certificates', name));
    let name = stem;
    for (let count = 2; isTaken(name); count++) name = `${stem}-${count}`;
    certificates[name] = make(join(home, 'certificates', name));
    known.set(id, name);
    return name;
  };
  const authority = await issueAuthority({ root: 'ECDSA-P256', intermediate: 'ECDSA-P256' });
  const sites: SitePlan[] = [];
  for (const { names, place, certificates: today } of found) {
    const prefix =
      found.length > 1
        ? `${names[0]!
            .replace('*', 'any')
            .replace(/^\W+|^_+/, '')
            .slice(0, 50)}-`
        : '';
    const present = today.map((one) =>
      register(one.leaf.fingerprint256, `${prefix}${isEcdsa(one) ? 'ecdsa' : 'rsa'}`, (dir) =>
        sourceOf(team, one, dir, files),
      ),
    );
    const certified = [...new Set(today.flatMap((one) => one.names))];
    const beside = ecdsaBeside(certificates[present[0]!]!.chain, certified);
    const lab =
      today.some(isEcdsa) || beside ? undefined : await issueChain({ names: certified, leaf: 'ECDSA-P256', authority });
    const write = (dir: string): CertificateSource => {
      const { chain, key, root } = chainFilesIn(dir);
      files.set(chain, lab!.fullchainPem).set(key, lab!.keyPem).set(root, lab!.rootPem);
      return { chain, key };
    };
    const added = today.some(isEcdsa)
      ? undefined
      : register(beside?.chain ?? names[0]!, `${prefix}ecdsa`, beside ? () => beside : write);
    sites.push({ names, place, present, added, isLab: lab !== undefined });
  }
  if ([...files.keys()].some((path) => !files.has(join(dirname(path), 'root.pem')))) {
    notes.push(
      `What Envoy's config holds inline was copied to ${join(home, 'certificates')}. Renew it in both places.`,
    );
  }
  // A copy of a key lies beside the config, which is often in a repository.
  for (const path of [...files.keys()]) files.set(join(dirname(path), '.gitignore'), '*\n');
  return { file, workdir: team.workdir, sites, certificates, files, notes };
}

/** A path as the config in `home` should give it: relative if it is inside that folder, and otherwise absolute. */
export function pathFrom(home: string, path: string): string {
  const near = relative(home, path) || '.';
  return near.startsWith('..') || near.startsWith('~') ? path : near;
}
