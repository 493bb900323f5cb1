// Reads a team's Envoy config, with the files of listeners, secrets and certificates that it names.
import { createHash, type X509Certificate } from 'node:crypto';
import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { decodeContents } from '../../../certs/decode.ts';
import { namesOf } from '../../../certs/path.ts';
import { InputError, messageOf } from '../../../model/errors.ts';
import { Secret } from '../../../model/secret.ts';
import { limits, readUserFile, readUserText } from '../../../model/text.ts';
import { type FoundCertificate, isAttached, pathOf } from '../../config/attach.ts';
import { fieldsAt, fieldsOf, messagesOf } from '../../config/fields.ts';
import type { Message } from '../../config/model.ts';
import { parseEnvoyText } from '../../config/text.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import { ChainObstacle } from '../../config/transform/host.ts';

/** A config of 1,000 filter chains has about 2 MB. */
const largestFileBytes = 16e6;

/** A file that the config names is not there. Perhaps Envoy runs in another folder. */
export class MissingFileError extends InputError {}

export function readEnvoyText(file: string, what: string): string {
  if (/\.pb(_text)?$/.test(file))
    throw new InputError(`${file} is in protobuf's own format`, 'Give it as YAML or JSON.');
  if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > largestFileBytes) {
    throw new InputError(`${file} is larger than ${largestFileBytes / 1e6} MB, the limit for ${what}`);
  }
  return readUserText(file, what, largestFileBytes);
}

/** The name of our copy of an LDS file, from a digest of its present content. The module computes the same name. */
export function versionOf(file: string): string {
  const bytes = readUserFile(file, 'the listeners', largestFileBytes);
  return `from-${createHash('sha256').update(bytes).digest('hex').slice(0, 16)}.json`;
}

/** A certificate in a TLS context, and where it comes from. */
export interface ServedToday extends Omit<FoundCertificate, 'certificate'> {
  readonly leaf: X509Certificate;
  /** Envoy's `TlsCertificate`. */
  readonly source: Message;
}

export class TeamConfig implements EnvoyConfig {
  readonly file: string;
  /** Envoy takes relative paths from its working directory, and not from the config's folder. */
  readonly workdir: string;
  readonly bootstrap: Message;
  readonly lds: (NonNullable<EnvoyConfig['lds']> & { readonly version: string }) | undefined;
  readonly #leaves = new Map<string, X509Certificate>();
  readonly #messages = new Map<string, Message>();

  constructor(file: string, workdir: string) {
    this.file = file;
    this.workdir = workdir;
    this.bootstrap = parseEnvoyText(file, readEnvoyText(file, "Envoy's config"));
    this.#refuseAttached();
    const { lds_config, lds_resources_locator } = fieldsAt(this.bootstrap, 'dynamic_resources');
    if (lds_config === undefined && lds_resources_locator === undefined) return;
    const path = pathOf(lds_config);
    if (path === undefined) {
      throw new InputError(
        `${file}: dynamic_resources.lds_config: the listeners come from a control plane, so no file holds them`,
        'For Envoy Gateway, run firstflight init --gateway. Istio and Contour cannot copy a filter chain, and so cannot run the experiment.',
      );
    }
    const source = this.locate(path, 'the listeners');
    // The version is taken first, so that a change during the reading is noticed.
    this.lds = { file: source, version: versionOf(source), response: this.#messageIn(path, 'the listeners') };
    this.#refuseAttached();
  }

  #refuseAttached(): void {
    if (!isAttached(this)) return;
    throw new InputError(`${this.file} has the experiment attached already`, 'Name the config that it was made from.');
  }

  /** The absolute path of a file that the config names, which must exist. */
  locate(path: string, what: string): string {
    const file = resolve(this.workdir, path);
    if (statSync(file, { throwIfNoEntry: false })) return file;
    const hint = file === path ? undefined : `If Envoy does not run in ${this.workdir}, set edge.envoy_workdir.`;
    throw new MissingFileError(`${this.file} names ${path} for ${what}, and there is no ${file}`, hint);
  }

  #messageIn(path: string, what: string): Message {
    const file = this.locate(path, what);
    if (!this.#messages.has(file)) this.#messages.set(file, parseEnvoyText(file, readEnvoyText(file, what)));
    return this.#messages.get(file)!;
  }

  /** The content of one of Envoy's data sources. */
  bytesOf(source: unknown, what: string): Buffer {
    const { filename, inline_string, inline_bytes } = fieldsOf(source);
    if (filename !== undefined) return readUserFile(this.locate(String(filename), what), what, limits.certificates);
    if (inline_string !== undefined) return Buffer.from(String(inline_string));
    if (inline_bytes !== undefined) return Buffer.from(String(inline_bytes), 'base64');
    throw new ChainObstacle(`${what} is neither in a file nor in the config`);
  }

  #secret({ name, sds_config }: Message): Message {
    const path = pathOf(sds_config);
    if (sds_config !== undefined && path === undefined) {
      throw new ChainObstacle(`its certificate ${String(name)} comes from a control plane`);
    }
    const secrets =
      path === undefined
        ? fieldsAt(this.bootstrap, 'static_resources').secrets
        : fieldsOf(this.#messageIn(path, 'a secret')).resources;
    const secret = messagesOf(secrets).find((one) => one.name === name);
    if (!secret) throw new ChainObstacle(`${path ?? 'static_resources.secrets'} has no secret named ${String(name)}`);
    return fieldsOf(secret.tls_certificate);
  }

  #leafOf({ certificate_chain, pkcs12, password }: Message): X509Certificate {
    const key = JSON.stringify(certificate_chain ?? pkcs12);
    if (this.#leaves.has(key)) return this.#leaves.get(key)!;
    const bytes = this.bytesOf(certificate_chain ?? pkcs12, 'a certificate chain');
    const secret = pkcs12 && password ? new Secret(this.bytesOf(password, 'a password').toString()) : undefined;
    try {
      const { certificates } = decodeContents(bytes, secret);
      const leaf = pkcs12 ? (certificates.find(({ ca }) => !ca) ?? certificates[0]) : certificates[0];
      if (!leaf) throw new InputError('it holds no certificate');
      this.#leaves.set(key, leaf);
      return leaf;
    } catch (error) {
      throw new ChainObstacle(`its certificate chain cannot be read: ${messageOf(error)}`);
    }
  }

  /** The bootstrap, LDS and SDS files that have been read so far. */
  files(): string[] {
    return [this.file, ...this.#messages.keys()];
  }

  /** The leaf certificate in a chain file. Undefined if the file cannot be read. */
  leafIn(filename: string): X509Certificate | undefined {
    try {
      return this.#leafOf({ certificate_chain: { filename } });
    } catch {
      return undefined;
    }
  }

  /** The certificates of a `common_tls_context`. Throws a ChainObstacle if they cannot be determined. */
  certificatesIn(context: Message): ServedToday[] {
    const inline = messagesOf(context.tls_certificates).map((entry) => ({ entry, isSecret: false, source: entry }));
    const secrets = (): typeof inline =>
      messagesOf(context.tls_certificate_sds_secret_configs).map((entry) => ({
        entry,
        isSecret: true,
        source: this.#secret(entry),
      }));
    return (inline.length > 0 ? inline : secrets()).map((found) => {
      const leaf = this.#leafOf(found.source);
      return { ...found, leaf, names: namesOf(leaf) };
    });
  }
}
