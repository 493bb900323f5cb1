// A team's own Envoy config with the experiment added, and what else `up` needs of it to work beside that Envoy.
import { createHash } from 'node:crypto';
import { type Address, dialable } from '../../model/address.ts';
import { InputError } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import { fieldsAt, fieldsOf, kindOf, listOf, mapMessages, messagesOf, settingsOf, withSettings } from './fields.ts';
import type { ExperimentModel, Message } from './model.ts';
import { certificateFiles, secretFile, secretFromFile, secretText, tlsParams } from './tls.ts';
import { type EnvoyConfig, listenersOf, type Transformed, withExperiment } from './transform/bootstrap.ts';
import type { Host, PresentCertificate } from './transform/host.ts';

/** A certificate of a TLS context, as it was found on this machine. */
export interface FoundCertificate extends Omit<PresentCertificate, 'secret'> {
  /** The entry of `tls_certificates` or of `tls_certificate_sds_secret_configs`. */
  readonly entry: Message;
  readonly isSecret: boolean;
}

/** The path of a Unix socket, or a TCP address. */
export type AdminAddress = string | Address;

export interface Attached extends Transformed {
  /** By path below the model's `dir`: the secrets and listeners that the config names. */
  readonly files: Record<string, string>;
  readonly admin: AdminAddress;
  /** What was added besides the split listeners, each a sentence. */
  readonly additions: readonly string[];
  readonly marks: Marks;
}

/** Runtime values by which a running Envoy tells what it was started with. */
export const markKeys = { config: 'firstflight.config', experiment: 'firstflight.experiment' } as const;
export type Marks = Record<keyof typeof markKeys, string>;

/** Rises when listeners come to need something new of the module, which Envoy loads only at its start. */
export const moduleContract = 2;
/** Below the model's `dir`. Each contract has its own, so that no Envoy gets listeners that its module cannot serve. */
export const ldsFileOf = (contract?: number): string => (contract ? `lds-${contract}.json` : 'lds.json');
export const attachedLdsFile = ldsFileOf(moduleContract);
const addedAdminSocket = 'records/admin.sock';
export const longestSocketPath = 107;
/** What `up` asks of the admin interface. */
const adminPaths = ['/runtime', '/stats', '/reopen_logs'];

/** It starts with a letter, so that Envoy does not take it for a number. */
export const digestOf = (value: unknown): string =>
  `h${createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 15)}`;

/** Changes with whatever gives the split's files or the records another meaning. */
export function experimentMark({ config, edgeName }: Pick<ExperimentModel, 'config' | 'edgeName'>): string {
  const { name, arms } = config.experiment;
  const offers = Object.keys(arms)
    .sort()
    .map((arm) => [arm, arms[arm]!.certificates.toSorted(), arms[arm]!.tls]);
  return digestOf([edgeName, name, offers]);
}

export function withMarks(bootstrap: Message, model: ExperimentModel): { bootstrap: Message; marks: Marks } {
  const marks = { config: digestOf(bootstrap), experiment: experimentMark(model) };
  const static_layer = { [markKeys.config]: marks.config, [markKeys.experiment]: marks.experiment };
  const runtime = fieldsOf(bootstrap.layered_runtime);
  const layers = [{ name: 'firstflight_marks', static_layer }, ...listOf(runtime.layers)];
  return { marks, bootstrap: { ...bootstrap, layered_runtime: { ...runtime, layers } } };
}

export function isAttached({ bootstrap, lds }: EnvoyConfig): boolean {
  return /"firstflight\.(config|unit)"/.test(JSON.stringify([bootstrap, lds]));
}

/** The file that a config source reads. Undefined where it asks a control plane. */
export function pathOf(source: unknown): string | undefined {
  const path = fieldsAt(source, 'path_config_source').path ?? fieldsOf(source).path;
  return path === undefined ? undefined : String(path);
}

/** The address of a listener or of the admin interface, if it is TCP. */
export function socketAddressOf(owner: unknown): Address | undefined {
  const { address, port_value } = fieldsAt(owner, 'address', 'socket_address');
  return address === undefined ? undefined : { host: String(address), port: Number(port_value ?? 0) };
}

function allows(matcher: Message, path: string): boolean {
  const { exact, prefix, suffix, contains } = matcher;
  if (exact !== undefined) return path === exact;
  if (prefix !== undefined) return path.startsWith(String(prefix));
  return (suffix ?? contains) === undefined || path.includes(String(suffix ?? contains));
}

function adminOf({ bootstrap, file }: EnvoyConfig): AdminAddress | undefined {
  const admin = fieldsAt(bootstrap, 'admin');
  const allowed = messagesOf(admin.allow_paths);
  const closed = adminPaths.filter((path) => allowed.length > 0 && !allowed.some((one) => allows(one, path)));
  if (closed.length > 0) {
    throw new InputError(`${file}: admin.allow_paths leaves out ${closed.join(', ')}, which firstflight needs`);
  }
  const tcp = socketAddressOf(admin);
  if (tcp?.port === 0) throw new InputError(`${file}: admin.address has no fixed port, so firstflight cannot find it`);
  const { path } = fieldsAt(admin, 'address', 'pipe');
  return tcp ? dialable(tcp) : path === undefined ? undefined : String(path);
}

/**
 * An entry of `tls_certificates` becomes a secret that names the same files. Envoy still reads those at its start,
 * and reads them again when `up` has checked a renewal.
 */
function hostOf(model: ExperimentModel, find: (context: Message) => FoundCertificate[], files: Message): Host {
  const secretOf = ({ entry, certificate }: FoundCertificate): Message => {
    const name = `firstflight.${certificate}.${digestOf(entry)}`;
    const watched_directory = { path: model.certificates[certificate!]!.watchedDirectory };
    files[secretFile(name)] = secretText(name, { tls_certificate: { ...entry, watched_directory } });
    return secretFromFile(model, name);
  };
  return {
    owned: false,
    certificatesIn: (context) =>
      find(context).map((found) => ({
        ...found,
        secret: found.isSecret || found.certificate === undefined ? found.entry : secretOf(found),
      })),
    tlsParamsOf: (arm) => tlsParams(model.config.experiment.arms[arm]!.tls ?? {}),
    contextOf: () => ({}),
  };
}

export function attach(
  config: EnvoyConfig,
  model: ExperimentModel,
  find: (context: Message) => FoundCertificate[],
): Attached {
  const control = model.config.experiment.arms[controlArm]!.certificates;
  const added = Object.entries(model.certificates).filter(([name]) => !control.includes(name));
  const files = certificateFiles({ ...model, certificates: Object.fromEntries(added) });
  const transformed = withExperiment(config, model, hostOf(model, find, files));
  const bootstrap = { ...transformed.bootstrap };
  const additions = ['Added a runtime layer for the split, below the others.'];

  const node = fieldsOf(bootstrap.node);
  if (!node.id || !node.cluster) {
    bootstrap.node = { ...node, id: node.id || 'firstflight', cluster: node.cluster || 'firstflight' };
    additions.push("Added node.id and node.cluster, which secrets need. Envoy's own options still override them.");
  }
  let admin = adminOf(config);
  if (admin === undefined) {
    const file = `${model.dir}/${addedAdminSocket}`;
    // An abstract socket has no file, and takes no mode.
    const isAbstract = Buffer.byteLength(file) > longestSocketPath;
    admin = isAbstract ? `@firstflight-${digestOf(model.dir)}` : file;
    const address = { pipe: { path: admin, mode: isAbstract ? undefined : 0o666 } };
    const allow_paths = [...adminPaths, '/certs'].map((path) =>
      path === '/stats' ? { prefix: path } : { exact: path },
    );
    bootstrap.admin = { ...fieldsOf(bootstrap.admin), address, allow_paths };
    additions.push(`Added an admin interface on the socket ${admin}, with only the paths that firstflight needs.`);
  }
  if (transformed.lds) {
    const path = `${model.dir}/${attachedLdsFile}`;
    files[attachedLdsFile] = `${JSON.stringify(transformed.lds, null, 2)}\n`;
    const dynamic = fieldsOf(bootstrap.dynamic_resources);
    const lds_config = { ...fieldsOf(dynamic.lds_config), path: undefined, path_config_source: { path } };
    bootstrap.dynamic_resources = { ...dynamic, lds_config };
    additions.push(`Listeners now come from ${path}. While \`up\` runs, it follows ${config.lds!.file}.`);
  }

  return { ...transformed, ...withMarks(bootstrap, model), files, admin, additions };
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
    admin: fields.admin && { ...fieldsOf(fields.admin), access_log_path: undefined },
    static_resources: { ...fieldsOf(fields.static_resources), listeners },
    dynamic_resources: fields.dynamic_resources && { ...fieldsOf(fields.dynamic_resources), lds_config: undefined },
  };
  return mapMessages(whole, (message) =>
    kindOf(message) === 'FileAccessLog'
      ? withSettings(message, { ...settingsOf(message), path: '/dev/null' })
      : message,
  ) as Message;
}
