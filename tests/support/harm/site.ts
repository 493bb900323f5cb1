// A site's life, connection by connection, with the things that look like harm and are none: a daily cycle in traffic,
// latency and failures, clients that never get in or need a second try, scanners in bursts, outages in both arms, and
// new versions of a browser. Each client gets a second chance by the module's rule.
import type { Outcome } from '../../../experiment/verdict/recent/periods.ts';
import { type Client, type Connection, families, hopelessJa4, nats, networkOf, randomSource } from '../visitors.ts';

export interface Visit extends Connection {
  readonly ms: number;
  readonly stage: number;
  readonly outcome: Outcome;
  /** A place in `fingerprints`. */
  readonly fingerprint: number;
  readonly secondChance: boolean;
  /** It failed because of `Life.broken`. */
  readonly isVictim: boolean;
}

export interface Break {
  readonly fromMinute: number;
  /** `silent` is a pinned key. */
  readonly outcome: Outcome;
  /** Of the clients with Chrome's JA4. Left out, every visitor in treatment breaks. */
  readonly share?: number;
  /** The share of its victims that try again. */
  readonly retrying: number;
  /** The victims have a JA4 that has not been seen before. */
  readonly isRelease?: boolean;
}

export interface Life {
  readonly stages: readonly { readonly percent: number; readonly minutes: number }[];
  readonly visitsPerMinute: number;
  /** How many of each come in the whole time. */
  readonly outages: number;
  readonly scans: number;
  /** Halfway through the last stage, Chrome begins to update to a version with another JA4. */
  readonly hasRelease?: boolean;
  /** The same clients make all the visits. Left out, three visits in four are by new ones. */
  readonly population?: number;
  readonly broken?: Break;
}

/** The last family's fingerprint is that of most scanners. */
const scanners = families.length - 1;
export const fingerprints = [...families.map(({ ja4 }) => ja4), hopelessJa4, 't13d1517h2_8daaf6152771_b6f405a00624'];
const [tooOld, released] = [families.length, families.length + 1];
const [hourMs, dayMs] = [3_600_000, 86_400_000];

/** The module's memory of one kind of ClientHello at one address, for what one arm serves. */
class Memory {
  #markedMs = -Infinity;
  #servedMs = -Infinity;
  #unused = 0;

  isMarked(ms: number) {
    return ms < this.#markedMs + hourMs;
  }

  /** A browser keeps a spare connection open, so that one marks nothing. */
  note(ms: number, outcome: Outcome, isSpare: boolean) {
    if (isSpare) return;
    if (outcome === 'served') this.#servedMs = ms;
    this.#unused = outcome === 'silent' ? this.#unused + 1 : 0;
    const isDoubtful = outcome === 'hung_up' || this.#unused >= 3;
    if (outcome !== 'rejected' && outcome !== 'unmatched' && !(isDoubtful && ms > this.#servedMs + 30_000)) return;
    this.#markedMs = this.isMarked(ms) ? -Infinity : ms;
    this.#unused = 0;
  }
}

/** What becomes of a scanner in control and in treatment: it takes a banner, or the certificate, or tries ECDSA suites. */
const scanKinds: [Outcome, Outcome][] = [
  ['silent', 'silent'],
  ['hung_up', 'hung_up'],
  ['rejected', 'rejected'],
  ['unmatched', 'silent'],
];

/** In order of time, from `startMs`, which is a whole minute. Stages count from 1. */
export function liveOut(life: Life, seed: number, startMs: number) {
  const { stages, visitsPerMinute, outages, scans, population, broken } = life;
  const random = randomSource(seed);
  const between = (low: number, high: number) => low * (high / low) ** random();
  let lengthMs = 0;
  const ends = stages.map(({ minutes }) => (lengthMs += 60_000 * minutes));
  const [visits, clients] = [[] as Visit[], [] as Client[]];
  /** The visits that the break made try again, and whether a try of that same visit was served. */
  const retries: { client: number; gotIn: boolean }[] = [];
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
  const memories = new Map<number, Memory>();
  /** `given` is the outcome with control's certificates and with treatment's. Gives the one that came about. */
  function connect(client: Client, fingerprint: number, at: number, given: readonly Outcome[], isSpare = false) {
    const stage = ends.findIndex((end) => at < end) + 1;
    if (stage === 0) return undefined;
    const treated = client.place < stages[stage - 1].percent;
    const key = 2 * (8 * client.index + fingerprint) + +treated;
    const memory = memories.get(key);
    const secondChance = memory?.isMarked(at) ?? false;
    const outcome = given[+(treated && !secondChance)];
    (memory ?? memories.set(key, new Memory()).get(key)!).note(at, outcome, isSpare);
    const family = fingerprint < families.length ? fingerprint : 0;
    const resumed = random() < 0.3;
    const us = ((client.rttUs + (resumed ? 1000 : 5000)) * (1.3 + 0.3 * cycleAt(at))) / Math.sqrt(Math.sqrt(random()));
    visits.push({
      ms: startMs + Math.floor(at),
      stage,
      outcome,
      fingerprint,
      secondChance,
      isVictim: outcome !== given[0] && family !== scanners,
      client,
      family,
      treated,
      failed: outcome !== 'served' && outcome !== 'silent',
      silent: outcome === 'silent',
      resumed,
      us: Math.round(us),
      networkUs: client.rttUs,
      hopeless: fingerprint === tooOld,
      draw: Math.ceil(random() * 2 ** 30),
    });
    return outcome;
  }

  for (let nat = 0; nat < nats; nat++) newClient(-1);
  const regulars = Array.from({ length: population ?? 0 }, () => newClient(anyFamily()));
  const releaseMs = life.hasRelease ? lengthMs - 30_000 * stages.at(-1)!.minutes : Infinity;
  /** An outage hurts a share of the visits. Some of those time out, and the others give up once they have the certificate. */
  const troubles = Array.from({ length: outages }, () => {
    const from = random() * lengthMs;
    const [share, timeouts, crowd] = [between(0.2, 1), between(0.3, 1), between(1, 30)];
    return { from, to: from + 60_000 * between(5, 60), share, timeouts, crowd };
  });

  function anyClient(kind: number) {
    if (population) return regulars[Math.floor(population * random())];
    if (kind < 0.05) return clients[Math.floor(nats * random() ** 2)];
    const isBack = kind < 0.25 && regulars.length > 100;
    return isBack
      ? regulars[Math.floor(regulars.length * random() ** 3)]
      : regulars[regulars.push(newClient(anyFamily())) - 1];
  }

  function visit(at: number, trouble: (typeof troubles)[number] | undefined) {
    const kind = random();
    if (kind < 0.02) return connect(newClient(0), tooOld, at, ['unmatched', 'unmatched']);
    const client = anyClient(kind);
    const family = client.family < 0 ? anyFamily() : client.family;
    const [lot, otherLot] = [(client.hash % 1000) / 1000, client.hash / 2 ** 30];
    const isBroken =
      !!broken && at >= 60_000 * broken.fromMinute && (!broken.share || (family === 0 && lot < broken.share));
    const isUpdated = isBroken ? broken.isRelease : family === 0 && at > releaseMs + lot * dayMs;
    const attempt = (outcome: Outcome, inTreatment = outcome, isSpare = false) =>
      connect(client, isUpdated ? released : family, (at += 500 + 2000 * random()), [outcome, inTreatment], isSpare);
    for (let tries = 0; trouble && random() < trouble.share; tries++) {
      attempt(random() < trouble.timeouts ? 'stalled' : 'hung_up');
      if (tries === 2 || random() < 0.5) return;
    }
    // An intercepting proxy or a wrong clock rejects any certificate. Some people click through the warning.
    if (client.family >= 0 && client.frailty < 0.006) {
      attempt(client.frailty < 0.002 ? 'rejected' : 'stalled');
      if (client.frailty < 0.001) attempt(client.frailty < 0.0005 ? 'served' : 'rejected');
      return;
    }
    if (isBroken) {
      const tries = otherLot >= broken.retrying ? 1 : broken.outcome === 'silent' ? 4 : 2;
      const ends: (Outcome | undefined)[] = [];
      while (ends.length < tries && ends.at(-1) !== 'served') ends.push(attempt('served', broken.outcome));
      // The site's life may end between two tries.
      if (ends.length > 1 && ends.at(-1)) retries.push({ client: client.index, gotIn: ends.at(-1) === 'served' });
      return;
    }
    if (random() < 0.01 * (1 + 0.5 * cycleAt(at))) {
      attempt(random() < 0.5 ? 'stalled' : 'hung_up');
      if (random() < 0.3) return;
    }
    attempt(random() < 0.03 * (1 + 0.3 * cycleAt(at)) ? 'silent' : 'served');
    if (random() < 0.1) attempt('silent', 'silent', true);
  }

  for (let at = 0; at < lengthMs;) {
    const trouble = troubles.find(({ from, to }) => from <= at && at < to);
    visit(at, trouble);
    at -= (60_000 * Math.log(random())) / (visitsPerMinute * (1 + 0.6 * cycleAt(at)) * (trouble?.crowd ?? 1));
  }
  for (let scan = 0; scan < scans; scan++) {
    const [from, burstMs, kind] = [random() * lengthMs, between(5000, 600_000), scanKinds[scan % scanKinds.length]];
    // Every third scan has a browser's JA4, and so finishes a handshake in either arm or in neither.
    const [fingerprint, given] = scan % 3 === 2 ? [0, [kind[1], kind[1]]] : [scanners, kind];
    for (let left = between(5, 200); left > 0; left--)
      connect(newClient(scanners), fingerprint, from + random() * burstMs, given);
  }
  visits.sort((a, b) => a.ms - b.ms);
  return {
    visits,
    retries,
    clients: clients.length,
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
