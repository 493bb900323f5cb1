// From a config entry to one tidy chain and key, however the files hold them.
import { createHash, type KeyObject, type X509Certificate } from 'node:crypto';
import { statSync } from 'node:fs';
import type { CertificateSource } from '../model/config/certificates.ts';
import { InputError, messageOf } from '../model/errors.ts';
import { type Environment, Secret, secretFromEnvironment } from '../model/secret.ts';
import { limits, readUserFile, readUserText } from '../model/text.ts';
import { type Contents, decodeContents } from './decode.ts';
import { keyTypeOf } from './key-types.ts';
import { locate, neighboursOf } from './locate.ts';
import { isSelfSigned, issuedBy, namesOf, withIssuers } from './path.ts';
import { parsePem, privateKeyPem, toPem } from './pem.ts';
import { UnreadableError } from './problem.ts';

export interface Bundle {
  readonly chainFile: string;
  readonly keyFile: string;
  readonly leaf: X509Certificate;
  readonly keyType: string;
  readonly names: string[];
  /** What the edge sends: the leaf, then its issuers in order, without the root. */
  readonly sent: readonly X509Certificate[];
  readonly key: KeyObject | undefined;
  /** The key is in a Kubernetes Secret, so the files need not have it. */
  readonly hasSecret?: boolean;
  /** Roots that the user gave, in the chain or under `root`. */
  readonly roots: readonly X509Certificate[];
  /** In the chain's file, but no issuer of the leaf. */
  readonly unrelated: readonly X509Certificate[];
  /** From the authority's files beside the chain. */
  readonly nearby: readonly { file: string; certificate: X509Certificate }[];
}

/**
 * The most authorities with one name. Each is tried against each, which takes quadratic time. Real chains have two or
 * three.
 */
const mostWithOneName = 20;
const mostKeys = 20;

const bytesOf = (file: string): Buffer => readUserFile(file, 'file', limits.certificates);

/** Reads a source's chain and key, or throws UnreadableError. `checkBundle` says whether they are fit to serve. */
export function readBundle(source: CertificateSource, env: Environment): Bundle {
  if (source.chain === '') {
    const hint = "Each of the Gateway's pods checks it. To use it here, name a copy under chain.";
    throw new UnreadableError(`the Secret ${source.secret}`, 'this machine has no copy of it', hint);
  }
  const located = about(source.chain, () => locate(source));
  const password = about(source.password_file ?? located.key ?? located.chain, () => passwordOf(source, env));
  const read = (file: string): Contents => about(file, () => decodeContents(bytesOf(file), password));
  const certificatesIn = (file: string, contents = read(file)): X509Certificate[] => {
    if (contents.certificates.length > 0) return contents.certificates;
    throw new UnreadableError(file, `it holds no certificate${describeRest(contents)}`);
  };

  const inChain = read(located.chain);
  const all = distinct([
    ...certificatesIn(located.chain, inChain),
    ...(source.intermediates ? certificatesIn(source.intermediates) : []),
  ]);
  const keyFile = source.key ?? (inChain.keys.length > 0 ? located.chain : (located.key ?? located.chain));
  const inKey = keyFile === located.chain ? inChain : read(keyFile);
  if (inKey.keys.length === 0 && (source.key || inKey !== inChain)) {
    throw new UnreadableError(keyFile, `it holds no private key${describeRest(inKey)}`);
  }
  if (inKey.keys.length > mostKeys)
    throw new UnreadableError(keyFile, `it holds more than the limit of ${mostKeys} keys`);
  const keys = about(keyFile, () => inKey.keys.map((open) => open()));

  return about(located.chain, () => {
    const issuers = new Set(all.map(({ issuer }) => issuer));
    const bySubject = Map.groupBy(all, ({ subject }) => subject);
    if ([...bySubject].some(([subject, { length }]) => issuers.has(subject) && length > mostWithOneName)) {
      throw new InputError(`it holds more than the limit of ${mostWithOneName} authorities with one name`);
    }
    const leaf = chooseLeaf(all, keys);
    const path = withIssuers(leaf, all);
    const rest = all.filter((certificate) => certificate !== leaf);
    const trusted = source.root ? certificatesIn(source.root) : [];
    return {
      chainFile: located.chain,
      keyFile,
      leaf,
      keyType: keyTypeOf(leaf.publicKey),
      names: namesOf(leaf),
      sent: path.filter((certificate) => certificate === leaf || !isSelfSigned(certificate)),
      key: keys.find((key) => leaf.checkPrivateKey(key)) ?? keys[0],
      hasSecret: source.secret !== undefined,
      roots: [...rest.filter(isSelfSigned), ...trusted],
      unrelated: rest.filter((certificate) => !path.includes(certificate)),
      nearby: nearbyCertificates(located.chain),
    };
  });
}

export function chainBytesOf({ sent }: Bundle): number {
  return sent.reduce((bytes, certificate) => bytes + certificate.raw.length, 0);
}

export const chainPemOf = ({ sent }: Bundle): string => sent.map(({ raw }) => toPem('CERTIFICATE', raw)).join('');

/** The files that Envoy reads. */
export function normalised(bundle: Bundle): { fullchainPem: string; keyPem: string } {
  if (!bundle.key) throw new UnreadableError(bundle.keyFile, 'it holds no private key');
  return { fullchainPem: chainPemOf(bundle), keyPem: privateKeyPem(bundle.key) };
}

/** Whether Envoy, reading the user's files itself, would send what `normalised` gives it. */
export function isReadyForEnvoy(bundle: Bundle): boolean {
  // Envoy reads only blocks that stand as OpenSSL writes them.
  const tidyBlocks = (file: string, label: RegExp): string[] => {
    const text = `\n${bytesOf(file).toString('latin1').replaceAll('\r\n', '\n')}\n`;
    const blocks = parsePem(text).filter((block) => label.test(block.label));
    return blocks.map((block) => toPem(block.label, block.der)).filter((pem) => text.includes(`\n${pem}`));
  };
  return (
    tidyBlocks(bundle.chainFile, /^CERTIFICATE$/).join('') === normalised(bundle).fullchainPem &&
    tidyBlocks(bundle.keyFile, /^(RSA |EC )?PRIVATE KEY$/).length > 0
  );
}

/** A hash of the source's files. It is of their content, since a swapped link or a restored copy keeps its times. */
export function fingerprintOf(source: CertificateSource): string {
  const hash = createHash('sha256');
  try {
    const { chain, key } = locate(source);
    for (const file of [chain, key, source.intermediates, source.root, source.password_file]) {
      // Reading a pipe would empty it.
      if (file && statSync(file).isFile()) hash.update(bytesOf(file));
    }
  } catch (error) {
    hash.update(messageOf(error));
  }
  return hash.digest('hex');
}

/** The server's own certificate. If several fit the key, as when a renewal was appended, the one that lasts longest. */
function chooseLeaf(all: readonly X509Certificate[], keys: readonly KeyObject[]): X509Certificate {
  const ends = all.filter((one) => !all.some((other) => other !== one && issuedBy(other, one) && !isSelfSigned(other)));
  const servers = ends.some(({ ca }) => !ca) ? ends.filter(({ ca }) => !ca) : ends;
  const ofKey = servers.filter((certificate) => keys.some((key) => certificate.checkPrivateKey(key)));
  return ofKey.sort((a, b) => Date.parse(b.validTo) - Date.parse(a.validTo))[0] ?? servers[0] ?? all[0]!;
}

function passwordOf({ password_env, password_file }: CertificateSource, env: Environment): Secret | undefined {
  if (password_env) return secretFromEnvironment(env, password_env, 'password_env');
  // The first line, as OpenSSL's `file:` takes it.
  return password_file
    ? new Secret(readUserText(password_file, 'file', limits.certificates).split('\n')[0]!)
    : undefined;
}

function nearbyCertificates(chain: string): Bundle['nearby'] {
  return neighboursOf(chain).flatMap((file) => {
    try {
      return decodeContents(bytesOf(file)).certificates.map((certificate) => ({ file, certificate }));
    } catch {
      // The user did not name this file, so it cannot be at fault.
      return [];
    }
  });
}

function describeRest({ certificates, keys, others }: Contents): string {
  if (others.length > 0) return `, only ${[...new Set(others)].join(' and ')}`;
  if (keys.length > 0) return ', only a private key';
  return certificates.length > 0 ? ', only certificates' : '';
}

function distinct(certificates: readonly X509Certificate[]): X509Certificate[] {
  return [...new Map(certificates.map((certificate) => [certificate.fingerprint256, certificate])).values()];
}

/** Runs `work`, and reports any failure as a problem with `file`. */
function about<T>(file: string, work: () => T): T {
  try {
    return work();
  } catch (error) {
    if (error instanceof UnreadableError) throw error;
    const message = messageOf(error).replace(`cannot read file ${file}: `, '');
    throw new UnreadableError(file, message, error instanceof InputError ? error.hint : undefined);
  }
}
