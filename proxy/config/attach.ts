// A team's own Envoy config with the experiment added, and what else `up` needs of it to work beside that Envoy.
import type { Address } from '../../model/address.ts';
import { controlArm } from '../../model/record.ts';
import { fieldsAt, fieldsOf, isMessage, kindOf, mapMessages, settingsOf, withSettings } from './fields.ts';
import { digestOf, type ExperimentModel, type Message } from './model.ts';
import { certificatePaths, secretFile, secretFromFile, secretOfCertificate, secretText, tlsParams } from './tls.ts';
import { type EnvoyConfig, listenersOf, type Transformed, withExperiment } from './transform/bootstrap.ts';
import type { Host, PresentCertificate } from './transform/host.ts';

/** A certificate of a TLS context, as it was found on this machine. */
export interface FoundCertificate extends Omit<PresentCertificate, 'secret' | 'isCopy'> {
  /** The entry of `tls_certificates` or of `tls_certificate_sds_secret_configs`. */
  readonly entry: Message;
  readonly isSecret: boolean;
}

export interface Attached extends Transformed {
  /** The SDS files that replace the team's own `tls_certificates`, by path below the model's `dir`. */
  readonly secrets: Record<string, string>;
  /** The certificates that Envoy reads from copies in the shared folder, keys included. */
  readonly copied: readonly string[];
  /** A sentence for each thing that was added besides the split listeners. */
  readonly additions: readonly string[];
}

/** Matches the names that occur only in the output of `attach`. */
export const attachedSign = /\bfirstflight(_module|\.config|\.tls)\b/;

export const isAttached = ({ bootstrap, lds }: EnvoyConfig): boolean =>
  attachedSign.test(JSON.stringify([bootstrap, lds?.response]));

/** The file that a config source reads. Undefined where it asks a control plane. */
export function pathOf(source: unknown): string | undefined {
  const path = fieldsAt(source, 'path_config_source').path ?? fieldsOf(source).path;
  return path === undefined ? undefined : String(path);
}

/** The address of a listener, if it is TCP. */
export function socketAddressOf(owner: unknown): Address | undefined {
  const { address, port_value } = fieldsAt(owner, 'address', 'socket_address');
  return address === undefined ? undefined : { host: String(address), port: Number(port_value ?? 0) };
}

/**
 * The Host for a team's config. Each entry of `tls_certificates` becomes an SDS secret that names the same files. Envoy
 * still reads them at its start, and again when `up` has checked a renewal. An SDS secret from a file cannot be
 * PKCS#12, so such a certificate gets a PEM copy.
 */
function hostOf(model: ExperimentModel, find: (context: Message) => FoundCertificate[], secrets: Message): Host {
  function presentOf(found: FoundCertificate): PresentCertificate {
    const { entry, certificate, isSecret } = found;
    if (isSecret || certificate === undefined || !model.certificates[certificate]) return { ...found, secret: entry };
    if (entry.pkcs12)
      return { ...found, isCopy: true, secret: secretFromFile(model, secretOfCertificate(certificate)) };
    const name = `firstflight.${certificate}.${digestOf(entry)}`;
    const watched_directory = { path: certificatePaths(model.dir, certificate).watched };
    secrets[secretFile(name)] = secretText(name, { tls_certificate: { ...entry, watched_directory } });
    return { ...found, secret: secretFromFile(model, name) };
  }
  return {
    owned: false,
    certificatesIn: (context) => find(context).map(presentOf),
    tlsParamsOf: (arm) => tlsParams(model.config.experiment.arms[arm]!.tls ?? {}),
    contextOf: () => ({}),
  };
}

export function attach(
  config: EnvoyConfig,
  model: ExperimentModel,
  find: (context: Message) => FoundCertificate[],
): Attached {
  const secrets: Record<string, string> = {};
  const transformed = withExperiment(config, model, hostOf(model, find, secrets));
  const bootstrap = { ...transformed.bootstrap };
  const additions: string[] = [];

  const node = fieldsOf(bootstrap.node);
  if (!node.id || !node.cluster) {
    bootstrap.node = { ...node, id: node.id || 'firstflight', cluster: node.cluster || 'firstflight' };
    additions.push("Added node.id and node.cluster, which secrets need. Envoy's own options still override them.");
  }
  if (transformed.lds) {
    const { link } = transformed.lds;
    const dynamic = fieldsOf(bootstrap.dynamic_resources);
    const lds_config = { ...fieldsOf(dynamic.lds_config), path: undefined, path_config_source: { path: link } };
    bootstrap.dynamic_resources = { ...dynamic, lds_config };
    additions.push(`Listeners now come through ${link}, which follows ${config.lds!.file}.`);
  }
  const control = model.config.experiment.arms[controlArm]!.certificates;
  const needed = transformed.split
    .flatMap(({ sites }) => sites)
    .flatMap(({ converted, secrets, today }) => [
      ...converted,
      ...Object.keys(secrets).filter((one) => !today.includes(one)),
    ]);
  const copied = Object.keys(model.certificates).filter((name) => !control.includes(name) || needed.includes(name));
  return { ...transformed, bootstrap, secrets, copied, additions };
}

/** The message with the null device in place of each file that Envoy would open to write. */
function withoutLogs(message: Message): Message {
  if (kindOf(message) === 'FileAccessLog') return withSettings(message, { ...settingsOf(message), path: '/dev/null' });
  const muted = ([key, field]: [string, unknown]): [string, unknown] =>
    /^(access|event)_?log_?path$/i.test(key)
      ? [key, '/dev/null']
      : [key, /^key_?log$/i.test(key) && isMessage(field) ? { ...field, path: '/dev/null' } : field];
  return Object.fromEntries(Object.entries(message).map(muted));
}

/**
 * The config as `envoy --mode validate` should see it. That mode reads no LDS file, so those listeners become static.
 * It does create log files, and one that the wrong user owns would keep the real Envoy from starting.
 */
export function forValidation({ bootstrap, lds }: EnvoyConfig): Message {
  const { fixed, discovered } = listenersOf({ bootstrap, lds });
  const lenient = (message: Message): Message => {
    const settings = kindOf(message) === 'HttpConnectionManager' ? settingsOf(message) : {};
    const route_config = settings.route_config && { ...fieldsOf(settings.route_config), validate_clusters: false };
    return route_config ? withSettings(message, { ...settings, route_config }) : message;
  };
  const listeners = [
    ...fixed.map(({ listener }) => listener),
    // Their routes may name clusters from a file that is not read either.
    ...discovered.map(({ listener }) => mapMessages({ ...listener, '@type': undefined }, lenient)),
  ];
  const fields = fieldsOf(bootstrap);
  const whole = {
    ...fields,
    static_resources: { ...fieldsOf(fields.static_resources), listeners },
    dynamic_resources: fields.dynamic_resources && { ...fieldsOf(fields.dynamic_resources), lds_config: undefined },
  };
  return mapMessages(whole, withoutLogs) as Message;
}
