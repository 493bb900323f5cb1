// Where a listener's copies go: beside their originals, or behind its own matcher. No chain of the team's changes.
import { fieldsAt, fieldsOf, listOf, mapMessages } from '../fields.ts';
import { type ExperimentModel, extension, type Message, state } from '../model.ts';
import { type ChainCopy, copiesOf } from './chains.ts';
import type { Host } from './host.ts';
import { chainsReachedBy, firstOf, type OnMatch, passes, replacingChains, useChain, withFallback } from './matcher.ts';
import type { NamedChain, Routing } from './routing.ts';
import { nameGroups, type SplitSite } from './sites.ts';
import { type SiteKey, taggedMatch, tagOf, testsSource, withOwnSessions } from './tags.ts';
import { defaultMatches, isNameRelated } from './translate.ts';

/** The connections that get one site's tags, the chains that they can reach, and which of those are split for them. */
interface Audience {
  readonly key: SiteKey;
  readonly names: readonly string[];
  readonly reached: readonly NamedChain[];
  readonly split: ReadonlyMap<NamedChain, SplitSite>;
}

function audiencesOf(model: ExperimentModel, host: Host, routing: Routing, sites: readonly SplitSite[]): Audience[] {
  const byName = new Map(routing.chains.map((chain) => [chain.name, chain]));
  const audience = (key: SiteKey, names: readonly string[], own: readonly SplitSite[]): Audience => {
    const reached = new Set(names.flatMap((name) => chainsReachedBy(routing.matcher, name)));
    const split = own.filter(({ original }) => reached.has(original.name)).toReversed();
    return {
      key,
      names,
      reached: [...reached].flatMap((name) => byName.get(name) ?? []),
      split: new Map(split.map((site) => [site.original, site])),
    };
  };
  const byNumber = Map.groupBy(sites, ({ number }) => number);
  const named = nameGroups(model).map((names, number) => audience(number, names, byNumber.get(number) ?? []));
  const nameless = audience('none', [''], host.owned ? [] : sites.filter(({ isAlone }) => isAlone));
  return [...named, nameless].filter(({ split }) => split.size > 0);
}

const matchOf = ({ chain }: NamedChain): Message => fieldsAt(chain, 'filter_chain_match');

/**
 * The `filter_chain_match` values by which an audience reaches a chain. Other sites' names are left out, or Envoy's
 * lookup tables would multiply in size.
 */
function matchesFor(routing: Routing, original: NamedChain, names: readonly string[]): Message[] {
  if (original.isDefault) {
    const others = routing.chains.filter(({ isDefault }) => !isDefault).map(matchOf);
    return defaultMatches(others, names, routing.inspector !== undefined);
  }
  const match = matchOf(original);
  const related = listOf(match.server_names).filter((key) => names.some((name) => isNameRelated(String(key), name)));
  return [related.length > 0 ? { ...match, server_names: related } : match];
}

/** The copies for a listener that chooses its chains by `filter_chain_match`. */
export function matchedCopies(
  model: ExperimentModel,
  host: Host,
  routing: Routing,
  sites: readonly SplitSite[],
): Message[] {
  const copies = new Map(sites.map((site) => [site, copiesOf(model, host, site, 'visitor')]));
  const placed = new Map<Message, Map<string, string[]>>();
  const place = (chain: Message, match: Message, tags: readonly string[]): void => {
    const byMatch = placed.get(chain) ?? new Map<string, string[]>();
    const key = JSON.stringify(match);
    placed.set(chain, byMatch.set(key, [...(byMatch.get(key) ?? []), ...tags]));
  };
  for (const { key, names, reached, split } of audiencesOf(model, host, routing, sites)) {
    // Envoy tests the source after the tags and never backtracks. So if a chain matches on the source, each tag, a
    // twin's too, needs a copy of every chain that its clients could reach.
    const bySource = reached.some((chain) => !chain.isDefault && testsSource(matchOf(chain)));
    const all = bySource ? [...split.values()].flatMap((site) => copies.get(site)!) : [];
    const tagsOf = (among: readonly ChainCopy[]): string[] => among.map(({ arm, twin }) => tagOf(key, arm, twin));
    for (const original of reached) {
      const own = copies.get(split.get(original)!);
      if (!own && (!bySource || original.isDefault)) continue;
      for (const match of matchesFor(routing, original, names)) {
        if (!own) place(original.chain, match, tagsOf(all));
        for (const copy of own ?? []) {
          const isFirstOfArm = own!.find(({ arm }) => arm === copy.arm) === copy;
          const twins = isFirstOfArm ? all.filter(({ arm, twin }) => arm === copy.arm && twin !== undefined) : [];
          place(copy.chain, withOwnSessions(match, copy.arm), tagsOf([copy, ...twins]));
        }
      }
    }
  }
  return [...placed].flatMap(([chain, byMatch]) =>
    [...byMatch].map(([match, tags]) => ({
      ...chain,
      filter_chain_match: taggedMatch(JSON.parse(match) as Message, [...new Set(tags)]),
    })),
  );
}

/** A chain under a new name, since a matcher needs unique ones. Its logs and headers still show the original name. */
function renamed(chain: Message, name: string): Message {
  const original = String(chain.name ?? '-').replaceAll('%', '%%');
  const kept = (field: unknown): unknown =>
    typeof field === 'string' ? field.replaceAll('%FILTER_CHAIN_NAME%', () => original) : field;
  const keep = (message: Message): Message =>
    Object.fromEntries(Object.entries(message).map(([key, field]) => [key, kept(field)]));
  return { ...chain, name, filters: mapMessages(chain.filters, keep) };
}

const tagsInput = extension(state.tags, 'matching.common_inputs.network.v3.FilterStateInput', { key: state.tags });

/** The copies for a listener with a `filter_chain_matcher`, and that matcher with a test for the tags at each split chain. */
export function copiesBehindMatcher(
  model: ExperimentModel,
  host: Host,
  routing: Routing,
  sites: readonly SplitSite[],
): { chains: Message[]; matcher: Message } {
  const audiences = audiencesOf(model, host, routing, sites);
  const chains: Message[] = [];
  const branches = new Map<NamedChain, [Message, OnMatch][]>();
  for (const site of sites) {
    const { original } = site;
    const keys = audiences.filter(({ split }) => split.get(original) === site).map(({ key }) => key);
    for (const { arm, twin, chain } of copiesOf(model, host, site, 'visitor')) {
      const name = `${original.isDefault ? 'default' : original.name}.${tagOf(site.number, arm, twin)}`;
      chains.push({ ...renamed(chain, name), filter_chain_match: withOwnSessions(matchOf(original), arm) });
      const tests = keys.map((key) => passes(tagsInput, { contains: `,${tagOf(key, arm, twin)},` }));
      const own = tests.map((test): [Message, OnMatch] => [test, useChain(name)]);
      branches.set(original, [...(branches.get(original) ?? []), ...own]);
    }
  }
  const byName = new Map([...branches].map(([{ name, isDefault }, own]) => [isDefault ? undefined : name, own]));
  const matcher = replacingChains(fieldsOf(routing.listener.filter_chain_matcher), (name) =>
    byName.has(name) ? firstOf(byName.get(name)!, useChain(name)) : undefined,
  );
  return { chains, matcher: byName.has(undefined) ? withFallback(matcher, firstOf(byName.get(undefined)!)) : matcher };
}
