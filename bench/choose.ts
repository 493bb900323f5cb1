// Starts the subjects that the command line's choices name.
import { lookup } from 'node:dns/promises';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { type KeyType, keyTypes, parseKeyType, servedAlgorithm } from '../certs/key-types.ts';
import { readBundle } from '../certs/read.ts';
import { readCertificates } from '../certs/roots.ts';
import type { PartialConfig } from '../model/config/index.ts';
import { CheckError, InputError, messageOf } from '../model/errors.ts';
import { ciphers, findCode } from '../model/tls.ts';
import type { ClientTls, KeyFamily } from './load/runner.ts';
import type { Lab } from './lab.ts';
import { type Choices, oldGroups } from './choices.ts';
import { startApache } from './servers/apache.ts';
import { labCredentials, ownCredentials } from './servers/credentials.ts';
import { startEdge } from './servers/edge.ts';
import type { Credentials, Server } from './servers/server.ts';
import { prepareSubject, type Subject } from './subject.ts';

export interface SubjectChoices extends Choices {
  /** Verifies a chain whose root is at hand, even without --verify. */
  readonly verifyWherePossible?: boolean;
}

const defaultKeys: KeyType[] = ['RSA-2048', 'ECDSA-P256'];
/** Groups that need OpenSSL as the client: rustls has none of them. */
const opensslGroups = [...oldGroups, 'P-521'];

/** The credentials for a name from the config's `certificates`, or a lab chain if the name is a key type. */
export async function credentialsFor(lab: Lab, config: PartialConfig, name: string): Promise<Credentials> {
  const { certificates = {} } = config;
  if (Object.hasOwn(certificates, name)) return ownCredentials(lab, readBundle(certificates[name]!, lab.toolbox.env));
  const keyType = parseKeyType(name);
  if (keyType) return labCredentials(lab, keyType);
  throw new InputError(`--key ${name} is none of ${[...Object.keys(certificates), ...keyTypes].join(', ')}`);
}

const curveOf = (keyType: string): string[] =>
  /^ECDSA-P(\d+)$/
    .exec(keyType)
    ?.slice(1)
    .map((bits) => `P-${bits}`) ?? [];

/** The client's TLS settings. All subjects get the same library and version, so that only the key differs. */
export function clientTls(choices: Choices, keys: readonly string[], group = 'X25519'): ClientTls {
  const cipher = choices.cipher && (findCode(ciphers, choices.cipher)?.iana ?? choices.cipher.toUpperCase());
  const isOldCipher = cipher !== undefined && /CBC|^TLS_(RSA|DHE)_/.test(cipher);
  const isOld = choices.tls === '1.0' || isOldCipher || opensslGroups.includes(group) || !keys.every(servedAlgorithm);
  if (isOld && choices.tls === '1.3') throw new InputError('these keys, groups or ciphers do not work with TLS 1.3');
  const version = choices.tls ?? (isOld || cipher?.includes('_WITH_') ? '1.2' : choices.target ? undefined : '1.3');
  if (version !== undefined && version !== '1.3' && group.includes('MLKEM'))
    throw new InputError(`${group} needs TLS 1.3`);
  // Before TLS 1.3 a client lists the certificate's curve among its groups. Listed later, it is not used for the exchange.
  const curves = version === '1.3' ? [] : choices.target ? ['P-256', 'P-384'] : keys.flatMap(curveOf);
  const groups = [...new Set([group, ...curves.filter((curve) => isOld || !opensslGroups.includes(curve))])];
  return { library: isOld ? 'openssl' : 'rustls', version, groups, cipher };
}

/** The roots to trust: those in `--ca`, else Mozilla's. */
function writeRoots(lab: Lab, file: string | undefined): string {
  const path = join(lab.makeDir(), 'roots.pem');
  writeFileSync(path, (file ? readCertificates(file, '--ca') : rootCertificates).join('\n'));
  return path;
}

const labelOf = (name: string, group: string | undefined, { group: groups = [] }: Choices): string =>
  groups.length > 1 ? `${name}, ${group}` : name;

async function ownSubjects(lab: Lab, config: PartialConfig, choices: SubjectChoices): Promise<Subject[]> {
  if (choices.serverPid) throw new InputError('--server-pid goes with --target');
  const configured = Object.keys(config.certificates ?? {});
  const names = choices.key ?? (configured.length > 0 ? configured : defaultKeys);
  const all = await Promise.all(names.map((name) => credentialsFor(lab, config, name)));
  const keys = all.map(({ keyType }) => keyType);
  const groups = choices.group ?? [undefined];
  const refused = [
    ...keys.filter((key) => !servedAlgorithm(key)),
    ...(choices.group ?? []).filter((group) => oldGroups.includes(group)),
    ...(/^(TLS_)?DHE/i.test(choices.cipher ?? '') ? ['DHE'] : []),
  ].join(', ');
  if (refused && choices.server === 'edge') throw new InputError(`Envoy refuses ${refused}`, 'Use --server apache.');
  if (refused && !choices.server) lab.progress(`Envoy refuses ${refused}, so every key runs on Apache`);
  const start = refused || choices.server === 'apache' ? startApache : startEdge;
  const verifies = choices.verify || choices.ca || (choices.verifyWherePossible && all.every((each) => each.rootFile));

  const subjects: Subject[] = [];
  for (const group of groups) {
    const shared = clientTls(choices, keys, group);
    for (const [index, credentials] of all.entries()) {
      const { keyType, rootFile } = credentials;
      const name = configured.includes(names[index]!) ? `${names[index]} (${keyType})` : keyType;
      const tls = {
        ...shared,
        caFile: verifies ? (choices.ca || !rootFile ? writeRoots(lab, choices.ca) : rootFile) : undefined,
      };
      subjects.push(await prepareSubject(lab, labelOf(name, group, choices), await start(lab, credentials, tls), tls));
    }
  }
  return subjects;
}

async function targetServer(url: URL, pids: readonly number[] = []): Promise<Server> {
  const serverName = url.hostname.replace(/^\[|\]$/g, '');
  const { address: host } = await lookup(serverName, { order: 'ipv4first' }).catch((error: unknown) => {
    throw new InputError(`cannot look up ${serverName}: ${messageOf(error)}`);
  });
  const address = { host, port: Number(url.port || 443) };
  return {
    software: url.href,
    address,
    serverName,
    hostHeader: url.host,
    pids,
    pathFor: () => url.pathname + url.search,
  };
}

/** Subjects on a server of someone else's. It picks its certificate by the kind of key that the client accepts. */
async function targetSubjects(lab: Lab, url: URL, choices: Choices): Promise<Subject[]> {
  const offers: KeyFamily[] = ['rsa', 'ecdsa', 'ed25519', 'ml-dsa'];
  const wanted = (choices.key ?? ['rsa', 'ecdsa']).map((name) => {
    const offer = offers.find((known) => known === name.toLowerCase());
    if (!offer) throw new InputError(`with --target, --key ${name} must be one of ${offers.join(', ')}`);
    return offer;
  });
  const server = await targetServer(url, choices.serverPid);
  const caFile = choices.verify || choices.ca ? writeRoots(lab, choices.ca) : undefined;
  const subjects: Subject[] = [];
  const failures: string[] = [];
  for (const group of choices.group ?? [undefined]) {
    for (const keyType of wanted) {
      const tls = { ...clientTls(choices, [], group), keyType, caFile };
      try {
        const subject = await prepareSubject(lab, labelOf(keyType, group, choices), server, tls);
        subjects.push({ ...subject, label: labelOf(subject.negotiated.key ?? keyType, group, choices) });
      } catch (error) {
        if (!(error instanceof CheckError) || choices.key) throw error;
        lab.stopIfInterrupted();
        failures.push(error.message);
      }
    }
  }
  if (subjects.length === 0) throw new CheckError(failures.join('\n'));
  for (const failure of failures) lab.warn(`Left out: ${failure}.`);
  return subjects;
}

export function startSubjects(lab: Lab, config: PartialConfig, choices: SubjectChoices): Promise<Subject[]> {
  return choices.target ? targetSubjects(lab, choices.target, choices) : ownSubjects(lab, config, choices);
}
