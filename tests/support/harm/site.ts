// A site's life, connection by connection, with the things that look like harm and are none: a daily cycle in traffic,
// latency and failures, clients that never get in or need a second try, scanners in bursts, and outages in both arms.
import { type Fate, fates } from '../../../experiment/verdict/recent/periods.ts';
import { type Client, type Connection, families, hopelessJa4, nats, networkOf, randomSource } from '../visitors.ts';

export interface Visit extends Connection {
  readonly ms: number;
  readonly stage: number;
  readonly fate: Fate;
}

export interface Life {
  readonly stages: readonly { readonly percent: number; readonly minutes: number }[];
  readonly visitsPerMinute: number;
  /** How many of each come in the whole time. */
  readonly outages: number;
  readonly scans: number;
}

/** The last family's fingerprint is the scanners' own. */
const scanners = families.length - 1;
export const fingerprints = [...families.map(({ ja4 }) => ja4), hopelessJa4];
export const fingerprintOf = ({ hopeless, family }: Visit) => (hopeless ? families.length : family);
export const isVisitor = ({ hopeless, family }: Visit) => !hopeless && family !== scanners;
const dayMs = 86_400_000;

/** What becomes of a scanner in control and in treatment: it takes a banner, or the certificate, or tries ECDSA suites. */
const scanKinds: [Fate, Fate][] = [
  ['silent', 'silent'],
  ['hung_up', 'hung_up'],
  ['rejected', 'rejected'],
  ['unmatched', 'silent'],
];

/** In order of time, from `startMs`, which is a whole minute. Stages count from 1. */
export function liveOut({ stages, visitsPerMinute, outages, scans }: Life, seed: number, startMs: number) {
  const random = randomSource(seed);
  const between = (low: number, high: number) => low * (high / low) ** random();
  let lengthMs = 0;
  const ends = stages.map(({ minutes }) => (lengthMs += 60_000 * minutes));
  const [visits, clients] = [[] as Visit[], [] as Client[]];
  const phase = random();
  const cycleAt = (ms: number) => Math.sin(2 * Math.PI * (ms / dayMs + phase));

  function anyFamily() {
    const draw = random();
    return draw < 0.6 ? 0 : draw < 0.92 ? 1 : 2;
  }
  function newClient(family: number) {
    const rttUs = Math.min(249_000, Math.floor(10_000 + 30_000 * Math.sqrt(1 / random() - 1)));
    const network = networkOf(rttUs);
    const [index, hash, place, edge] = [clients.length, (random() * 2 ** 30) | 0, 100 * random(), +(random() < 0.4)];
    clients.push({ index, hash, place, family, network, edge, rttUs, frailty: random(), busyness: 1 });
    return clients[index];
  }
  function connect(client: Client, family: number, at: number, fate: Fate | [Fate, Fate], hopeless = false) {
    const stage = ends.findIndex((end) => at < end) + 1;
    if (stage === 0) return;
    const treated = client.place < stages[stage - 1].percent;
    const own = typeof fate === 'string' ? fate : fate[+treated];
    const resumed = random() < 0.3;
    const us = ((client.rttUs + (resumed ? 1000 : 5000)) * (1.3 + 0.3 * cycleAt(at))) / Math.sqrt(Math.sqrt(random()));
    visits.push({
      ms: startMs + Math.floor(at),
      stage,
      fate: own,
      client,
      family,
      treated,
      failed: own !== 'served' && own !== 'silent',
      silent: own === 'silent',
      resumed,
      us: Math.round(us),
      networkUs: client.rttUs,
      hopeless,
      draw: Math.ceil(random() * 2 ** 30),
    });
  }

  for (let nat = 0; nat < nats; nat++) newClient(-1);
  const regulars: Client[] = [];
  /** An outage hurts a share of the visits. Some of those time out, and the others give up once they have the certificate. */
  const troubles = Array.from({ length: outages }, () => {
    const from = random() * lengthMs;
    const [share, timeouts, crowd] = [between(0.2, 1), between(0.3, 1), between(1, 30)];
    return { from, to: from + 60_000 * between(5, 60), share, timeouts, crowd };
  });

  function visit(at: number, trouble: (typeof troubles)[number] | undefined) {
    const kind = random();
    if (kind < 0.02) return connect(newClient(0), 0, at, 'unmatched', true);
    const isBack = kind < 0.25 && regulars.length > 100;
    const client =
      kind < 0.05
        ? clients[Math.floor(nats * random() ** 2)]
        : isBack
          ? regulars[Math.floor(regulars.length * random() ** 3)]
          : regulars[regulars.push(newClient(anyFamily())) - 1];
    const family = client.family < 0 ? anyFamily() : client.family;
    const attempt = (fate: Fate) => connect(client, family, (at += 500 + 2000 * random()), fate);
    if (trouble && random() < trouble.share) return attempt(random() < trouble.timeouts ? 'stalled' : 'hung_up');
    // An intercepting proxy or a wrong clock rejects any certificate.
    if (client.family >= 0 && client.frailty < 0.006) return attempt(client.frailty < 0.002 ? 'rejected' : 'stalled');
    if (random() < 0.01 * (1 + 0.5 * cycleAt(at))) {
      attempt(random() < 0.5 ? 'stalled' : 'hung_up');
      if (random() < 0.3) return;
    }
    attempt(random() < 0.03 * (1 + 0.3 * cycleAt(at)) ? 'silent' : 'served');
    // A browser's spare connection.
    if (random() < 0.1) attempt('silent');
  }

  for (let at = 0; at < lengthMs;) {
    const trouble = troubles.find(({ from, to }) => from <= at && at < to);
    visit(at, trouble);
    at -= (60_000 * Math.log(random())) / (visitsPerMinute * (1 + 0.6 * cycleAt(at)) * (trouble?.crowd ?? 1));
  }
  for (let scan = 0; scan < scans; scan++) {
    const [from, burstMs, kind] = [random() * lengthMs, between(5000, 600_000), scanKinds[scan % scanKinds.length]];
    for (let left = between(5, 200); left > 0; left--)
      connect(newClient(scanners), scanners, from + random() * burstMs, kind);
  }
  visits.sort((a, b) => a.ms - b.ms);
  return {
    visits,
    clients: clients.length,
    /** Each visit's fate as its place in `fates`. A break is laid over this. */
    outcomes: Uint8Array.from(visits, ({ fate }) => fates.indexOf(fate)),
    times: Float64Array.from(visits, ({ ms }) => ms),
    stages: stages.map(({ percent }, index) => ({
      stage: index + 1,
      percents: { control: 100 - percent, treatment: percent },
      fromMs: startMs + (ends[index - 1] ?? 0),
      toMs: startMs + ends[index],
    })),
  };
}

export type LivedSite = ReturnType<typeof liveOut>;

/** How many visits came before this time. */
export function countBefore({ times }: LivedSite, ms: number) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < ms) low = middle + 1;
    else high = middle;
  }
  return low;
}
