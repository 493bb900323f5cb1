// Detects two ways in which a running Envoy fails its visitors: a failing site behind it, and too few file descriptors.
import { usualConnections } from '../../../model/config/edge.ts';
import type { EdgeStatus } from '../../../model/status.ts';

const leastResponses = 5;
const failingShare = 0.9;
/** On a quiet site, errors older than this say nothing about now. */
const longestWindowMs = 300_000;

/** Notices a site that answers with nothing but errors. */
export class UpstreamWatch {
  #readings: { atMs: number; responses: number; errors: number }[] = [{ atMs: Date.now(), responses: 0, errors: 0 }];

  note(counts: Record<'upstream_responses' | 'upstream_errors', number>, atMs = Date.now()): void {
    const { upstream_responses: responses, upstream_errors: errors } = counts;
    // An Envoy that was restarted counts from 0 again.
    const kept = this.#readings.filter((old) => atMs - old.atMs <= longestWindowMs && old.responses <= responses);
    this.#readings = [...kept, { atMs, responses, errors }];
  }

  /**
   * The problem, if the site is failing. It uses the shortest span that ends now and has enough responses, so that a
   * recovery shows at once.
   */
  problem(upstream: string): string[] {
    const last = this.#readings.at(-1)!;
    const first = this.#readings.findLast(({ responses }) => last.responses - responses >= leastResponses);
    if (!first) return [];
    const [responses, errors] = [last.responses - first.responses, last.errors - first.errors];
    if (errors < failingShare * responses) return [];
    return [
      `${errors} of the last ${responses} requests to edge.upstream got 503 or another 5xx. ` +
        `Look at the site behind ${upstream}.`,
    ];
  }
}

/** The descriptors that Envoy needs for its listeners, logs and file watches. */
const ownDescriptors = 100;
/**
 * The lowest default for `edge.max_connections`. A descriptor limit that allows fewer was not chosen: it is a login
 * shell's or an old kernel's default.
 */
const fewestConnections = 2000;

/** How many connections fit in a descriptor limit. A visitor takes two descriptors: its own, and one to the site. */
const roomIn = (limit: number): number => Math.max(0, Math.floor((limit - ownDescriptors) / 2));

/**
 * The default for `edge.max_connections`: what fits in the limit, since Envoy may abort when it runs out of
 * descriptors.
 */
export function fittingConnections(limit = Infinity): number {
  return Math.max(fewestConnections, Math.min(usualConnections, roomIn(limit)));
}

interface DescriptorFindings {
  readonly details: NonNullable<EdgeStatus['descriptors']>;
  readonly warnings: string[];
  readonly problems: string[];
}

export function descriptorFindings(limit: number | null, maxConnections: number, open: number): DescriptorFindings {
  const needed = 2 * maxConnections + ownDescriptors;
  const details = { limit, needed };
  if (limit === null || limit >= needed) return { details, warnings: [], problems: [] };
  const room = roomIn(limit);
  const text =
    `Envoy's limit of ${limit} open file descriptors is enough for ${room} connections, and edge.max_connections is ` +
    `${maxConnections}. Raise the limit to ${needed} (ulimit -n, or LimitNOFILE) and restart, or lower that key.`;
  const isUrgent = open >= 0.8 * room || limit < maxConnections;
  return { details, warnings: isUrgent ? [] : [text], problems: isUrgent ? [text] : [] };
}
