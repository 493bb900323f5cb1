// Envoy's matching API, as far as it chooses filter chains: how to write a matcher, and where one can lead.
import { fieldsAt, fieldsOf, isMessage, kindOf, listOf, mapMessages, messagesOf, settingsOf } from '../fields.ts';
import { extension, type Message, typed } from '../model.ts';

/** What a branch leads to: `{ action }`, or `{ matcher }` for further tests. */
export type OnMatch = Message;

export function useChain(name: string): OnMatch {
  return { action: { name, typed_config: typed('google.protobuf.StringValue', { value: name }) } };
}

/** `kind` is one of Envoy's network inputs, such as `ServerName`. */
export function inputOf(kind: string): Message {
  return extension(kind, `matching.common_inputs.network.v3.${kind}Input`);
}

export function passes(input: Message, value_match: Message): Message {
  return { single_predicate: { input, value_match } };
}

export function matchesRegex(input: Message, regex: string): Message {
  return passes(input, { safe_regex: { google_re2: {}, regex } });
}

/** The first branch whose predicate holds. */
export function firstOf(branches: readonly [Message, OnMatch][], otherwise?: OnMatch): OnMatch {
  const matchers = branches.map(([predicate, on_match]) => ({ predicate, on_match }));
  return { matcher: { matcher_list: { matchers }, on_no_match: otherwise } };
}

export function lookUp(input: Message, table: Message, otherwise: OnMatch): OnMatch {
  return { matcher: { matcher_tree: { input, ...table }, on_no_match: otherwise } };
}

/**
 * A matcher on the SNI: an exact name first, then the longest wildcard. Some releases of Envoy take the first wildcard
 * that matches, so the wildcards are sorted by length.
 */
export function byServerName(branches: readonly [readonly string[], OnMatch][], otherwise: OnMatch): OnMatch {
  if (branches.length === 0) return otherwise;
  const isWildcard = (name: string): boolean => name.startsWith('*');
  const exact = branches
    .map(([names, on_match]) => ({ domains: names.filter((name) => !isWildcard(name)), on_match }))
    .filter(({ domains }) => domains.length > 0);
  const wildcards = branches
    .flatMap(([names, on_match]) => names.filter(isWildcard).map((name) => ({ domains: [name], on_match })))
    .sort((a, b) => b.domains[0]!.length - a.domains[0]!.length);
  const typed_config = typed('xds.type.matcher.v3.ServerNameMatcher', { domain_matchers: [...exact, ...wildcards] });
  return lookUp(inputOf('ServerName'), { custom_match: { name: 'names', typed_config } }, otherwise);
}

/** Wraps a lone action in a matcher, since `filter_chain_matcher` cannot be an action. */
export function asMatcher(onMatch: OnMatch): Message {
  return fieldsOf(onMatch.matcher ?? { on_no_match: onMatch });
}

/** The chain that a branch names, if it ends in an action. */
function chainIn(onMatch: Message): string | undefined {
  const { action } = onMatch;
  return isMessage(action) && kindOf(action) === 'StringValue' ? String(settingsOf(action).value) : undefined;
}

/** The matcher with what `replace` gives, if anything, in place of each branch that names a chain. */
export function replacingChains(matcher: Message, replace: (chain: string) => OnMatch | undefined): Message {
  return mapMessages(matcher, (message) => {
    const chain = chainIn(message);
    const replacement = chain === undefined ? undefined : replace(chain);
    return replacement ? { ...message, action: undefined, ...replacement } : message;
  }) as Message;
}

/** The matcher, with a last branch for whatever it does not match. */
export function withFallback(matcher: Message, fallback: OnMatch): Message {
  const last = fieldsOf(matcher.on_no_match);
  if (last.action) return matcher;
  const on_no_match = last.matcher ? { ...last, matcher: withFallback(fieldsOf(last.matcher), fallback) } : fallback;
  return { ...matcher, on_no_match };
}

/** The kinds of all inputs, actions and other extensions in a matcher. */
export function kindsIn(matcher: Message): { all: Set<string>; actions: Set<string> } {
  const kinds = { all: new Set<string>(), actions: new Set<string>() };
  mapMessages(matcher, (message) => {
    kinds.all.add(kindOf(message));
    if (isMessage(message.action) && kindOf(message.action) !== '') kinds.actions.add(kindOf(message.action));
    return message;
  });
  return kinds;
}

const asksForName = (input: unknown): boolean => kindOf(input) === 'ServerNameInput';

/** Whether a predicate holds for a connection that asks for `name`. Undefined if that depends on anything else. */
function holds(predicate: Message, name: string): boolean | undefined {
  const inner = (key: string): (boolean | undefined)[] =>
    messagesOf(fieldsAt(predicate, key).predicate).map((one) => holds(one, name));
  const combine = (values: (boolean | undefined)[], deciding: boolean): boolean | undefined =>
    values.includes(deciding) ? deciding : values.includes(undefined) ? undefined : !deciding;
  if (predicate.and_matcher) return combine(inner('and_matcher'), false);
  if (predicate.or_matcher) return combine(inner('or_matcher'), true);
  if (predicate.not_matcher) {
    const value = holds(fieldsOf(predicate.not_matcher), name);
    return value === undefined ? undefined : !value;
  }
  const { input, value_match } = fieldsAt(predicate, 'single_predicate');
  if (!asksForName(input)) return undefined;
  if (name === '') return false;
  const { exact, prefix, suffix, contains, ignore_case } = fieldsOf(value_match);
  const text = (value: unknown): string => (ignore_case ? String(value).toLowerCase() : String(value));
  if (exact !== undefined) return name === text(exact);
  if (prefix !== undefined) return name.startsWith(text(prefix));
  if (suffix !== undefined) return name.endsWith(text(suffix));
  return contains === undefined ? undefined : name.includes(text(contains));
}

/** The cache of `tableOf`, since thousands of names may be looked up in a tree with thousands of branches. */
const tables = new WeakMap<Message, Map<string, unknown>>();

/** The branches of a `matcher_tree`, by key. A branch for IP ranges has its index as its key. */
function tableOf(given: Message): Map<string, unknown> {
  if (tables.has(given)) return tables.get(given)!;
  const tree = fieldsOf(given);
  const custom = settingsOf(tree.custom_match);
  const map = fieldsOf(tree.exact_match_map ?? tree.prefix_match_map).map;
  const table = new Map(Object.entries(isMessage(map) ? map : {}));
  for (const [place, { domains, on_match }] of messagesOf(custom.domain_matchers ?? custom.range_matchers).entries()) {
    for (const key of listOf(domains ?? place)) table.set(String(key), on_match);
  }
  tables.set(given, table);
  return table;
}

/**
 * The branches that a connection with the SNI `name` may take, in order. `sure` means that it passes that branch's
 * test.
 */
function branchesOf(matcher: Message, name: string): { onMatch: unknown; sure: boolean }[] {
  if (matcher.matcher_list) {
    return messagesOf(fieldsAt(matcher, 'matcher_list').matchers).flatMap(({ predicate, on_match }) => {
      const value = holds(fieldsOf(predicate), name);
      return value === false ? [] : [{ onMatch: on_match, sure: value === true }];
    });
  }
  if (!isMessage(matcher.matcher_tree)) return [];
  const tree = fieldsOf(matcher.matcher_tree);
  const table = tableOf(matcher.matcher_tree);
  if (!asksForName(tree.input)) return [...new Set(table.values())].map((onMatch) => ({ onMatch, sure: false }));
  // The longest key comes first.
  const shorter = [...name].flatMap((_, cut) =>
    tree.prefix_match_map ? name.slice(0, -cut - 1) : tree.custom_match ? `*${name.slice(cut + 1)}` : [],
  );
  const keys = name === '' ? [] : [name, ...shorter].filter((key) => table.has(key));
  return keys.map((key) => ({ onMatch: table.get(key), sure: true }));
}

/**
 * The chains that a connection with the SNI `name` may reach. `ends` means that it is certain to reach one of them, and
 * so no later branch.
 */
function follow(onMatch: Message, name: string): { chains: string[]; ends: boolean } {
  const chain = chainIn(onMatch);
  if (chain !== undefined) return { chains: [chain], ends: !onMatch.keep_matching };
  if (!onMatch.matcher) return { chains: [], ends: false };
  const matcher = fieldsOf(onMatch.matcher);
  const chains: string[] = [];
  for (const branch of [...branchesOf(matcher, name), { onMatch: matcher.on_no_match, sure: true }]) {
    const reached = follow(fieldsOf(branch.onMatch), name);
    chains.unshift(...reached.chains);
    if (branch.sure && reached.ends) return { chains, ends: !onMatch.keep_matching };
  }
  return { chains, ends: false };
}

/** The host names that a matcher mentions, with a label in place of each wildcard. */
export function namesIn(matcher: Message): string[] {
  const texts = JSON.stringify(matcher).match(/"[\w*.-]+"/g) ?? [];
  return texts.map((text) => text.slice(1, -1).replace(/^\*?\./, '_any.'));
}

/**
 * The chains that a connection may reach if it asks for `name`, which may be a wildcard, or empty for no name. The
 * chain for those that pass no special test comes first.
 */
export function chainsReachedBy(matcher: Message, name: string): string[] {
  const asked = name.startsWith('*.')
    ? [name.replace('*', '_any'), ...new Set(namesIn(matcher).filter((one) => one.endsWith(name.slice(1))))]
    : [name];
  return [...new Set(asked.flatMap((one) => follow({ matcher }, one).chains))];
}
