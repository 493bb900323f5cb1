// The module's filters and their settings, which module/src/config.rs reads.
import { createHash } from 'node:crypto';
import { controlArm } from '../../model/record.ts';
import { defaultArm } from '../../model/split.ts';
import { ciphers, defaultCiphers, defaultGroups, groups, type TlsCode, tlsVersions } from '../../model/tls.ts';
import { listOf } from './fields.ts';
import { type ArmChain, digestOf, type ExperimentModel, extension, type Message, type Offer } from './model.ts';
import { state, typed } from './model.ts';
import { armIds } from './state.ts';

const asJson = (value: object): Message => typed('google.protobuf.StringValue', { value: JSON.stringify(value) });

/**
 * The codes in a list of ciphers or groups, with undefined for an unknown name. An entry may hold several names: Envoy
 * joins the list with colons, and BoringSSL reads `[A|B]` as two of equal preference.
 */
function codesIn(list: unknown, known: readonly TlsCode[], defaults: readonly TlsCode[]): (TlsCode | undefined)[] {
  const names = listOf(list).flatMap((entry) => String(entry).match(/[^[\]|:]+/g) ?? []);
  const codes = names.map((name) => known.find((one) => one.name === name || one.iana === name));
  return codes.length > 0 ? codes : [...defaults];
}

/** The TLS versions in the order of Envoy's enum, whose values a config may give as numbers. */
const protocols = ['TLS_AUTO', ...tlsVersions.map((version) => `TLSv${version.replace('.', '_')}`)];

function versionOnWire(value: unknown, automatic: number): number {
  const index = typeof value === 'number' ? value : protocols.indexOf(String(value));
  return index > 0 ? 0x0300 + index : automatic;
}

/**
 * An offer as the module reads it. `is_exact` is false under TLS settings that the module cannot model, and it then
 * records no prediction of what Envoy chose.
 */
function describeOffer(model: ExperimentModel, offer: Offer): Message {
  const { tlsParams: params, certificates, steers } = offer;
  const suites = codesIn(params.cipher_suites, ciphers, defaultCiphers);
  // Before 1.40, Envoy offers ML-KEM only where it is asked to.
  const curves = codesIn(params.ecdh_curves, groups, model.envoyMinor >= 40 ? defaultGroups : defaultGroups.slice(1));
  const hasPolicy = listOf(params.signature_algorithms).length + listOf(params.compliance_policies).length > 0;
  const suitesFor = (isEcdsa: boolean): number[] =>
    suites.flatMap((suite) => (suite?.name.includes('ECDSA') === isEcdsa ? suite.code : []));
  return {
    id: digestOf(offer),
    min_version: versionOnWire(params.tls_minimum_protocol_version, 0x0303),
    max_version: versionOnWire(params.tls_maximum_protocol_version, 0x0304),
    ecdsa_ciphers: suitesFor(true),
    rsa_ciphers: suitesFor(false),
    groups: curves.flatMap((curve) => curve?.code ?? []),
    certificates,
    steers,
    is_exact: !hasPolicy && ![...suites, ...curves].includes(undefined),
  };
}

/** Whether the module can tell which certificate Envoy sends, and which clients would break. */
export const isPredictable = (model: ExperimentModel, offer: Offer): boolean =>
  Boolean(describeOffer(model, offer).is_exact);

/**
 * The offer by which all arms judge `ecdsa_capable`, which must not depend on the arm. It has ECDSA if any arm does.
 */
function referenceOffer(model: ExperimentModel, offers: ArmChain['offers']): Offer {
  const hasEcdsa = ({ certificates }: Offer): boolean =>
    certificates.some((name) => model.certificates[name]!.keyType.startsWith('ECDSA'));
  const hasTls13 = ({ tlsParams }: Offer): boolean =>
    versionOnWire(tlsParams.tls_maximum_protocol_version, 0x0304) === 0x0304;
  const moved = offers[defaultArm(model.config)];
  if (moved && hasEcdsa(moved)) return moved;
  const others = Object.keys(offers)
    .sort()
    .map((arm) => offers[arm]!)
    .filter(hasEcdsa);
  return others.find(hasTls13) ?? others[0] ?? moved ?? offers[controlArm]!;
}

/** The suffix of the tags that lead to an offer's twin, which is its RSA-only filter chain. */
export const twinKey = (offer: Offer): string => digestOf(offer).slice(0, 8);

/** Refers to the loaded module. Envoy must not unload it, since worker threads hold its data until after that point. */
const moduleByName = { name: 'firstflight', do_not_close: true };

function filter(kind: 'listener' | 'network', name: string, values: object, module: Message = moduleByName): Message {
  const type = kind === 'listener' ? 'DynamicModuleListenerFilter' : 'DynamicModuleNetworkFilter';
  return extension(`envoy.filters.${kind}.dynamic_modules`, `filters.${kind}.dynamic_modules.v3.${type}`, {
    dynamic_module_config: module,
    filter_name: name,
    filter_config: asJson(values),
  });
}

/**
 * The module's settings for a whole Envoy process. `sites` are the experiment's names, grouped as the tags number them.
 */
export function processSettings(model: ExperimentModel, sites: readonly (readonly string[])[]): Message {
  const { experiment } = model.config;
  return {
    dir: model.dir,
    records: model.records,
    edge: model.edgeName || undefined,
    experiment: experiment.name,
    // The seed depends only on the name, so all edges agree, and the next experiment samples other clients.
    seed: createHash('sha256').update(experiment.name).digest().readUInt32BE(0),
    arms: armIds(model.config),
    sites: Object.fromEntries(sites.flatMap((names, site) => names.map((name) => [name.replace(/^\*/, ''), site]))),
  };
}

const loaderName = 'firstflight_module';

/**
 * A listener that binds nothing and must come first. It loads the module by its path, which a formatter cannot do.
 * After that the name is enough, with no search path in Envoy's environment; see module/build.rs.
 */
export function moduleLoader(model: ExperimentModel, settings: Message): Message {
  const byPath = { module: { local: { filename: model.module } }, do_not_close: true };
  const whole = { ...settings, log_limit: model.config.collector.log_limit };
  return {
    name: loaderName,
    stat_prefix: loaderName,
    address: { socket_address: { address: '127.255.255.254', port_value: 1 } },
    bind_to_port: false,
    listener_filters: [filter('listener', 'process', whole, byPath)],
    filter_chains: [{}],
  };
}

/**
 * The module's settings for one listener. They must not depend on its filter chains, since Envoy drains all of a
 * listener's connections when its listener filters or access logs change.
 */
export interface ListenerRole {
  /** The arm of a probe port. */
  readonly arm?: string;
  /** Every connection belongs to the experiment, whatever name it asks for. */
  readonly isExclusive: boolean;
  readonly hasMatcher: boolean;
}

/** The filter that chooses the arm, and the log that records the connections without a request. */
export function listenerAdditions(model: ExperimentModel, role: ListenerRole): Record<'filter' | 'log', Message> {
  const settings = {
    arm: role.arm,
    is_exclusive: role.isExclusive,
    has_matcher: role.hasMatcher,
    shows_id: (model.beacon ?? role.arm) !== undefined,
  };
  const type = 'access_loggers.dynamic_modules.v3.DynamicModuleAccessLog';
  const fields = { dynamic_module_config: moduleByName, logger_name: 'firstflight', logger_config: asJson(settings) };
  return {
    filter: filter('listener', 'firstflight', settings),
    log: extension('envoy.access_loggers.dynamic_modules', type, fields),
  };
}

function stateValue(key: string, format: string, formatters?: Message[]): Message {
  return {
    object_key: key,
    factory_key: 'envoy.string',
    format_string: { text_format_source: { inline_string: format }, formatters },
  };
}

/**
 * Passes the handshake's results to the module in filter state. No callback gives it the group or Envoy's own timing.
 */
const handshakeReport = extension(
  'envoy.filters.network.set_filter_state',
  'filters.network.set_filter_state.v3.Config',
  {
    on_downstream_tls_handshake: [
      stateValue(
        state.tls,
        '%DOWNSTREAM_TLS_VERSION% %DOWNSTREAM_TLS_CIPHER% %DOWNSTREAM_TLS_GROUP% %COMMON_DURATION(DS_HS_BEG:DS_HS_END:us)%',
      ),
    ],
  },
);

export function networkFilters(model: ExperimentModel, chain: ArmChain, isHttp: boolean): Message[] {
  const { source, offer, offers } = chain;
  return [
    handshakeReport,
    filter('network', 'firstflight', {
      is_probe: source === 'probe',
      is_http: isHttp,
      offer: describeOffer(model, offer),
      reference: describeOffer(model, referenceOffer(model, offers)),
      control: describeOffer(model, offers[controlArm]!),
      twin: offer.steers ? twinKey(offer) : undefined,
    }),
  ];
}

const formatter = extension('envoy.formatter.dynamic_modules', 'formatter.dynamic_modules.v3.DynamicModuleFormatter', {
  dynamic_module_config: moduleByName,
  formatter_name: 'firstflight',
});

/**
 * The HTTP filter that shows the module each request's headers, and sets nothing. It has a name of its own, so that no
 * per-route config applies to it.
 */
export const requestFilter = extension('firstflight.request', 'filters.http.set_filter_state.v3.Config', {
  on_request_headers: [
    { ...stateValue('firstflight.unset', '%FIRSTFLIGHT_REQUEST%', [formatter]), skip_if_empty: true },
  ],
});
