// The experiment's additions, spelled as an EnvoyPatchPolicy.
//
// `attach` never sees Envoy's listener. It puts an outline of one through the usual transformation, and writes down what
// that added. Envoy Gateway then makes the same additions to the real one, whenever the team changes anything.
import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../../model/config/index.ts';
import { envoyGatewayApi, gatewayApi } from '../../../model/gateway.ts';
import { controlArm } from '../../../model/record.ts';
import { isMessage, listOf } from '../fields.ts';
import { type ExperimentModel, extension, type Message } from '../model.ts';
import { networkFilters } from '../module.ts';
import { secretFromFile, secretOfCertificate } from '../tls.ts';
import type { SplitSite } from '../transform/sites.ts';
import { addedCertificates, splitOf } from './model.ts';
import type { SiteListener, Target } from './target.ts';

export const policyName = 'firstflight';
export const readinessPrefix = 'envoy-gateway-proxy-ready-';
export const guardName = 'firstflight_guard';

interface Operation {
  readonly op: 'add' | 'copy' | 'move' | 'remove';
  readonly path?: string;
  readonly jsonPath?: string;
  readonly from?: string;
  readonly value?: unknown;
}

const tlsSocket = (common_tls_context: Message): Message =>
  extension('envoy.transport_sockets.tls', 'transport_sockets.tls.v3.DownstreamTlsContext', { common_tls_context });

/** What Envoy Gateway's chain for a listener is sure to have. Its lists may be longer. */
function outlineOf({ chain, listener }: SiteListener, secrets: readonly string[]): Message {
  const manager = 'filters.network.http_connection_manager.v3.HttpConnectionManager';
  return {
    name: chain,
    ...(listener.hostname && { filter_chain_match: { server_names: [listener.hostname] } }),
    transport_socket: tlsSocket({
      tls_params: {},
      tls_certificate_sds_secret_configs: secrets.map((name) => ({ name })),
    }),
    filters: [
      extension('envoy.filters.network.http_connection_manager', manager, {
        http_filters: [{ name: 'envoy.filters.http.router' }],
      }),
    ],
  };
}

/** A place in a document: a JSONPath, and a pointer below what that finds. */
type Place = Required<Pick<Operation, 'jsonPath' | 'path'>>;

/** The operations that add to `before` what `after` has more. A list's items are known by name, and new ones go at its ends. */
function additions(before: unknown, after: unknown, { jsonPath, path }: Place): Operation[] {
  const add = (value: unknown, below = ''): Operation => ({ op: 'add', jsonPath, path: path + below, value });
  if (after === undefined || isDeepStrictEqual(before, after)) return [];
  if (isMessage(before) && isMessage(after))
    return Object.keys(after).flatMap((key) =>
      additions(before[key], after[key], { jsonPath, path: `${path}/${key}` }),
    );
  if (!Array.isArray(before) || !Array.isArray(after)) return [add(after)];
  const [old, now] = [before as Message[], after as Message[]];
  const start = now.findIndex(({ name }) => name === old[0]!.name);
  if (start < 0) return [add(after)];
  const itemAt = ({ name }: Message): Place => ({
    jsonPath: `${jsonPath}${path.replaceAll('/', '.')}[?(@.name == '${String(name)}')]`,
    path: '',
  });
  return [
    ...old.flatMap((item, index) => additions(item, now[start + index], itemAt(item))),
    ...now.slice(0, start).map((item, index) => add(item, `/${index}`)),
    ...now.slice(start + old.length).map((item) => add(item, '/-')),
  ];
}

/** A listener's metadata takes any JSON, so copies are put together there. */
const scratch = '/metadata/filter_metadata/firstflight';
const scratchPath = `$${scratch.replaceAll('/', '.')}`;

/**
 * Envoy Gateway skips an operation that fails, and goes on. So a copy has a field that no filter chain may have, which
 * goes only if the copy is of the right chain. With that field, moving it among the chains fails too.
 */
function copyOperations(site: SiteListener, outline: Message, copies: readonly Message[]): Operation[] {
  const { hostname } = site.listener;
  const hasSameHost = hostname
    ? `@.filter_chain_match.server_names[0] == '${hostname}'`
    : '@.filter_chain_match has false';
  const copy = `${scratchPath}.copy[0]`;
  return [
    // `from` takes only an index, so all other chains are taken out of a copy of the list. There is always one to take out.
    { op: 'copy', from: '/filter_chains', path: `${scratch}/chains` },
    { op: 'add', path: `${scratch}/chains/-`, value: { name: 'none' } },
    { op: 'remove', jsonPath: `${scratchPath}.chains[?(@.name != '${site.chain}')]` },
    ...copies.flatMap(({ filter_chain_match, ...rest }): Operation[] => [
      { op: 'copy', from: `${scratch}/chains`, path: `${scratch}/copy` },
      { op: 'add', path: `${scratch}/copy/0/unchecked`, value: true },
      { op: 'remove', jsonPath: `${scratchPath}.copy[?(@.name == '${site.chain}' && ${hasSameHost})].unchecked` },
      { op: 'add', path: `${scratch}/copy/0/filter_chain_match`, value: filter_chain_match },
      ...additions(outline, rest, { jsonPath: copy, path: '' }),
      { op: 'move', from: `${scratch}/copy/0`, path: '/filter_chains/-' },
    ]),
  ];
}

function listenerOperations(
  config: Config,
  model: ExperimentModel,
  { secrets }: Target,
  own: readonly SiteListener[],
): { operations: Operation[]; sites: SplitSite[] } {
  const inspector = extension('envoy.filters.listener.tls_inspector', 'filters.listener.tls_inspector.v3.TlsInspector');
  const outline = {
    name: own[0]!.xdsListener,
    listener_filters: [inspector],
    filter_chains: own.map((one) => outlineOf(one, secrets)),
  };
  const { split, sites } = splitOf(config, model, outline);
  const copies = JSON.parse(JSON.stringify(listOf(split.filter_chains).slice(own.length))) as Message[];
  // A listener's certificates for other sites stay in its copies, where they are never chosen.
  const controls = sites[0]!.offers[controlArm]!.certificates.map((name) => config.certificates[name]!.secret!);
  const operations: Operation[] = [
    { op: 'add', path: scratch, value: {} },
    ...own.flatMap((one) =>
      copyOperations(
        one,
        outlineOf(one, controls),
        copies.filter(({ name }) => name === one.chain),
      ),
    ),
    { op: 'remove', path: scratch },
    { op: 'add', path: '/access_log/-', value: listOf(split.access_log).at(-1) },
    { op: 'add', path: '/listener_filters/-', value: listOf(split.listener_filters).at(-1) },
  ];
  return { operations, sites };
}

/**
 * A chain for the readiness listener that no connection reaches, and that needs the module and each file that the copies
 * need. An Envoy that lacks one rejects the site's whole listener. With this it rejects that one too, and never gets ready.
 */
function guardChain(model: ExperimentModel, { offers }: SplitSite, listeners: readonly string[]): Message {
  const secrets = addedCertificates(model).map((name) => secretFromFile(model, secretOfCertificate(name)));
  return {
    name: guardName,
    filter_chain_match: { destination_port: 1 },
    // For the sidecar, which checks that each of them was patched.
    metadata: { filter_metadata: { firstflight: { listeners } } },
    filters: [
      ...networkFilters(model, { arm: controlArm, source: 'probe', offer: offers[controlArm]!, offers }, false),
      extension('envoy.filters.network.direct_response', 'filters.network.direct_response.v3.Config'),
    ],
    transport_socket: secrets.length > 0 ? tlsSocket({ tls_certificate_sds_secret_configs: secrets }) : undefined,
  };
}

export function patchPolicy(config: Config, model: ExperimentModel, target: Target, ipFamily = 'IPv4'): Message {
  const { gateway, gatewayClass, isMerged } = target;
  const byListener = Map.groupBy(target.listeners, ({ xdsListener, listener }) =>
    config.edge.xds_name_scheme_v2 ? `tcp-${listener.port}` : xdsListener,
  );
  const patched = [...byListener].map(([name, own]) => ({ name, ...listenerOperations(config, model, target, own) }));
  const guard: Operation = {
    op: 'add',
    path: '/filter_chains/-',
    value: guardChain(model, patched[0]!.sites[0]!, [...byListener.keys()]),
  };
  const readiness = { name: `${readinessPrefix}${ipFamily === 'IPv4' ? '0.0.0.0' : '::'}-19003`, operations: [guard] };
  const type = 'type.googleapis.com/envoy.config.listener.v3.Listener';
  const policy = {
    apiVersion: `${envoyGatewayApi}/v1alpha1`,
    kind: 'EnvoyPatchPolicy',
    metadata: {
      name: policyName,
      namespace: gateway.metadata.namespace,
      labels: { 'app.kubernetes.io/part-of': 'firstflight' },
    },
    spec: {
      targetRef: {
        group: gatewayApi,
        kind: isMerged ? 'GatewayClass' : 'Gateway',
        name: (isMerged ? gatewayClass : gateway).metadata.name,
      },
      type: 'JSONPatch',
      // The highest goes last, so the copies have the team's own patches.
      priority: 2 ** 31 - 1,
      jsonPatches: [readiness, ...patched].flatMap(({ name, operations }) =>
        operations.map((operation) => ({ type, name, operation })),
      ),
    },
  };
  return JSON.parse(JSON.stringify(policy)) as Message;
}
