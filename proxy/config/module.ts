// Recording with the module in proxy/module.
import { createHash } from 'node:crypto';
import { controlArm } from '../../model/record.ts';
import { defaultArm } from '../../model/split.ts';
import { ciphers, defaultCiphers, defaultGroups, groups, type TlsCode, tlsVersions } from '../../model/tls.ts';
import { listOf } from './fields.ts';
import {
  type ArmChain,
  envoyHas,
  type ExperimentModel,
  extension,
  fileLog,
  type Message,
  negotiated,
  type Offer,
  type Recording,
  setAfterHandshake,
  state,
  stateValue,
  typed,
} from './model.ts';
import { stampOrder } from './state.ts';

/** The module works out Envoy's choices again, which it cannot do under these TLS settings. */
export class ModuleUnfitError extends Error {}

/** Lines of a key, a space and a value, which module/src/config.rs reads. */
function settings(values: Record<string, string | undefined>): Message {
  const lines = Object.entries(values).flatMap(([key, value]) => (value === undefined ? [] : `${key} ${value}`));
  return typed('google.protobuf.StringValue', { value: lines.join('\n') });
}

/** Envoy joins its list with colons, and BoringSSL takes `[A|B]` for two of equal rank. */
function codesIn(list: unknown, known: readonly TlsCode[], defaults: readonly TlsCode[]): readonly TlsCode[] {
  const names = listOf(list).flatMap((entry) => String(entry).match(/[^[\]|:]+/g) ?? []);
  const codes = names.map((name) => {
    const code = known.find((one) => one.name === name || one.iana === name);
    if (!code) throw new ModuleUnfitError(`the module does not know ${name} in tls_params`);
    return code;
  });
  return codes.length > 0 ? codes : defaults;
}

/** In the order of Envoy's enum, which may be written as a number. */
const protocols = ['TLS_AUTO', ...tlsVersions.map((version) => `TLSv${version.replace('.', '_')}`)];

function versionOnWire(value: unknown, automatic: number): number {
  const index = typeof value === 'number' ? value : protocols.indexOf(String(value));
  return index > 0 ? 0x0300 + index : automatic;
}

const curveCodes: Record<string, number> = { 'ECDSA-P256': 23, 'ECDSA-P384': 24, 'ECDSA-P521': 25 };

function describeOffer(model: ExperimentModel, prefix: string, offer: Offer): Record<string, string> {
  const { tlsParams: params, certificates } = offer;
  const unknown = ['signature_algorithms', 'compliance_policies'].find((key) => listOf(params[key]).length > 0);
  if (unknown) throw new ModuleUnfitError(`the module cannot follow tls_params.${unknown}`);
  const suites = codesIn(params.cipher_suites, ciphers, defaultCiphers);
  // Before 1.40, Envoy offers ML-KEM only where it is asked to.
  const usualGroups = envoyHas(model, 40) ? defaultGroups : defaultGroups.slice(1);
  const lists = {
    versions: [
      versionOnWire(params.tls_minimum_protocol_version, 0x0303),
      versionOnWire(params.tls_maximum_protocol_version, 0x0304),
    ],
    ecdsa_ciphers: suites.filter(({ name }) => name.includes('ECDSA')).map(({ code }) => code),
    rsa_ciphers: suites.filter(({ name }) => !name.includes('ECDSA')).map(({ code }) => code),
    groups: codesIn(params.ecdh_curves, groups, usualGroups).map(({ code }) => code),
    certificates: certificates.map((name) => stampOrder(model).indexOf(name)),
    steered_curves: offer.steers
      ? certificates.flatMap((name) => curveCodes[model.certificates[name]!.keyType] ?? [])
      : [],
  };
  return Object.fromEntries(Object.entries(lists).map(([key, list]) => [`${prefix}.${key}`, list.join(' ')]));
}

/** `ecdsa_capable` must not depend on a client's arm, so all arms judge it by one that has an ECDSA key. */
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
  return others.find(hasTls13) ?? others[0] ?? offers[controlArm]!;
}

/** The filter state that the module sets to `1` for a client that must get this offer's RSA certificate. */
export function steerKey(offer: Offer): string {
  return `firstflight.steer.${createHash('sha256').update(JSON.stringify(offer)).digest('hex').slice(0, 8)}`;
}

/** Worker threads hold the module's data until they end, which is after Envoy would unload it. */
const moduleByName = { name: 'firstflight', do_not_close: true };

function filter(kind: 'listener' | 'network', values: Record<string, string>, module: Message = moduleByName): Message {
  const type = kind === 'listener' ? 'DynamicModuleListenerFilter' : 'DynamicModuleNetworkFilter';
  return extension(`envoy.filters.${kind}.dynamic_modules`, `filters.${kind}.dynamic_modules.v3.${type}`, {
    dynamic_module_config: module,
    filter_name: 'firstflight',
    filter_config: settings(values),
  });
}

/**
 * A listener that binds nothing and must come first. It loads the module by its path, which a log formatter cannot do.
 * After that the name is enough, with no search path in Envoy's environment; see module/build.rs.
 */
export function moduleLoader(file: string): Message {
  return {
    name: 'firstflight_module',
    stat_prefix: 'firstflight_module',
    address: { socket_address: { address: '127.255.255.254', port_value: 1 } },
    bind_to_port: false,
    listener_filters: [filter('listener', {}, { module: { local: { filename: file } }, do_not_close: true })],
    filter_chains: [{}],
  };
}

/** `probeArm` is the arm of a probe port, and undefined on a public one. */
export function moduleRecording(model: ExperimentModel, probeArm: string | undefined): Recording {
  const source = probeArm === undefined ? 'visitor' : 'probe';
  const log = (filter: Message | undefined, more: { request?: string; listener?: 'shared' } = {}): Message => {
    const origin = { edge: model.edgeName, experiment: model.config.experiment.name, source, arm: probeArm, ...more };
    const type = 'formatter.dynamic_modules.v3.DynamicModuleFormatter';
    const fields = {
      dynamic_module_config: moduleByName,
      formatter_name: 'firstflight',
      formatter_config: settings(origin),
    };
    const formatters = [extension('envoy.formatter.dynamic_modules', type, fields)];
    return fileLog(model, { text_format_source: { inline_string: '%FIRSTFLIGHT_RECORD%' }, formatters }, filter);
  };
  return {
    firstListenerFilters: [],
    needsInspector: false,
    lastListenerFilters(chains) {
      const steering = new Map(chains.filter(({ offer }) => offer.steers).map(({ offer }) => [steerKey(offer), offer]));
      const offers = [...steering].flatMap(([key, offer]) => Object.entries(describeOffer(model, key, offer)));
      const id = (model.beacon ?? probeArm) === undefined ? 'hidden' : 'shown';
      return [filter('listener', { id, steer: [...steering.keys()].join(' '), ...Object.fromEntries(offers) })];
    },
    networkFilters: ({ arm, offer, offers }) => [
      setAfterHandshake(stateValue(state.tls, `${negotiated(model)} %COMMON_DURATION(DS_HS_BEG:DS_HS_END:us)%`)),
      filter('network', {
        arm,
        source,
        ...describeOffer(model, 'offer', offer),
        ...describeOffer(model, 'reference', referenceOffer(model, offers)),
        ...describeOffer(model, 'control', offers[controlArm]!),
      }),
    ],
    httpFilters: [],
    requestMoment: 'DownstreamStart',
    requestLog: log({ log_type_filter: { types: ['DownstreamStart'] } }),
    dataLog: (when) => log(when, { request: 'TCP' }),
    // The module knows the connections of its chains, at far less cost than Envoy's filter.
    closeLog: (inOurChains) => log(undefined, inOurChains && { listener: 'shared' }),
  };
}
