// A listener with the experiment added, and the probe ports, which serve the same chains.
import type { Address } from '../../../model/address.ts';
import { byArm, filterStateInput, unitValues } from '../assignment.ts';
import { fieldsOf, kindOf, listOf, mapMessages, messagesOf, settingsOf, withSettings } from '../fields.ts';
import { type ExperimentModel, extension, fromState, type Message, type Recording } from '../model.ts';
import { setOnAccept, setOnConnection, state, stateValue } from '../model.ts';
import { moduleRecording } from '../module.ts';
import { stampValue } from '../state.ts';
import { stockRecording } from '../stock.ts';
import { ChainCopies, copyPrefixes, ownName } from './chains.ts';
import { logIf, managerOf, sentData } from './filters.ts';
import type { Host } from './host.ts';
import { asMatcher, byServerName, chainsReachedBy, firstOf, inputOf, matchesRegex } from './matcher.ts';
import { type OnMatch, replacingChains, useChain } from './matcher.ts';
import { isInspector, type Routing, tlsContextOf } from './routing.ts';
import { experimentNames, mergeAlike, type SplitSite } from './sites.ts';

function recordingOf(model: ExperimentModel, probeArm?: string): Recording {
  return model.recorder.kind === 'module' ? moduleRecording(model, probeArm) : stockRecording(model, probeArm);
}

const tlsInspector = extension(
  'envoy.filters.listener.tls_inspector',
  'filters.listener.tls_inspector.v3.TlsInspector',
);

interface Additions {
  readonly recording: Recording;
  readonly copies: ChainCopies;
  /** Whether the listener's matcher tests the name that a client asks for. */
  readonly asksForName: boolean;
  /** Filter state that the matcher needs. */
  readonly values: readonly Message[];
}

function listenerFilters(model: ExperimentModel, own: Message[], additions: Additions): Message[] {
  const { recording, copies, asksForName, values } = additions;
  const lacksInspector = (asksForName || recording.needsInspector) && !own.some(isInspector);
  const filters = [...own, ...(lacksInspector ? [tlsInspector] : [])].map((filter) =>
    isInspector(filter) && recording.needsInspector
      ? withSettings(filter, { ...settingsOf(filter), enable_ja4_fingerprinting: true })
      : filter,
  );
  // The stage is stamped last, in the same instant as the arm is chosen: a browser may connect long before it speaks.
  const last = [...recording.lastListenerFilters(copies.described), setOnAccept(...values, stampValue(model))];
  // On a port where the inspector is off, the server may be the first to speak.
  const filter_disabled = own.find(isInspector)?.filter_disabled;
  return [...recording.firstListenerFilters, ...filters, ...last.map((filter) => ({ ...filter, filter_disabled }))];
}

/** `everything` also records the connections that end before they reach a chain. */
function closeLogs(sites: readonly SplitSite[], recording: Recording, everything: boolean): Message[] {
  const isIn = (prefix: string): string => `xds.filter_chain_name.startsWith('${prefix}')`;
  const hasTunnels = sites.some(({ original }) => !managerOf(original.chain));
  return [
    ...(hasTunnels ? [recording.dataLog(logIf(`${isIn(copyPrefixes.notHttp)} && ${sentData}`))] : []),
    recording.closeLog(everything ? undefined : logIf(isIn(copyPrefixes.any))),
  ];
}

/** Any other name is served as the first site. */
function amongSites(sites: readonly SplitSite[], use: (site: SplitSite) => OnMatch): OnMatch {
  const branches = sites.map((site): [readonly string[], OnMatch] => [site.names, use(site)]);
  return byServerName(sites.length > 1 ? branches : [], branches[0]![1]);
}

/** Replaces text in every log format, header and other setting. */
function replacingText<Value>(value: Value, from: string, to: string): Value {
  const replace = (field: unknown): unknown => (typeof field === 'string' ? field.replaceAll(from, to) : field);
  return mapMessages(value, (message) =>
    Object.fromEntries(Object.entries(message).map(([key, field]) => [key, replace(field)])),
  ) as Value;
}

/** The listener's own formats must not show that its chains have new names, or that it now reads the ClientHello. */
function withSameFormats<Value>(value: Value, { inspector }: Routing): Value {
  const named = replacingText(value, '%FILTER_CHAIN_NAME%', fromState(state.chain));
  return inspector ? named : replacingText(named, '%REQUESTED_SERVER_NAME%', fromState('firstflight.unset'));
}

/** The chains as they behave today, ready to stand under a matcher. */
export function keepingFormats(routing: Routing): Routing {
  const showsName = JSON.stringify(routing.listener).includes('%FILTER_CHAIN_NAME%');
  const chains = routing.chains.map((one) => {
    const { name, filters } = one.chain;
    const naming = showsName && name && listOf(filters).length > 0;
    const kept = naming ? [setOnConnection(stateValue(state.chain, String(name).replaceAll('%', '%%')))] : [];
    const chain = withSameFormats(one.chain, routing);
    return { ...one, chain: naming ? { ...chain, filters: [...kept, ...listOf(chain.filters)] } : chain };
  });
  return { ...routing, chains };
}

export function splitListener(
  model: ExperimentModel,
  host: Host,
  routing: Routing,
  sites: readonly SplitSite[],
): Message {
  const { listener } = routing;
  const recording = recordingOf(model);
  const copies = new ChainCopies(model, host, recording, 'visitor');
  const arms = new Map(sites.map((site) => [site, byArm(model, (arm) => copies.use(site, arm))]));
  const nameless = new Set(chainsReachedBy(routing.matcher, ''));
  const byChain = Map.groupBy(sites, ({ original }) => original.name);

  const split = (chain: string): OnMatch | undefined => {
    const ofChain = byChain.get(chain);
    if (!ofChain) return undefined;
    if (host.owned) return amongSites(ofChain, (site) => arms.get(site)!);
    // Without a unit, a listener filter has timed out or is off, and nothing could be recorded.
    const predicate = [
      { not_matcher: matchesRegex(inputOf('ServerName'), '\\C+') },
      matchesRegex(filterStateInput(state.unit), '\\C+'),
    ];
    const alone = nameless.has(chain) ? ofChain.find(({ isAlone }) => isAlone) : undefined;
    const others = firstOf(alone ? [[{ and_matcher: { predicate } }, arms.get(alone)!]] : [], useChain(chain));
    return byServerName(
      ofChain.map((site) => [site.names, arms.get(site)!]),
      others,
    );
  };
  const matcher = replacingChains(routing.matcher, split);

  const own = messagesOf(listener.listener_filters);
  const values = model.recorder.kind === 'module' ? [] : unitValues(own.map(kindOf).includes('ProxyProtocol'));
  const asksForName = !host.owned || sites.length > 1;
  const originals = host.owned ? [] : routing.chains.map(({ name, chain }) => ({ ...chain, name }));
  return {
    ...listener,
    // A client that was free to stay silent still is.
    ...(own.length === 0 && !host.owned && { continue_on_listener_filters_timeout: true }),
    listener_filters: listenerFilters(model, own, { recording, copies, asksForName, values }),
    access_log: [...withSameFormats(listOf(listener.access_log), routing), ...closeLogs(sites, recording, host.owned)],
    filter_chain_matcher: matcher,
    filter_chains: [...originals, ...copies.chains],
    // The matcher names the default chain itself. A team's own matcher may still fall through to it.
    default_filter_chain: listener.filter_chain_matcher && listener.default_filter_chain && originals.at(-1),
  };
}

/** For each name, the first site that a browser can use, else the first of all. */
export function probedSites(model: ExperimentModel, sites: readonly SplitSite[]): SplitSite[] {
  const suitsBrowser = ({ original: { chain } }: SplitSite): boolean =>
    managerOf(chain) !== undefined && !tlsContextOf(chain)!.require_client_certificate;
  const byName = Map.groupBy(
    sites.flatMap((site) => site.names.map((name) => ({ ...site, names: [name] }))),
    ({ names }) => names[0],
  );
  const serving = experimentNames(model).map((name) => byName.get(name) ?? []);
  return mergeAlike(serving.flatMap((candidates) => candidates.find(suitsBrowser) ?? candidates[0] ?? []));
}

/** Serves one arm to anyone, and takes no PROXY header. Its limits are those of the listener `like`. */
export function probeListener(
  model: ExperimentModel,
  host: Host,
  { arm, at, like }: { arm: string; at: Address; like: unknown },
  sites: readonly SplitSite[],
): Message {
  const recording = recordingOf(model, arm);
  const copies = new ChainCopies(model, host, recording, 'probe');
  const matcher = asMatcher(amongSites(sites, (site) => copies.use(site, arm)));
  const name = ownName(host, `probe_${arm}`);
  const { per_connection_buffer_limit_bytes, listener_filters_timeout } = fieldsOf(like);
  return {
    name,
    stat_prefix: name,
    address: { socket_address: { address: at.host, port_value: at.port, ipv4_compat: at.host === '::' || undefined } },
    per_connection_buffer_limit_bytes,
    listener_filters_timeout,
    listener_filters: listenerFilters(model, [], { recording, copies, asksForName: sites.length > 1, values: [] }),
    access_log: closeLogs(sites, recording, true),
    filter_chain_matcher: matcher,
    filter_chains: copies.chains,
  };
}
