// A small site's rows, for which the right answer of each query can be worked out.
import { randomUUID } from 'node:crypto';
import { refreshRollups } from '../../queries/rollups/options.ts';
import { pageRow, stageRows } from './dashboard.ts';
import { connectionRow } from './store.ts';
import { heartbeat } from './traffic.ts';

/** Midnight, two days ago. */
export const start = Math.floor(Date.now() / 864e5 - 2) * 864e5;
export const at = (hours: number) => new Date(start + hours * 36e5).toISOString();
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
let clients = 0;
/** Each is a client of its own, unless it is given an address. */
const visitor = (overrides: object) =>
  connectionRow({ time: at(1), address: `::ffff:10.0.${++clients >> 8}.${clients & 255}`, ...overrides });

// Chrome, 18 ms away: full handshakes take 20 to 24 ms in control and 2 ms less in treatment.
const treated = { arm: 'treatment', cert_key: 'ECDSA-P256', handshake_bytes_sent: 1500 };
const chrome = [
  ...times(401, (n) => visitor({ handshake_us: 20_000 + 10 * n })),
  ...times(401, (n) => visitor({ ...treated, handshake_us: 18_000 + 10 * n, key_exchange: 'X25519MLKEM768' })),
  ...times(99, () => visitor({ resumed: true, cert_key: null, handshake_us: 5000, handshake_bytes_sent: 200 })),
];
// Firefox on Windows, far away: 5 work in control, and 4 reject the certificate three times each in treatment.
const firefox = {
  ja4: 't13d1717h2_5b57614c22b0_3cbfd9057e0d',
  user_agent: 'Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:153.0) Gecko/20100101 Firefox/153.0',
  first_rtt_us: 300_000,
  handshake_us: 310_000,
};
const rejected = { outcome: 'failed', failure_reason: 'certificate rejected', failure_kind: 'certificate' };
const silent = { had_request: false, user_agent: null };
const breaking = times(12, (n) =>
  visitor({
    ...firefox,
    ...treated,
    ...rejected,
    ...silent,
    handshake_us: null,
    resumed: null,
    address: `::ffff:10.9.0.${n % 4}`,
  }),
);
// ShopApp needs RSA: 3 clients on the first day, and one of them again on the second, in a stage with no treatment.
const app = (n: number, more = {}) =>
  visitor({
    ja4: 't12d0807h1_3b5aa07d0a1c_a1e935682795',
    user_agent: 'ShopApp/2.1',
    ecdsa_capable: false,
    handshake_us: 50_000,
    address: `::ffff:10.8.0.${n}`,
    ...more,
  });
const leftOut = [
  visitor({ experiment: 'another', handshake_us: 9e6 }),
  visitor({ outcome: 'not_tls', ...silent, ja4: null, handshake_us: null, resumed: null, ecdsa_capable: null }),
];
// Eleven visits of three pages each. The browser's clock reads 1 ms more than the edge's.
const pages = times(11, (visit) => ({ visit, visit_id: randomUUID() })).flatMap(({ visit, visit_id }) =>
  times(3, (page_index) =>
    pageRow({
      time: at(1),
      visit_id,
      page_index,
      connection_id: randomUUID(),
      tls_us: page_index ? 3000 : 5000 + 1000 * visit,
      load_us: 1e5 + 1e4 * visit,
    }),
  ),
);
const probes = pages.map((page: any) =>
  visitor({
    source: 'probe',
    connection_id: page.connection_id,
    resumed: page.page_index > 0,
    handshake_us: page.tls_us - 1000,
  }),
);
const failedVisit = pageRow({ time: at(1.5), ok: false, error: 'timed out', tls_us: null, load_us: null });

const rows = [
  ...chrome,
  ...times(5, () => visitor(firefox)),
  ...breaking,
  ...times(3, app),
  app(0, { time: at(25), stage: 2 }),
  ...leftOut,
  ...probes,
];

export async function insertKnownRows(admin, config) {
  await admin.insert('connections_in', rows);
  // A second delivery changes no answer.
  await admin.insert('connections_in', rows.slice(0, 300));
  await admin.insert('pages', [...pages, failedVisit]);
  await admin.insert('stages', stageRows([50, 0], { days: 2, endMs: start + 2 * 864e5 }));
  await heartbeat(admin, 2, { control: 100, treatment: 0 });
  await refreshRollups(admin, config);
}
