// Simulated visitors with everything that fools a naive comparison: NATs, heavy tails in both connection counts and
// handshake times, retries, returning clients that change arms, a daily cycle, and one address that fails all day.

export const families = [
  { name: 'Chrome', device: 'desktop', ja4: 't13d1516h2_8daaf6152771_02713d6af862', share: 0.6 },
  { name: 'Safari', device: 'mobile', ja4: 't13d2014h2_a09f3c656075_14788d8d241b', share: 0.31 },
  { name: 'Firefox', device: 'desktop', ja4: 't13d1717h2_5b57614c22b0_3cbfd9057e0d', share: 0.08 },
  { name: 'Opera', device: 'mobile', ja4: 't12d0807h1_3b5aa07d0a1c_a1e935682795', share: 0.01 },
];
export const rareFamily = 3;
/** Of clients that are too old for either arm. */
export const hopelessJa4 = 't10d070600_c50f5591e341_1a3805c3aa63';
export const networks = ['0-10ms', '10-40ms', '40-100ms', '100-250ms', '250-500ms', '500ms+', ''];
const leastRttsUs = networks.map((name) => 1000 * parseInt(name));
/** An index of `networks`. */
export const networkOf = (rttUs: number | null) =>
  rttUs === null ? networks.indexOf('') : leastRttsUs.findLastIndex((least) => least <= rttUs);
export const edgeNames = ['edge-1', 'edge-2'];

export interface Step {
  readonly percent: number;
  readonly minutes: number;
  readonly visitsPerMinute: number;
}

export interface Scenario {
  readonly steps: readonly Step[];
  /** What treatment does to every handshake time. */
  readonly factor?: number;
  readonly shiftUs?: number;
  /** The share of clients that fail in treatment only, whatever their family. */
  readonly extraFailures?: number;
  /** What the rare family does in treatment. */
  readonly rareBreaks?: 'fails' | 'hangs up';
}

export interface Client {
  /** From 0, in order of arrival. */
  readonly index: number;
  /** The low bits of its id. */
  readonly hash: number;
  /** In treatment while this is below the split. */
  readonly place: number;
  /** Negative for a NAT, which has every family. */
  readonly family: number;
  readonly network: number;
  readonly edge: number;
  readonly rttUs: number;
  readonly frailty: number;
  readonly busyness: number;
}

/** The object is reused. */
export interface Connection {
  client: Client;
  family: number;
  treated: boolean;
  failed: boolean;
  silent: boolean;
  resumed: boolean;
  us: number;
  /** The first round trip, or what stands in for it. */
  networkUs: number;
  /** The one attempt of a client with `hopelessJa4`. */
  hopeless: boolean;
  /** What its id would be. */
  draw: number;
}

/** Seeded, and strictly between 0 and 1. The SFC32 generator, whose state is large enough that a thousand runs do not overlap. */
export function randomSource(seed: number) {
  const state = Int32Array.of(seed, 0x9e3779b9, 0x243f6a88, 1);
  const next = () => {
    const result = (state[0] + state[1] + state[3]++) | 0;
    state[0] = state[1] ^ (state[1] >>> 9);
    state[1] = state[2] + (state[2] << 3);
    state[2] = ((state[2] << 21) | (state[2] >>> 11)) + result;
    return ((result >>> 0) + 0.5) / 2 ** 32;
  };
  for (let warm = 0; warm < 20; warm++) next();
  return next;
}

export const nats = 20;
/** A day passes in two hours, so that each stage falls at another time of it. */
const minutesPerDay = 120;

/** Calls `record` for each connection, and yields after each minute. Stages count from 1. */
export function* visitors(scenario: Scenario, seed: number, record: (connection: Connection, stage: number) => void) {
  const { factor = 1, shiftUs = 0, extraFailures = 0, rareBreaks } = scenario;
  const random = randomSource(seed);
  const clients: Client[] = [];
  const anyFamily = () => {
    let left = random();
    let family = 0;
    while (family < rareFamily && (left -= families[family].share) > 0) family++;
    return family;
  };
  const newClient = (family: number): Client => {
    const distance = random();
    const busyness = random() ** (-1 / 1.3);
    // Busy clients tend to be slow ones, which puts large clusters in the tail.
    const rttUs = 10_000 + 30_000 * Math.sqrt(distance / (1 - distance)) * (busyness > 10 ? 1.5 : 1);
    const network = networkOf(rttUs);
    const client = {
      index: clients.length,
      hash: (random() * 2 ** 30) | 0,
      place: 100 * random(),
      family,
      network,
      edge: +(random() < 0.4),
      rttUs,
      frailty: random(),
      busyness,
    };
    clients.push(client);
    return client;
  };
  for (let nat = 0; nat < nats; nat++) newClient(-1);
  const hammer = newClient(0);

  const row = { hopeless: false } as Connection;
  let minute = random() * minutesPerDay;
  for (const [index, { percent, minutes, visitsPerMinute }] of scenario.steps.entries()) {
    const stage = index + 1;
    const connect = (failed: boolean, silent: boolean, resumed: boolean, us: number) => {
      row.failed = failed;
      row.silent = silent;
      row.resumed = resumed;
      row.us = Math.round(row.treated ? us * factor + shiftUs : us);
      row.draw = Math.ceil(random() * 2 ** 30);
      record(row, stage);
    };
    const visit = (client: Client, cycle: number) => {
      const isNat = client.family < 0;
      row.client = client;
      row.networkUs = Math.floor(client.rttUs);
      row.family = isNat ? anyFamily() : client.family;
      row.treated = client.place < percent;
      const breaks = row.treated && row.family === rareFamily ? rareBreaks : undefined;
      // About 2% in all: half are clients that never get through, half are bad moments.
      const never = !isNat && client.frailty < 0.01 + (row.treated ? extraFailures : 0);
      if (never || breaks === 'fails' || client === hammer || random() < 0.01 * (1 + 0.5 * cycle)) {
        for (let tries = client === hammer ? 50 : 1 + Math.floor(5 * random()); tries > 0; tries--)
          connect(true, false, false, 0);
        return;
      }
      const count = isNat ? 2 : Math.min(200, Math.floor(client.busyness));
      for (let made = 0; made < count; made++) {
        const resumed = made > 0 && random() < 0.7;
        const us = ((client.rttUs + (resumed ? 1000 : 5000)) * (1 + 0.3 * cycle)) / Math.sqrt(Math.sqrt(random()));
        connect(false, breaks === 'hangs up' || random() < 0.05, resumed, Math.min(us, 3e7));
      }
    };
    for (let passed = 0; passed < minutes; passed++) {
      const cycle = Math.sin((2 * Math.PI * minute++) / minutesPerDay);
      visit(hammer, cycle);
      for (let visits = Math.round(visitsPerMinute * (1 + 0.4 * cycle)); visits > 0; visits--) {
        const kind = random();
        if (kind < 0.05) visit(clients[Math.floor(nats * random() ** 2)], cycle);
        else if (kind < 0.2 && clients.length > 200)
          visit(clients[nats + 1 + Math.floor((clients.length - nats - 1) * random())], cycle);
        else visit(newClient(anyFamily()), cycle);
      }
      yield { stage, percents: { control: 100 - percent, treatment: percent } };
    }
  }
}
