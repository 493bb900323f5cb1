// Recording with the module in module/.
import { basename } from 'node:path';
import { controlArm } from '../../model/record.ts';
import { type TlsVersion, tlsVersions } from '../../model/tls.ts';
import {
  armTls,
  type EdgeModel,
  extension,
  fileLog,
  type Message,
  negotiated,
  type Recording,
  setAfterHandshake,
  typed,
} from './model.ts';
import { stampOrder } from './state.ts';
import { certificatesOf } from './tls.ts';

/** Lines of a key, a space and a value, which module/src/config.rs reads. */
function settings(values: Record<string, string | undefined>): Message {
  const lines = Object.entries(values).flatMap(([key, value]) => (value === undefined ? [] : `${key} ${value}`));
  return typed('google.protobuf.StringValue', { value: lines.join('\n') });
}

function offer(model: EdgeModel, prefix: string, arm: string): Record<string, string> {
  const tls = armTls(model.config, arm);
  const onWire = (version: TlsVersion): number => 0x0301 + tlsVersions.indexOf(version);
  const lists = {
    versions: [tls.min_version, tls.max_version].map(onWire),
    ecdsa_ciphers: tls.ciphers.filter(({ name }) => name.includes('ECDSA')).map(({ code }) => code),
    groups: tls.groups.map(({ code }) => code),
    certificates: certificatesOf(model, arm).map((name) => stampOrder(model).indexOf(name)),
  };
  return Object.fromEntries(Object.entries(lists).map(([key, list]) => [`${prefix}.${key}`, list.join(' ')]));
}

/** `ecdsa_capable` must not depend on a client's arm, so all arms judge it by one that has an ECDSA key. */
function referenceArm(model: EdgeModel): string {
  const hasEcdsa = (arm: string): boolean =>
    certificatesOf(model, arm).some((name) => model.certificates[name]?.keyType.startsWith('ECDSA'));
  const arms = Object.keys(model.config.experiment.arms).filter(hasEcdsa).sort();
  return arms.find((arm) => armTls(model.config, arm).max_version === '1.3') ?? arms[0] ?? controlArm;
}

/** `probeArm` is the arm of a probe port, and undefined on the public one. */
export function moduleRecording(model: EdgeModel, file: string, probeArm: string | undefined): Recording {
  // Worker threads hold the module's data until they end, which is after Envoy would unload it.
  const dynamic_module_config = { name: basename(file).replace(/^lib|\.so$/g, ''), do_not_close: true };
  const source = probeArm === undefined ? 'visitor' : 'probe';
  const formatter = extension(
    'envoy.formatter.dynamic_modules',
    'formatter.dynamic_modules.v3.DynamicModuleFormatter',
    {
      dynamic_module_config,
      formatter_name: 'firstflight',
      formatter_config: settings({
        edge: model.edgeName,
        experiment: model.config.experiment.name,
        source,
        arm: probeArm,
      }),
    },
  );
  const format = { text_format_source: { inline_string: '%FIRSTFLIGHT_RECORD%' }, formatters: [formatter] };
  const filter = (kind: 'listener' | 'network', type: string, values: Record<string, string>): Message =>
    extension(`envoy.filters.${kind}.dynamic_modules`, `filters.${kind}.dynamic_modules.v3.${type}`, {
      dynamic_module_config,
      filter_name: 'firstflight',
      filter_config: settings(values),
    });
  return {
    firstListenerFilters: [],
    inspectors: [filter('listener', 'DynamicModuleListenerFilter', {})],
    networkFilters: ({ arm, servedAs }) => [
      setAfterHandshake(negotiated),
      filter('network', 'DynamicModuleNetworkFilter', {
        arm,
        source,
        ...offer(model, 'offer', servedAs),
        ...offer(model, 'reference', referenceArm(model)),
      }),
    ],
    httpFilters: [],
    httpLog: () => ({
      access_log_options: { flush_access_log_on_new_request: true },
      access_log: [fileLog(model, format, { log_type_filter: { types: ['DownstreamStart'] } })],
    }),
    listenerLog: [fileLog(model, format)],
  };
}
