// A rollout whose stages differ in split, speed and mix, after a failed attempt and a change of chain.
//
// Within a stage, each arm has copies of one crowd. The arms are thus exactly alike but for the gain, and a comparison
// has no noise to hide in.
import { randomUUID } from 'node:crypto';
import { pageRow } from './dashboard.ts';
import { chrome, failure, idOf } from './verdict.ts';

export function randomFrom(seed: number) {
  let state = (seed * 2_654_435_761) % 2_147_483_647;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/** What an edge's heartbeat says that it serves. `chains` has an id for each arm but control. */
export function servedBy(percents: Record<string, number>, chains: Record<string, string> = {}) {
  const arms = Object.entries(percents).map(([arm, percent]) => {
    const id = chains[arm] ?? arm;
    return [arm, { id, key_types: [], summary: id, has_clients: percent > 0 }] as const;
  });
  return { id: arms.map(([, own]) => (own.has_clients ? own.id : '')).join(), arms: Object.fromEntries(arms) };
}

/** Records a decision, and an edge's heartbeat in its stage. Gives the stage's id. */
export async function beginStage(
  admin,
  experiment: string,
  atMs: number,
  percents,
  { chains = {}, fresh = false } = {},
) {
  const [stage, time] = [atMs * 1000, new Date(atMs).toISOString()];
  await admin.insert('stages', [
    { experiment, stage, time, percents, cause: 'set', evidence_since: fresh ? time : null },
  ]);
  const payload = JSON.stringify({ experiment, stage, percents, served: servedBy(percents, chains) });
  await admin.insert('events', [{ time, edge: 'edge-1', type: 'heartbeat', id: randomUUID(), payload }]);
  return stage;
}

const agents = [
  { user_agent: chrome, ja4: 't13d1516h2_8daaf6152771_02713d6af862' },
  {
    user_agent: 'Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:153.0) Gecko/20100101 Firefox/153.0',
    ja4: 't13d1717h2_5b57614c22b0_3cbfd9057e0d',
  },
];
const stageMs = 45 * 60_000;

/** `slowness` runs from 0 to 1, and moves every figure that a query could set beside another arm's. */
function crowdOf(random: () => number, slowness: number) {
  return Array.from({ length: 130 }, (_, index) => {
    const [first_rtt_us, edge_us] = [10_000 + 15_000 * slowness + 14_000 * random(), 3000 + 3000 * slowness].map(
      Math.round,
    );
    const resumed = random() < 0.1 + 0.3 * slowness;
    return {
      ...agents[index % 2],
      afterMs: Math.floor(random() * stageMs),
      outcome: 'ok',
      had_request: true,
      resumed,
      hello_retry: false,
      ecdsa_capable: true,
      cert_key: resumed ? null : 'RSA-2048',
      key_exchange: random() < 0.2 + 0.6 * slowness ? 'X25519MLKEM768' : 'x25519',
      handshake_bytes_sent: Math.round(2000 + 1000 * slowness),
      country: index % 3 ? 'DE' : 'US',
      first_rtt_us,
      edge_us,
      handshake_us: Math.round(first_rtt_us + edge_us + 4000 * slowness + 1000 * random()),
      ...(index < 2 + 12 * slowness && {
        ...failure,
        failure_reason: 'timeout',
        failure_kind: 'timeout',
        edge_us: null,
      }),
    };
  });
}

/** In the stages that count, treatment's full handshakes are `gainUs` quicker, all of it at the edge. */
export async function fillStagedSite(admin, experiment: string, seed: number, gainUs: number) {
  const random = randomFrom(seed);
  const oneOf = (...values: number[]) => values[Math.floor(random() * values.length)];
  // The stages that count begin at noon yesterday, so hours and days cut them alike whenever the test runs.
  const presentMs = (Math.floor(Date.now() / 864e5) - 0.5) * 864e5;
  const falls = random() < 0.5;
  const plan = [
    { tenths: 5, chain: 'mended', costUs: 30_000 },
    { tenths: 0, chain: 'mended', costUs: 0 },
    { tenths: oneOf(3, 5), chain: 'long', costUs: 12_000, fresh: true },
    ...[oneOf(1, 2), oneOf(4, 5, 6), oneOf(8, 9), 10].map((tenths) => ({ tenths, chain: 'mended', costUs: -gainUs })),
  ];
  const [connections, pages, earlier] = [[], [], []];
  for (const [index, { tenths, chain, costUs, fresh }] of (plan as any[]).entries()) {
    const startMs = presentMs + (index - 3) * stageMs;
    const percents = { control: 100 - 10 * tenths, treatment: 10 * tenths };
    const stage = await beginStage(admin, experiment, startMs, percents, { chains: { treatment: chain }, fresh });
    if (index < 3) earlier.push(stage);
    const step = Math.max(0, index - 3) / 3;
    const crowd = crowdOf(random, falls ? 1 - step : step);
    function connect({ afterMs, ...row }, arm: string, client: string, source: string) {
      const cost = arm === 'treatment' && row.resumed === false ? costUs : 0;
      const times = row.outcome === 'ok' && { handshake_us: row.handshake_us + cost, edge_us: row.edge_us + cost };
      const time = new Date(startMs + afterMs).toISOString();
      const place = { time, connection_id: randomUUID(), edge: 'edge-1', experiment, stage, arm, source };
      connections.push({ ...row, ...times, ...place, client_id: idOf(`${stage} ${client}`) });
      const us = times && times.handshake_us;
      const timed = { tls_us: us + 1000, first_response_us: us + 20_000, load_us: us + 90_000 };
      return us && pageRow({ time, connection_id: place.connection_id, arm, ...timed });
    }
    for (let copy = 0; copy < 10; copy++) {
      for (const [at, row] of crowd.entries()) {
        const page = connect(row, copy < tenths ? 'treatment' : 'control', `${copy} ${at}`, 'visitor');
        if (page) pages.push({ ...page, source: 'beacon', region: null, journey: null, browser: null, network: null });
      }
    }
    for (const row of index < 3 ? [] : crowd.filter(({ resumed }) => resumed === false).slice(0, 8)) {
      const pair_id = randomUUID();
      for (const arm of ['control', 'treatment']) pages.push({ ...connect(row, arm, 'probe', 'probe'), pair_id });
    }
  }
  await admin.insert('connections', connections);
  await admin.insert('pages', pages);
  return { earlier, presentMs, fromMs: presentMs - 3 * stageMs };
}
