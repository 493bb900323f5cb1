import { type builtInNetworkNames, linkSchema, type LinkSettings, realNetworkNames } from '../../model/config/links.ts';
import { InputError } from '../../model/errors.ts';

export interface NetworkProfile {
  readonly name: string;
  readonly rttMs: number;
  /** The rates count whole IP packets, headers included. Left out, the direction is not limited. */
  readonly downKbps?: number | undefined;
  readonly upKbps?: number | undefined;
  /** The RTT varies by up to this much either way. */
  readonly jitterMs?: number | undefined;
  /** In each direction. */
  readonly lossPercent?: number | undefined;
  readonly queueBytes?: number | undefined;
  /**
   * The server's congestion control. Left out it is CUBIC, Linux's own default, whatever this host is set to: the choice
   * can move a first response by a round trip, and a network's name must mean the same on every machine.
   */
  readonly tcp?: string | undefined;
}

/** WebPageTest's figures, so that results compare with those of other tools. */
export const networkProfiles = {
  fibre: { name: 'fibre', rttMs: 4, downKbps: 20_000, upKbps: 5000 },
  cable: { name: 'cable', rttMs: 28, downKbps: 5000, upKbps: 1000 },
  lte: { name: 'lte', rttMs: 70, downKbps: 12_000, upKbps: 12_000 },
  '3g': { name: '3g', rttMs: 300, downKbps: 1600, upKbps: 768 },
  '2g': { name: '2g', rttMs: 800, downKbps: 280, upKbps: 256 },
} as const satisfies Record<(typeof builtInNetworkNames)[number], NetworkProfile>;

/**
 * The size of the link's queue. TCP fills a link only if the queue holds one round trip's bytes, and a first flight
 * should never overflow it.
 */
export function queueBytesOf({ queueBytes, rttMs, downKbps = 0, upKbps = 0 }: NetworkProfile): number {
  return queueBytes ?? Math.max(64_000, Math.round((Math.max(downKbps, upKbps) * rttMs) / 8));
}

function toProfile(name: string, { rtt, rate, down, up, jitter, loss, queue, tcp }: LinkSettings): NetworkProfile {
  const rates = { downKbps: down ?? rate, upKbps: up ?? rate };
  return { name, rttMs: rtt, ...rates, jitterMs: jitter, lossPercent: loss, queueBytes: queue, tcp };
}

function parseInline(text: string): NetworkProfile {
  const keys = Object.keys(linkSchema.shape);
  const settings = new Map<string, string>();
  for (const part of text.split(',').filter((part) => part.trim() !== '')) {
    const [key = '', ...value] = part.split('=').map((piece) => piece.trim());
    if (!keys.includes(key)) throw new InputError(`network ${text}: ${key} is none of ${keys.join(', ')}`);
    if (settings.has(key)) throw new InputError(`network ${text}: ${key} is given twice`);
    settings.set(key, value.join('='));
  }
  const { data, error } = linkSchema.safeParse(Object.fromEntries(settings));
  if (!data) {
    const problems = error.issues.map(({ path, message }) => `${path.join('.')} ${message}`);
    throw new InputError(`network ${text}: ${problems.join('; ')}`);
  }
  const ordered = keys.filter((key) => settings.has(key)).map((key) => `${key}=${settings.get(key)}`);
  return toProfile(ordered.join(',').replace(/\s/g, ''), data);
}

/** A built-in name, one of `custom`, or settings such as `rtt=300ms,rate=50kbit`. Undefined for the real network. */
export function resolveNetwork(
  text: string,
  custom: Readonly<Record<string, LinkSettings>> = {},
): NetworkProfile | undefined {
  if (text.includes('=')) return parseInline(text);
  if (Object.hasOwn(custom, text)) return toProfile(text, custom[text]!);
  const name = text.toLowerCase().replace(/^fiber$/, 'fibre');
  if (realNetworkNames.includes(name)) return undefined;
  const profile = Object.values(networkProfiles).find((candidate) => candidate.name === name);
  if (profile) return profile;
  const names = ['real', ...Object.keys(networkProfiles), ...Object.keys(custom)];
  throw new InputError(
    `there is no network named ${text}; the networks are ${names.join(', ')}`,
    'Name your own under probes.networks, or give its settings: rtt=300ms,rate=50kbit',
  );
}
