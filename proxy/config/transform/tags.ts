// How a connection reaches its arm's copy of a chain. The module tags it with its site and arm; see module/src/tags.rs.
//
// The tags go into the list of ALPN protocols that Envoy matches chains on. A copy has its original's
// `filter_chain_match`, with tags as its `application_protocols`. Envoy tries the protocols in turn, so if no copy
// matches, it takes the original.
import { controlArm } from '../../../model/record.ts';
import { listOf, messagesOf } from '../fields.ts';
import { digestOf, type Message } from '../model.ts';

/** A site's number, or `none` for the clients that ask for no name. */
export type SiteKey = number | 'none';

export const tagOf = (site: SiteKey, arm: string, twin?: string): string =>
  `firstflight/${site}/${arm}${twin === undefined ? '' : `/${twin}`}`;

export function taggedMatch(match: Message, tags: readonly string[]): Message {
  const own = listOf(match.application_protocols).map(String);
  const protocols = own.length > 0 ? own : [''];
  const application_protocols = tags.flatMap((tag) => protocols.map((one) => (one === '' ? tag : `${tag}+${one}`)));
  return { ...match, application_protocols };
}

/**
 * A match that keeps an arm's sessions from resuming in another arm, even with shared ticket keys. Envoy resumes a
 * session only in a chain with the same `server_names`, so each arm but control adds a name that nobody asks for. The
 * empty name matches any SNI.
 */
export function withOwnSessions(match: Message, arm: string): Message {
  if (arm === controlArm) return match;
  const own = listOf(match.server_names);
  const extra = `${digestOf([arm, own])}.firstflight.invalid`;
  return { ...match, server_names: [...(own.length > 0 ? own : ['']), extra] };
}

/** Whether a match tests the connection's source. Envoy does that after the ALPN protocol, and never backtracks. */
export function testsSource(match: Message): boolean {
  const lists = [match.direct_source_prefix_ranges, match.source_prefix_ranges, match.source_ports];
  return lists.some((list) => listOf(list).length > 0) || ![undefined, 0, 'ANY'].includes(match.source_type as string);
}

/** Whether the ranges include a /0. Envoy treats that like no range, and two chains cannot have the same match. */
export const namesEveryAddress = (ranges: unknown): boolean =>
  messagesOf(ranges).some(({ prefix_len = 0 }) => Number(prefix_len) === 0);
