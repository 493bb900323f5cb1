// Synthetic visitors, made inside ClickHouse so that a hundred million rows take minutes. The same options give the
// same rows, apart from their place in time.
import { randomUUID } from 'node:crypto';
import { nameClients } from '../../store/naming/clients.ts';
import type { Store } from '../../model/store.ts';

export const experiment = 'ecdsa-rollout';
export const ramp = [1, 5, 25, 50, 95];
export const edges = ['edge-1', 'edge-2', 'edge-3'];

const largestBatch = 4_000_000;
const webKit = 'AppleWebKit/537.36 (KHTML, like Gecko)';
/** Percent of clients, JA4, User-Agent. */
const families: [number, string, string][] = [
  [
    30,
    't13d1516h2_8daaf6152771_02713d6af862',
    `Mozilla/5.0 (Windows NT 10.0; Win64; x64) ${webKit} Chrome/156.0.0.0 Safari/537.36`,
  ],
  [
    28,
    't13d1516h2_8daaf6152771_d8a2da3f94cd',
    `Mozilla/5.0 (Linux; Android 10; K) ${webKit} Chrome/156.0.0.0 Mobile Safari/537.36`,
  ],
  [
    22,
    't13d2014h2_a09f3c656075_14788d8d241b',
    'Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Mobile/15E148 Safari/604.1',
  ],
  [
    7,
    't13d2013h2_a09f3c656075_7f0f34a4126d',
    'Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Safari/605.1.15',
  ],
  [7, 't13d1717h2_5b57614c22b0_3cbfd9057e0d', 'Mozilla/5.0 (X11; Linux x86_64; rv:153.0) Gecko/20100101 Firefox/153.0'],
  [3, 't13d1513h2_8daaf6152771_eca864cca44a', 'okhttp/4.12.0'],
  [
    2,
    't13d1812h1_85036bcba153_b26ce05bbdd6',
    'Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)',
  ],
  [1, 't12d0807h1_3b5aa07d0a1c_a1e935682795', 'ShopApp/2.1'],
];

/** Between 0 and 1, and the same for the same arguments. */
const chance = (of: string, salt: number) => `((intHash32(bitXor(${of}, ${salt * 2654435761})) + 0.5) / 4294967296)`;
const square = (value: string) => `(${value}) * (${value})`;
const pick = (values: string, index: string) => `arrayElement(${values}, ${index})`;
/** A text by its number from 1, or NULL for 0. On a LowCardinality column that is one look-up for each value. */
const text = (values: readonly string[], index: string) =>
  `nullIf(transform(toLowCardinality(toUInt8(${index})), [${values.map((_, at) => at + 1)}], ['${values.join("', '")}'], ''), '')`;
const always = (value: string) => `toLowCardinality(materialize('${value}'))`;

const rowsSql = `
  INSERT INTO connections (time, connection_id, edge, experiment, stage, arm, source, client_id, outcome, failure_reason,
    failure_kind, had_request, handshake_us, resumed, hello_retry, cert_key, ecdsa_capable, tls_version, cipher,
    key_exchange, sni, http_version, ja4, handshake_bytes_sent, rtt_us, first_rtt_us, retransmits, user_agent, country)
  WITH
    ${chance('number', 1)} AS kind,
    -- Most clients make a few connections within minutes, some come back for weeks, and a few are large NATs.
    intHash64(multiIf(
      kind < 0.03, toUInt64(200 * ${square('kind / 0.03')}),
      kind < 0.2, 1000 + toUInt64({rows:UInt64} / 100 * ${square('(kind - 0.03) / 0.17')}),
      bitShiftLeft(intDiv(number, 4096) + 1, 32) + toUInt64(600 * ${square('(kind - 0.2) / 0.8')})
    ) + 1) AS client,
    toUInt8(intDiv(number * ${ramp.length}, {rows:UInt64}) + 1) AS step,
    100 * ${chance('client', 2)} < ${pick(`[${ramp}]`, 'step')} AS treated,
    ${pick(`[${families.flatMap(([percent], index) => Array(percent).fill(index + 1))}]`, `toUInt8(100 * ${chance('client', 3)}) + 1`)} AS family,
    family != ${families.length} AS capable,
    ${chance('client', 4)} AS distance,
    toUInt32(35000 * sqrt(distance / (1 - distance))) AS rtt,
    ${chance('client', 5)} < 0.005 OR ${chance('number', 6)} < 0.015 AS fails,
    NOT fails AND ${chance('number', 7)} > 0.05 AS asks,
    ${chance('number', 8)} < 0.45 AS resumes,
    treated AND capable AS ecdsa,
    {start_us:Int64} + toInt64(number * {step_us:Float64}) AS time_us,
    1 + 0.15 * sin(time_us / 86400e6 * 2 * pi()) AS load
  SELECT
    fromUnixTimestamp64Micro(time_us, 'UTC'),
    reinterpretAsUUID(concat(reinterpretAsFixedString(intHash64(number + 1)), reinterpretAsFixedString(intHash64(bitNot(number))))),
    ${text(edges, `${edges.length} * ${chance('client', 9)} + 1`)}, ${always(experiment)}, step,
    ${text(['control', 'treatment'], '1 + treated')}, ${always('visitor')}, client, ${text(['ok', 'failed'], '1 + fails')},
    ${text(['timeout', 'hung up'], 'fails * (1 + (number % 3 > 0))')}, ${text(['timeout', 'other'], 'fails * (1 + (number % 3 > 0))')}, asks,
    if(fails, NULL, toUInt32(least(6e7, load * (rtt + multiIf(resumes, 900, ecdsa, 2500, 4500)) / sqrt(sqrt(${chance('number', 10)}))))),
    if(fails, NULL, resumes), false, ${text(['RSA-2048', 'ECDSA-P256'], '(NOT (fails OR resumes)) * (1 + ecdsa)')}, capable,
    ${text(['1.2', '1.3'], '1 + capable')},
    ${text(['TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256', 'TLS_AES_128_GCM_SHA256'], '1 + capable')},
    ${text(['x25519', 'X25519MLKEM768'], '1 + (family <= 5)')}, ${always('shop.example.com')},
    ${text(['1.1', '2'], 'asks * (1 + (family <= 6))')}, ${text(
      families.map(([, ja4]) => ja4),
      'family',
    )},
    if(fails, NULL, multiIf(resumes, 234, ecdsa, 1450, 2420) + 1090 * (family <= 5)), rtt, rtt, 0,
    ${text(
      families.map(([, , agent]) => agent),
      'asks * family',
    )},
    ${text(['US', 'DE', 'GB', 'FR', 'IN', 'BR', 'JP', 'CA', 'AU', 'NG'], `10 * ${square(chance('client', 11))} + 1`)}
  FROM numbers({first:UInt64}, {count:UInt64})`;

/** What an edge sends every few seconds. */
export function heartbeat(store: Store, stage: number, percents: object, more: object = {}) {
  const {
    edge = 'edge-1',
    time = new Date(),
    name = experiment,
  } = more as { edge?: string; time?: Date; name?: string };
  const payload = JSON.stringify({ experiment: name, stage, percents });
  return store.insert('events', [{ time: time.toISOString(), edge, type: 'heartbeat', id: randomUUID(), payload }]);
}

export interface Traffic {
  readonly rows: number;
  readonly days: number;
  /** When the last row is; default now. */
  readonly endMs?: number;
}

/** Delivers `count` of the rows, from number `first`. Delivering them again makes duplicates. */
export async function deliver(store: Store, { rows, days, endMs }: Required<Traffic>, first: number, count: number) {
  const times = { start_us: Math.round(endMs - days * 864e5) * 1000, step_us: (days * 864e8) / rows };
  const settings = { min_insert_block_size_rows: largestBatch, min_insert_block_size_bytes: 0 };
  await store.run(rowsSql, { rows, first, count, ...times }, { settings });
}

/**
 * Stages 1 to 5 of equal length, at the percents of `ramp`. ECDSA saves 2 ms of a full handshake, and breaks no one.
 * Given the same `endMs`, it carries on where an interrupted call stopped.
 */
export async function fillStore(store: Store, options: Traffic, progress: (rows: number) => void = () => {}) {
  const traffic = { endMs: Date.now(), ...options };
  const [stored] = options.endMs ? await store.rows<{ rows: number }>('SELECT count() AS rows FROM connections') : [];
  const perDay = traffic.rows / traffic.days;
  const firstDay = traffic.endMs / 864e5 - traffic.days;
  for (let first = stored?.rows ?? 0; first < traffic.rows;) {
    // A large store gets one part for each day, as it would have once merged.
    const midnight = Math.ceil((Math.floor(firstDay + (first + 1) / perDay) + 1 - firstDay) * perDay);
    const next = Math.min(traffic.rows, first + largestBatch, traffic.rows > largestBatch ? midnight : Infinity);
    await deliver(store, traffic, first, next - first);
    progress((first = next));
  }
  for (const [index, percent] of ramp.entries()) {
    const time = new Date(traffic.endMs - traffic.days * 864e5 * (1 - (index + 1) / ramp.length));
    for (const edge of edges)
      await heartbeat(store, index + 1, { control: 100 - percent, treatment: percent }, { edge, time });
  }
  await nameClients(store);
  return traffic;
}
