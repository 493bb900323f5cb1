// A listener with the experiment added, and the probe ports, which serve the same chains.
import type { Address } from '../../../model/address.ts';
import { listOf } from '../fields.ts';
import type { ExperimentModel, Message } from '../model.ts';
import { listenerAdditions } from '../module.ts';
import { copiesOf, ownName } from './chains.ts';
import { managerOf } from './filters.ts';
import type { Host } from './host.ts';
import { copiesBehindMatcher, matchedCopies } from './placement.ts';
import { type Routing, tlsContextOf } from './routing.ts';
import type { SplitSite } from './sites.ts';
import { taggedMatch, tagOf, withOwnSessions } from './tags.ts';

export function splitListener(
  model: ExperimentModel,
  host: Host,
  routing: Routing,
  sites: readonly SplitSite[],
): Message {
  const { listener, inspector } = routing;
  const hasMatcher = listener.filter_chain_matcher !== undefined;
  const { filter, log } = listenerAdditions(model, { isExclusive: host.owned, hasMatcher });
  const own = listOf(listener.listener_filters);
  const { chains, matcher } = hasMatcher
    ? copiesBehindMatcher(model, host, routing, sites)
    : { chains: matchedCopies(model, host, routing, sites), matcher: undefined };
  return {
    ...listener,
    // The listener had no filter that waits for the client's first bytes, so a silent client must still get through.
    ...(own.length === 0 && !host.owned && { continue_on_listener_filters_timeout: true }),
    // On a port where the inspector is off, the server may be the first to speak.
    listener_filters: [...own, { ...filter, filter_disabled: inspector?.filter_disabled }],
    access_log: [...listOf(listener.access_log), log],
    filter_chain_matcher: matcher,
    filter_chains: [...listOf(listener.filter_chains), ...chains],
  };
}

/** For each group of names, the first site that a browser can use, else the first of all. */
export function probedSites(sites: readonly SplitSite[]): SplitSite[] {
  const suitsBrowser = ({ original: { chain } }: SplitSite): boolean =>
    managerOf(chain) !== undefined && !tlsContextOf(chain)!.require_client_certificate;
  const groups = Map.groupBy(sites, ({ number }) => number);
  return [...groups.values()].map((candidates) => candidates.find(suitsBrowser) ?? candidates[0]!);
}

/**
 * A probe port, which serves one arm to anyone and takes no PROXY header. It copies the limits and inspector of `like`.
 */
export function probeListener(
  model: ExperimentModel,
  host: Host,
  { arm, at, like }: { arm: string; at: Address; like: Routing | undefined },
  sites: readonly SplitSite[],
): Message {
  const { filter, log } = listenerAdditions(model, { arm, isExclusive: true, hasMatcher: false });
  const name = ownName(host, `probe_${arm}`);
  const chains = sites.flatMap((site) =>
    copiesOf(model, host, site, 'probe', [arm]).map(({ twin, chain }) => ({
      ...chain,
      filter_chain_match: taggedMatch(withOwnSessions({}, arm), [tagOf(site.number, arm, twin)]),
    })),
  );
  return {
    name,
    stat_prefix: name,
    address: { socket_address: { address: at.host, port_value: at.port, ipv4_compat: at.host === '::' || undefined } },
    per_connection_buffer_limit_bytes: like?.listener.per_connection_buffer_limit_bytes,
    listener_filters_timeout: like?.listener.listener_filters_timeout,
    listener_filters: [...(like?.inspector ? [{ ...like.inspector, filter_disabled: undefined }] : []), filter],
    access_log: [log],
    filter_chains: chains,
  };
}
