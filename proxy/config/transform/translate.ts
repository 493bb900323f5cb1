// Translates Envoy's rules for `filter_chain_match` into a matcher, which is evaluated here to see where a name leads.
//
// Envoy narrows the chains down by one criterion after another. At each it keeps the most specific ones that fit, and
// it never backtracks: if none of those fits a later criterion, the default chain gets the connection. Every matcher
// here therefore has a branch for each case, so that it never backtracks either.
import ipaddr from 'ipaddr.js';
import { listOf, messagesOf } from '../fields.ts';
import { type Message, typed } from '../model.ts';
import { byServerName, firstOf, inputOf, lookUp, matchesRegex, type OnMatch, passes, useChain } from './matcher.ts';
import { namesEveryAddress } from './tags.ts';

export interface MatchedChain {
  readonly name: string;
  /** Its `filter_chain_match`. */
  readonly match: Message;
}

/** The values that lead to the same chains, and the rest of the way there. */
type Branch = [values: string[], next: OnMatch];

interface Criterion {
  /** The values that a chain matches. An empty string, like an empty list, matches anything. */
  valuesOf(match: Message): string[];
  choose(branches: Branch[], otherwise: OnMatch): OnMatch;
  /** For a criterion that needs the TLS inspector: the value that every connection has without one. */
  readonly uninspected?: string;
}

const texts = (value: unknown): string[] => listOf(value).map(String);
const ports = (value: unknown): string[] => listOf(value).map((port) => String(Number(port) || ''));
const eachValue = (branches: Branch[]): [string, OnMatch][] =>
  branches.flatMap(([values, next]) => values.map((value): [string, OnMatch] => [value, next]));

const exactly = (kind: string) => (branches: Branch[], otherwise: OnMatch) =>
  lookUp(inputOf(kind), { exact_match_map: { map: Object.fromEntries(eachValue(branches)) } }, otherwise);

function rangeOf(network: string): Message {
  const [address_prefix, bits] = network.split('/');
  return { address_prefix, prefix_len: Number(bits) };
}

/** The criterion for IP ranges. The longest prefix wins, and two spellings of one network count as one value. */
function byNetwork(kind: string, field: string): Criterion {
  const canonical = ({ address_prefix, prefix_len = 0 }: Message): string => {
    const family = String(address_prefix).includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
    const bits = Math.min(Number(prefix_len), family === ipaddr.IPv4 ? 32 : 128);
    return `${family.networkAddressFromCIDR(`${String(address_prefix)}/${bits}`).toString()}/${bits}`;
  };
  return {
    valuesOf: (match) => messagesOf(match[field]).map(canonical),
    choose(branches, otherwise) {
      const range_matchers = branches.map(([networks, on_match]) => ({ ranges: networks.map(rangeOf), on_match }));
      const typed_config = typed('xds.type.matcher.v3.IPMatcher', { range_matchers });
      return lookUp(inputOf(kind), { custom_match: { name: 'networks', typed_config } }, otherwise);
    },
  };
}

/** Matches the first of the client's ALPN protocols that any chain lists. The input reads `'h2','http/1.1'`. */
function byProtocol(branches: Branch[], otherwise: OnMatch): OnMatch {
  const input = inputOf('ApplicationProtocol');
  const choices = eachValue(branches);
  const quoted = (protocol: string): string => `'${protocol.replace(/[^\w/-]/g, '\\$&')}'`;
  const tests = choices.map(([protocol, next]): [Message, OnMatch] => {
    const offered = passes(input, { contains: `'${protocol}'` });
    // Only the later choices need ruling out, since the earlier ones have been tested already.
    const rivals = choices.slice(choices.findIndex(([one]) => one === protocol) + 1);
    const noRivalFirst = rivals.map(([rival]) => ({
      not_matcher: matchesRegex(input, `\\C*${quoted(rival)}\\C*${quoted(protocol)}\\C*`),
    }));
    return [rivals.length > 0 ? { and_matcher: { predicate: [offered, ...noRivalFirst] } } : offered, next];
  });
  return firstOf(tests, otherwise);
}

const sourceTypes = ['ANY', 'SAME_IP_OR_LOOPBACK', 'EXTERNAL'];

function bySourceType(branches: Branch[], otherwise: OnMatch): OnMatch {
  const { SAME_IP_OR_LOOPBACK: local = otherwise, EXTERNAL = otherwise } = Object.fromEntries(eachValue(branches));
  return exactly('SourceType')([[['local'], local]], EXTERNAL);
}

/** The criteria, in the order in which Envoy applies them. */
const criteria: Criterion[] = [
  { valuesOf: (match) => ports(match.destination_port), choose: exactly('DestinationPort') },
  byNetwork('DestinationIP', 'prefix_ranges'),
  {
    // Envoy keeps `*.example.com` as `.example.com`, so the two are one.
    valuesOf: (match) => texts(match.server_names).map((name) => name.toLowerCase().replace(/^\./, '*.')),
    choose: byServerName,
    uninspected: '',
  },
  {
    valuesOf: (match) => texts(match.transport_protocol),
    choose: exactly('TransportProtocol'),
    uninspected: 'raw_buffer',
  },
  { valuesOf: (match) => texts(match.application_protocols), choose: byProtocol, uninspected: '' },
  byNetwork('DirectSourceIP', 'direct_source_prefix_ranges'),
  {
    valuesOf: ({ source_type: type }) =>
      texts(typeof type === 'number' ? sourceTypes[type] : type).filter((name) => name !== 'ANY'),
    choose: bySourceType,
  },
  byNetwork('SourceIP', 'source_prefix_ranges'),
  { valuesOf: (match) => ports(match.source_ports), choose: exactly('SourcePort') },
];

function groupedBy<Chain extends Pick<MatchedChain, 'match'>>(
  criterion: Criterion,
  chains: readonly Chain[],
): Map<string, Chain[]> {
  const byValue = new Map<string, Chain[]>();
  for (const chain of chains) {
    const values = criterion.valuesOf(chain.match);
    for (const value of values.length > 0 ? new Set(values) : ['']) {
      if (!byValue.has(value)) byValue.set(value, []);
      byValue.get(value)!.push(chain);
    }
  }
  return byValue;
}

/** Leads each connection to the chain that Envoy's own rules give it, else to `fallback`. */
export function translateMatches(chains: readonly MatchedChain[], fallback: OnMatch, inspected: boolean): OnMatch {
  const narrow = (among: readonly MatchedChain[], depth: number): OnMatch => {
    const criterion = criteria[depth];
    if (among.length === 0) return fallback;
    if (!criterion) return useChain(among[0]!.name);
    const byValue = groupedBy(criterion, among);
    const unspecific = byValue.get('') ?? [];
    if (!inspected && criterion.uninspected !== undefined) {
      return narrow(byValue.get(criterion.uninspected) ?? unspecific, depth + 1);
    }
    byValue.delete('');
    const alike = Map.groupBy(byValue, ([, group]) => JSON.stringify(group.map(({ name }) => name)));
    const branches = [...alike.values()].map((entries): Branch => [
      entries.map(([value]) => value),
      narrow(entries[0]![1], depth + 1),
    ]);
    const otherwise = narrow(unspecific, depth + 1);
    return branches.length > 0 ? criterion.choose(branches, otherwise) : otherwise;
  };
  return narrow(chains, 0);
}

/** Whether a client that asks for `name`, which may be a wildcard or empty, can match this entry of `server_names`. */
export function isNameRelated(entry: string, name: string): boolean {
  const [key, asked] = [entry, name].map((text) => text.toLowerCase().replace(/^\*/, '')) as [string, string];
  const isWildcard = (text: string): boolean => text.startsWith('.');
  return (
    key === '' ||
    key === asked ||
    (isWildcard(key) && asked.endsWith(key)) ||
    (isWildcard(asked) && key.endsWith(asked))
  );
}

/** The entries of `server_names` that Envoy selects for a name. The empty one stands for the chains without any. */
function entriesFor(entries: readonly string[], name: string): string[] {
  const related = entries.filter((entry) => isNameRelated(entry, name));
  const isBelow = (entry: string): boolean => name.startsWith('*') && entry !== name && entry.endsWith(name.slice(1));
  const rank = (entry: string): number => (entry === name ? Infinity : entry.length);
  const [best = ''] = related.filter((entry) => !isBelow(entry)).sort((a, b) => rank(b) - rank(a));
  return [best, ...related.filter(isBelow)];
}

/** One of the `criteria`: the branches that a client can take among those that exist, and the match for one. */
interface Level {
  taken(values: string[]): string[];
  fieldFor(value: string): Message;
}

/**
 * The matches that cover the TLS clients who ask for one of `names`, fit none of `matches`, and so get the default
 * chain. A chain with such a match takes no connections from another chain.
 */
export function defaultMatches(matches: readonly Message[], names: readonly string[], inspected: boolean): Message[] {
  const transport = inspected ? 'tls' : 'raw_buffer';
  const each = (values: string[]): string[] => ['', ...values];
  const networks = (field: string): Level => ({
    taken: (values) => (namesEveryAddress(values.filter(Boolean).map(rangeOf)) ? values : each(values)),
    fieldFor: (network) => ({ [field]: [rangeOf(network)] }),
  });
  const levels: Level[] = [
    { taken: each, fieldFor: (port) => ({ destination_port: Number(port) }) },
    networks('prefix_ranges'),
    {
      taken: (values) => (inspected ? names.flatMap((name) => entriesFor(values, name)) : ['']),
      fieldFor: (name) => ({ server_names: [name] }),
    },
    {
      taken: (values) => [values.includes(transport) ? transport : ''],
      fieldFor: (transport_protocol) => ({ transport_protocol }),
    },
    { taken: (values) => (inspected ? each(values) : ['']), fieldFor: (one) => ({ application_protocols: [one] }) },
    networks('direct_source_prefix_ranges'),
    { taken: each, fieldFor: (source_type) => ({ source_type }) },
    networks('source_prefix_ranges'),
    { taken: each, fieldFor: (port) => ({ source_ports: [Number(port)] }) },
  ];
  const descend = (among: readonly { match: Message }[], depth: number, sofar: Message): Message[] => {
    const level = levels[depth];
    if (among.length === 0) return [sofar];
    if (!level) return [];
    const byValue = groupedBy(criteria[depth]!, among);
    return [...new Set(level.taken([...byValue.keys()]))].flatMap((value) =>
      descend(byValue.get(value) ?? [], depth + 1, { ...sofar, ...(value !== '' && level.fieldFor(value)) }),
    );
  };
  return descend(
    matches.map((match) => ({ match })),
    0,
    {},
  );
}
