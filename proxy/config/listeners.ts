import type { Address } from '../../model/address.ts';
import { controlArm, excludedArm } from '../../model/record.ts';
import { chainMatcher, unit } from './assignment.ts';
import { bufferLimitBytes } from './clusters.ts';
import { httpConnectionManager } from './http.ts';
import {
  type ArmChain,
  type EdgeModel,
  extension,
  type Message,
  type Recording,
  seconds,
  setOnAccept,
} from './model.ts';
import { moduleRecording } from './module.ts';
import { stampValue } from './state.ts';
import { stockRecording } from './stock.ts';
import { transportSocket } from './tls.ts';

const noRecording: Recording = {
  firstListenerFilters: [],
  inspectors: [],
  networkFilters: () => [],
  httpFilters: [],
  httpLog: () => ({}),
  listenerLog: [],
};

/** Takes versions 1 and 2. */
const proxyProtocol = extension(
  'envoy.filters.listener.proxy_protocol',
  'filters.listener.proxy_protocol.v3.ProxyProtocol',
);

function listener(model: EdgeModel, name: string, at: Address, recording: Recording, chains: ArmChain[]): Message {
  const timeout = seconds(model.config.edge.handshake_timeout);
  return {
    name,
    stat_prefix: name,
    address: { socket_address: { address: at.host, port_value: at.port, ipv4_compat: at.host === '::' || undefined } },
    per_connection_buffer_limit_bytes: bufferLimitBytes,
    listener_filters_timeout: timeout,
    access_log: recording.listenerLog,
    filter_chains: chains.map((chain) => ({
      name: chain.arm,
      transport_socket: transportSocket(model, chain.servedAs),
      // Without it, a client that stalls in the handshake stays for the idle timeout.
      transport_socket_connect_timeout: timeout,
      filters: [...recording.networkFilters(chain), httpConnectionManager(model, chain, recording)],
    })),
  };
}

function recordingOf(model: EdgeModel, probeArm?: string): Recording {
  const { recorder } = model;
  return recorder.kind === 'module' ? moduleRecording(model, recorder.file, probeArm) : stockRecording(model, probeArm);
}

function publicListener(model: EdgeModel): Message {
  const { edge, experiment } = model.config;
  const chain = (arm: string, servedAs = arm): ArmChain => ({ arm, servedAs, source: 'visitor' });
  const proxied = edge.proxy_protocol ? [proxyProtocol] : [];
  if (model.recorder.kind === 'none') {
    return { ...listener(model, 'public', model.listen, noRecording, [chain(controlArm)]), listener_filters: proxied };
  }
  const chains = Object.keys(experiment.arms).map((arm) => chain(arm));
  if (experiment.exclude.length > 0) chains.push(chain(excludedArm, controlArm));
  const recording = recordingOf(model);
  return {
    ...listener(model, 'public', model.listen, recording, chains),
    // The stage is stamped last, in the same instant as the arm is chosen: a browser may connect long before it speaks.
    listener_filters: [
      ...recording.firstListenerFilters,
      ...proxied,
      ...recording.inspectors,
      setOnAccept(unit, stampValue(model)),
    ],
    filter_chain_matcher: chainMatcher(model),
  };
}

function probeListener(model: EdgeModel, arm: string, at: Address): Message {
  const recording = recordingOf(model, arm);
  return {
    ...listener(model, `probe_${arm}`, at, recording, [{ arm, servedAs: arm, source: 'probe' }]),
    listener_filters: [...recording.firstListenerFilters, ...recording.inspectors, setOnAccept(stampValue(model))],
  };
}

export function listeners(model: EdgeModel): Message[] {
  const probes = model.recorder.kind === 'none' ? [] : Object.entries(model.probes);
  return [publicListener(model), ...probes.map(([arm, at]) => probeListener(model, arm, at))];
}
