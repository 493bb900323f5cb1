// A listener's filter chains, and a matcher that leads to them as the listener does. It tells which chains serve a name.
import { InputError } from '../../../model/errors.ts';
import { fieldsAt, fieldsOf, kindOf, listOf, messagesOf, settingsOf } from '../fields.ts';
import type { Message } from '../model.ts';
import { asMatcher, kindsIn, useChain, withFallback } from './matcher.ts';
import { translateMatches } from './translate.ts';

export interface PlacedListener {
  readonly listener: Message;
  /** Its location, for messages: the file and the path of fields. */
  readonly place: string;
}

export interface NamedChain {
  /** The chain's own name, or a generated one if that is missing or not unique. */
  readonly name: string;
  readonly place: string;
  readonly chain: Message;
  readonly isDefault: boolean;
}

export interface Routing extends PlacedListener {
  readonly chains: readonly NamedChain[];
  readonly matcher: Message;
  /** The listener's TLS inspector, if it has one. */
  readonly inspector: Message | undefined;
}

export function placed(listeners: unknown, place: string): PlacedListener[] {
  return messagesOf(listeners).map((listener, index) => ({
    listener,
    place: `${place}[${index}]${listener.name === undefined ? '' : ` (${String(listener.name)})`}`,
  }));
}

/** The `DownstreamTlsContext` of a chain that ends TLS. */
export function tlsContextOf(chain: Message): Message | undefined {
  return kindOf(chain.transport_socket) === 'DownstreamTlsContext' ? settingsOf(chain.transport_socket) : undefined;
}

export function isQuic(listener: Message): boolean {
  const chains = messagesOf([...listOf(listener.filter_chains), listener.default_filter_chain]);
  return chains.some((chain) => kindOf(chain.transport_socket) === 'QuicDownstreamTransport');
}

/**
 * Whether a listener sees no client addresses, which decide the arm. On a Unix socket only a PROXY header gives them.
 */
export const lacksAddresses = (listener: Message): boolean =>
  fieldsAt(listener, 'address').pipe !== undefined &&
  !listOf(listener.listener_filters).some((filter) => kindOf(filter) === 'ProxyProtocol');

const isInspector = (filter: Message): boolean => kindOf(filter) === 'TlsInspector';

function namedChains({ listener, place }: PlacedListener): NamedChain[] {
  const all = [
    ...messagesOf(listener.filter_chains).map((chain, index) => ({ chain, place: `${place}.filter_chains[${index}]` })),
    ...messagesOf(listener.default_filter_chain).map((chain) => ({ chain, place: `${place}.default_filter_chain` })),
  ];
  const taken = new Set(['']);
  return all.map((one, index) => {
    const own = String(one.chain.name ?? '');
    const name = taken.has(own) ? `firstflight_chain_${index}` : own;
    taken.add(name);
    return { ...one, name, isDefault: index >= listOf(listener.filter_chains).length };
  });
}

/** A name that no chain has. Envoy closes such a connection and counts it, as when nothing matches. */
const noChain = 'firstflight_no_chain';

export function routingOf(given: PlacedListener): Routing {
  const { listener, place } = given;
  const chains = namedChains(given);
  const inspector = messagesOf(listener.listener_filters).find(isInspector);
  const byDefault = chains.find(({ isDefault }) => isDefault);
  const fallback = useChain(byDefault?.name ?? noChain);
  if (listener.filter_chain_matcher !== undefined) {
    const own = fieldsOf(listener.filter_chain_matcher);
    return { ...given, chains, inspector, matcher: byDefault ? withFallback(own, fallback) : own };
  }
  const matched = chains
    .filter((one) => one !== byDefault)
    .map(({ name, chain }) => ({ name, match: fieldsAt(chain, 'filter_chain_match') }));
  try {
    return { ...given, chains, inspector, matcher: asMatcher(translateMatches(matched, fallback, Boolean(inspector))) };
  } catch (error) {
    throw new InputError(`${place}: a filter_chain_match cannot be read: ${(error as Error).message}`);
  }
}

/** Why it cannot be known from the config which chains serve a name. */
export function hiddenRouting({ listener, matcher }: Routing): string | undefined {
  if (listener.fcds_config) return 'its filter chains come from a control plane (fcds_config)';
  const computed = [...kindsIn(matcher).actions].find((kind) => kind !== 'StringValue');
  return computed && `its filter_chain_matcher computes the name of the chain (${computed})`;
}

/**
 * Finds a chain whose server may speak first, on a listener without a TLS inspector. Its clients would stall, since the
 * module waits for their first bytes as an inspector does.
 */
export function chainThatSpeaksFirst({ chains, inspector }: Routing): NamedChain | undefined {
  const isHttp = (chain: Message): boolean => kindOf(listOf(chain.filters).at(-1)) === 'HttpConnectionManager';
  return inspector ? undefined : chains.find(({ chain }) => !tlsContextOf(chain) && !isHttp(chain));
}
