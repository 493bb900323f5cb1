// The rollups' cells kept in memory, one connection at a time, so that a simulation can take a hundred thousand
// checks. tests/integration/experiment/verdict-simulation.test.ts holds it to the same verdicts as the SQL.
import { quantiles } from '../../model/verdict.ts';
import { groupCount } from '../../queries/stats/clusters.ts';
import { binCount, binOf, netBinOf } from '../../queries/stats/histogram.ts';
import { handshakesPerClient } from '../../queries/stats/latency.ts';
import type { OutcomesCell, TimingsCell } from '../../queries/comparison/evidence.ts';
import { type Connection, edgeNames, families, hopelessJa4, nats, networks } from './visitors.ts';

const devices = ['desktop', 'mobile'];
const segments = [
  ['overall', ''],
  ...networks.map((name) => ['network', name]),
  ...families.map(({ name }) => ['client_family', name]),
  ...devices.map((name) => ['device', name]),
  ...edgeNames.map((name) => ['edge', name]),
];
const startOf = (dimension: string) => segments.findIndex(([name]) => name === dimension);
const [firstFamily, firstDevice, firstNetwork, firstEdge] = ['client_family', 'device', 'network', 'edge'].map(startOf);
const deviceOf = families.map(({ device }) => devices.indexOf(device));
const everyBin = Uint16Array.from({ length: binCount }, (_, bin) => bin);
const everyGroup = everyBin.subarray(0, groupCount);
const ranks = Object.values(quantiles);

// A handshake in one integer: its group, whether it was full, the number of its set of segments, and its bin.
const [fullBit, setShift, binShift] = [1 << 8, 9, 21];
const binIn = (code: number) => code >>> binShift;
/** Each set has a bit for each of its segments. */
const sets: number[] = [];
const setNumbers = new Int16Array(1 << segments.length).fill(-1);
const numberOf = (set: number) => (setNumbers[set] < 0 ? (setNumbers[set] = sets.push(set) - 1) : setNumbers[set]);
const setIn = (code: number) => sets[(code >> setShift) & 255];

class Timings {
  counts = new Float64Array(binCount);
  totals = new Float64Array(groupCount);
  over = ranks.map(() => new Float64Array(groupCount));
  thresholds = new Int32Array(ranks.length);
  total = 0;
  clients = 0;
  /** Counts the changes, and `settledAt` is that count when the thresholds were last moved. */
  revision = 0;
  settledAt = 0;

  add(bin: number, group: number, sign: number) {
    this.revision++;
    this.counts[bin] += sign;
    this.totals[group] += sign;
    this.total += sign;
    for (let rank = 0; rank < 3 && bin > this.thresholds[rank]; rank++) this.over[rank][group] += sign;
  }

  /** Moves each threshold to its quantile, going over only the handshakes that it passes. */
  settle(byBin: number[][], segment: number, full: number) {
    this.settledAt = this.revision;
    let bin = 0;
    let below = this.counts[0];
    for (let rank = 0; rank < ranks.length; rank++) {
      while (below < ranks[rank] * this.total) below += this.counts[++bin];
      const [was, over] = [this.thresholds[rank], this.over[rank]];
      for (let passed = Math.min(was, bin) + 1; passed <= Math.max(was, bin); passed++) {
        for (const code of byBin[passed] ?? [])
          if ((setIn(code) >> segment) & 1 && (code & full) === full) over[code & 255] += bin < was ? 1 : -1;
      }
      this.thresholds[rank] = bin;
    }
  }
}

/** The timings of every segment on one scale. `kinds` names the cells of all that is added, and of the full ones among it. */
class Histograms {
  readonly #kinds: TimingsCell['handshakes'][];
  readonly #timings: Timings[];
  readonly #byBin: number[][] = new Array(binCount);
  #lowest = binCount;
  #highest = 0;

  constructor(segmentCount: number, ...kinds: TimingsCell['handshakes'][]) {
    this.#kinds = kinds;
    this.#timings = Array.from({ length: segmentCount * kinds.length }, () => new Timings());
  }

  /** `newTo` has the segments in which this is the client's first. */
  add(code: number, newTo = 0) {
    (this.#byBin[binIn(code)] ??= []).push(code);
    this.#count(code, 1, newTo);
  }

  remove(code: number) {
    const list = this.#byBin[binIn(code)];
    list[list.lastIndexOf(code)] = list.at(-1)!;
    list.pop();
    this.#count(code, -1, 0);
  }

  /** A client's sampled full handshakes were in the segments `before`, and are now in those of `after`. */
  moveFullClient(before: number, after: number) {
    for (let mask = before ^ after; mask; mask &= mask - 1) {
      const segment = 31 - Math.clz32(mask & -mask);
      this.#timings[2 * segment + 1].clients += (after >> segment) & 1 ? 1 : -1;
    }
  }

  #count(code: number, sign: number, newTo: number) {
    const [bin, kinds] = [binIn(code), this.#kinds.length];
    this.#lowest = Math.min(this.#lowest, bin);
    this.#highest = Math.max(this.#highest, bin);
    for (let mask = setIn(code); mask; mask &= mask - 1) {
      const segment = 31 - Math.clz32(mask & -mask);
      this.#timings[kinds * segment].add(bin, code & 255, sign);
      if (kinds > 1 && code & fullBit) this.#timings[kinds * segment + 1].add(bin, code & 255, sign);
      this.#timings[kinds * segment].clients += (newTo >> segment) & 1;
    }
  }

  cells(stage: number, arm: string): TimingsCell[] {
    const used = <T extends Float64Array | Uint16Array>(array: T) => array.subarray(this.#lowest, this.#highest + 1);
    return this.#timings.flatMap((own, index): TimingsCell[] => {
      if (own.total === 0) return [];
      const [segment, full] = [Math.floor(index / this.#kinds.length), index % this.#kinds.length];
      if (own.settledAt !== own.revision) own.settle(this.#byBin, segment, full * fullBit);
      const [[dimension, value], [over_p50, over_p95, over_p99]] = [segments[segment], own.over];
      const [bins, counts, handshakes] = [used(everyBin), used(own.counts), this.#kinds[full]];
      const { clients, totals, revision } = own;
      return [
        {
          stage,
          arm,
          dimension,
          value,
          handshakes,
          clients,
          bins,
          counts,
          groups: everyGroup,
          totals,
          over_p50,
          over_p95,
          over_p99,
          revision,
        } as TimingsCell,
      ];
    });
  }
}

const newOutcomes = () => ({
  clients: 0,
  connections: 0,
  failed_handshakes_connections: 0,
  no_request_connections: 0,
  failed_handshakes_clients: 0,
  no_request_clients: 0,
  totals: new Float64Array(groupCount),
  failed_handshakes: new Float64Array(groupCount),
  no_request: new Float64Array(groupCount),
  locked_out: new Float64Array(groupCount),
  retried: new Float64Array(groupCount),
});

/** `own` with the clients of the hopeless ClientHello, by group, who each failed once. */
function withHopeless(own: ReturnType<typeof newOutcomes>, byGroup: Float64Array | undefined, isKnown: boolean) {
  const plain = { ...own, viable: own.totals, viable_no_request: own.no_request };
  if (!byGroup) return plain;
  const count = byGroup.reduce((sum, clients) => sum + clients, 0);
  const plus = (values: Float64Array) => {
    const sums = byGroup.slice();
    for (let group = 0; group < groupCount; group++) sums[group] += values[group];
    return sums;
  };
  return {
    ...plain,
    clients: own.clients + count,
    connections: own.connections + count,
    failed_handshakes_clients: own.failed_handshakes_clients + count,
    failed_handshakes_connections: own.failed_handshakes_connections + count,
    totals: plus(own.totals),
    failed_handshakes: plus(own.failed_handshakes),
    ...(!isKnown && { viable: plus(own.totals), locked_out: plus(own.locked_out) }),
  };
}

/** A client's connections, failed ones and silent ones, its timed ones, and the segments of those and of the full ones. */
const [timedAt, timedInAt, fullInAt, accountSize] = [3, 4, 5, 6];

/** One arm of one stage. */
export class Ledger {
  readonly #accounts: Int32Array;
  readonly #firstCodes: Int32Array;
  readonly #samples = new Map<number, { codes: number[]; nets: number[]; draws: number[] }>();
  /** A NAT alone has different counts in different segments. */
  readonly #natCounts = new Int32Array(3 * nats * firstEdge);
  readonly #times: Histograms;
  readonly #nets: Histograms;
  readonly #outcomes: ReturnType<typeof newOutcomes>[];
  /** By segment and group. */
  readonly #hopeless: Float64Array[] = [];
  hopelessClients = 0;

  readonly #withSegments: boolean;

  /** Without segments it keeps only the networks, which are all that the overall intervals need. */
  constructor(mostClients: number, withSegments = true) {
    this.#withSegments = withSegments;
    const count = withSegments ? segments.length : firstFamily;
    this.#times = new Histograms(count, 'all', 'full');
    this.#nets = new Histograms(count, 'net');
    this.#outcomes = Array.from({ length: count }, newOutcomes);
    this.#accounts = new Int32Array(accountSize * mostClients);
    this.#firstCodes = new Int32Array(3 * mostClients);
  }

  record(row: Connection) {
    const { client, family } = row;
    const accounts = this.#accounts;
    const at = accountSize * client.index;
    const inFamily = firstFamily + family;
    const inDevice = firstDevice + deviceOf[family];
    const kept = this.#withSegments ? -1 : (1 << firstFamily) - 1;
    const whole = kept & (1 | (1 << (firstNetwork + client.network)) | (1 << (firstEdge + client.edge)));
    if (row.hopeless) {
      this.hopelessClients++;
      for (const segment of [0, firstNetwork + client.network, firstEdge + client.edge])
        (this.#hopeless[segment] ??= new Float64Array(groupCount))[client.hash % groupCount]++;
      return;
    }
    const mask = kept & (whole | (1 << inFamily) | (1 << inDevice));
    this.#count(row, accounts, at, client.family < 0 ? whole : mask);
    if (client.family < 0 && this.#withSegments) {
      this.#count(row, this.#natCounts, 3 * (client.index * firstEdge + inFamily), 1 << inFamily);
      this.#count(row, this.#natCounts, 3 * (client.index * firstEdge + inDevice), 1 << inDevice);
    }
    if (row.failed) return;

    const place = (client.hash % groupCount) | (row.resumed ? 0 : fullBit) | (numberOf(mask) << setShift);
    const code = place | (binOf(row.us) << binShift);
    const net = place | (netBinOf(row.us - row.networkUs) << binShift);
    if (accounts[at + timedAt]++ === 0) {
      // Most clients make one handshake, and get no list.
      this.#firstCodes[3 * client.index] = code;
      this.#firstCodes[3 * client.index + 1] = net;
      this.#firstCodes[3 * client.index + 2] = row.draw;
    } else if (!this.#sample(client.index, code, net, row.draw)) return;
    this.#times.add(code, mask & ~accounts[at + timedInAt]);
    if (!row.resumed) this.#nets.add(net);
    accounts[at + timedInAt] |= mask;
    let fullIn = row.resumed ? 0 : mask;
    if (accounts[at + timedAt] > 1)
      for (const each of this.#samples.get(client.index).codes) if (each & fullBit) fullIn |= setIn(each);
    this.#times.moveFullClient(accounts[at + fullInAt], fullIn);
    accounts[at + fullInAt] = fullIn;
  }

  /** Whether the handshake is among its client's lowest draws. The one that it displaces is taken out. */
  #sample(client: number, code: number, net: number, draw: number) {
    let sample = this.#samples.get(client);
    if (!sample) {
      const first = this.#firstCodes;
      sample = { codes: [first[3 * client]], nets: [first[3 * client + 1]], draws: [first[3 * client + 2]] };
      this.#samples.set(client, sample);
    }
    const { codes, nets, draws } = sample;
    let slot = codes.length;
    if (slot === handshakesPerClient) {
      for (let other = (slot = 0); other < handshakesPerClient; other++) if (draws[other] > draws[slot]) slot = other;
      if (draw > draws[slot]) return false;
      this.#times.remove(codes[slot]);
      if (nets[slot] & fullBit) this.#nets.remove(nets[slot]);
    }
    codes[slot] = code;
    nets[slot] = net;
    draws[slot] = draw;
    return true;
  }

  #count({ client, failed, silent }: Connection, own: Int32Array, at: number, mask: number) {
    const before = own[at]++;
    const failedChange = (own[at + 1] + +failed) / own[at] - (before && own[at + 1] / before);
    const silentChange = (own[at + 2] + +silent) / own[at] - (before && own[at + 2] / before);
    const lockedChange = +(own[at + 1] + +failed === own[at]) - +(before > 0 && own[at + 1] === before);
    const group = client.hash % groupCount;
    for (; mask; mask &= mask - 1) {
      const cell = this.#outcomes[31 - Math.clz32(mask & -mask)];
      cell.connections++;
      if (before === 0) {
        cell.clients++;
        cell.totals[group]++;
      }
      if (failed) {
        cell.failed_handshakes_connections++;
        cell.failed_handshakes_clients += +(own[at + 1] === 0);
      }
      if (silent) {
        cell.no_request_connections++;
        cell.no_request_clients += +(own[at + 2] === 0);
      }
      cell.failed_handshakes[group] += failedChange;
      cell.locked_out[group] += lockedChange;
      cell.retried[group] += failedChange - lockedChange;
      cell.no_request[group] += silentChange;
    }
    own[at + 1] += +failed;
    own[at + 2] += +silent;
  }

  /** `isKnown`: control has shown the hopeless ClientHello to be so, for this arm's clients. */
  cells(stage: number, arm: string, isKnown = true): { timings: TimingsCell[]; outcomes: OutcomesCell[] } {
    const cellOf = ([dimension, value]: string[], own: ReturnType<typeof newOutcomes>, hopeless?: Float64Array) => ({
      stage,
      arm,
      dimension,
      value,
      ...withHopeless(own, hopeless, isKnown),
      revision: `${own.connections} ${hopeless && this.hopelessClients} ${isKnown}`,
      groups: everyGroup,
      unknown_resumption: 0,
      family: '',
      failure_reason: '',
    });
    const outcomes = this.#outcomes.flatMap((own, index) => {
      const cell = cellOf(segments[index], own, this.#hopeless[index]);
      if (cell.clients === 0) return [];
      if (cell.dimension !== 'client_family') return [cell];
      return [
        cell,
        { ...cell, dimension: 'fingerprint', value: families[index - firstFamily].ja4, family: cell.value },
      ];
    });
    if (this.hopelessClients > 0 && this.#withSegments) {
      const unnamed = [
        ['client_family', ''],
        ['device', ''],
        ['fingerprint', hopelessJa4],
      ];
      outcomes.push(...unnamed.map((segment) => cellOf(segment, newOutcomes(), this.#hopeless[0])));
    }
    return { timings: [...this.#times.cells(stage, arm), ...this.#nets.cells(stage, arm)], outcomes };
  }
}
