// A table and charts for each experiment.
import { sampleCount, quantileOf } from '../load/histogram.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { gain, ratio } from '../estimate.ts';
import type { CapacityResult } from '../experiments/capacity.ts';
import type { LatencyRow } from '../experiments/latency.ts';
import type { SlowClientRow } from '../experiments/slow-client.ts';
import type { NetworkRow } from '../experiments/networks.ts';
import type { PrimitiveRow } from '../experiments/primitives.ts';
import type { SupportRow } from '../experiments/support.ts';
import type { CostRow } from '../experiments/costs.ts';
import { findRow, rateOf, type ThroughputRow } from '../experiments/throughput.ts';
import type { SubjectFacts } from '../subject.ts';
import {
  changeText,
  figureText,
  groupsOf,
  msText,
  number,
  page,
  percentText,
  point,
  type Section,
  shareText,
} from './section.ts';

export const subjectsSection = (subjects: readonly SubjectFacts[]): Section => ({
  title: 'What was compared',
  header: ['Subject', 'Server', 'TLS', 'Cipher', 'Group', 'Chain bytes', 'Chain verified'],
  rows: subjects.map((it) => [
    it.subject,
    it.server,
    it.version,
    it.cipher,
    it.group,
    it.chain_bytes.join(' + '),
    it.chain_verified ? 'yes' : 'no',
  ]),
});

export function primitivesSection(rows: readonly PrimitiveRow[]): Section {
  const operations = [...new Set(rows.map((row) => row.operation))];
  return {
    title: 'One operation, in µs',
    header: ['Library', 'Key', ...operations],
    rows: groupsOf(rows, (row) => row.library + row.key).map(([, ofKey]) => [
      ofKey[0]!.library,
      ofKey[0]!.key,
      ...operations.map((operation) => figureText(ofKey.find((row) => row.operation === operation)?.us)),
    ]),
    notes: rows.some((row) => row.library === 'BoringSSL')
      ? ["BoringSSL's tool reads the wall clock, and is another build than the one in Envoy. The rest is CPU time."]
      : [],
    charts: groupsOf(rows, (row) => row.library).map(([title, some]) => ({
      kind: 'dots',
      title,
      y: 'µs',
      points: some.flatMap((row) => point(row.operation, row.key, row.us)),
    })),
  };
}

export function throughputSection(rows: readonly ThroughputRow[], title = 'Peak throughput'): Section {
  const first = rows[0]!.subject;
  const unit = rows[0]!.fetches_per_cpu_s ? 'fetches per CPU-second' : 'fetches a second';
  const confirmed = rows.every((row) => row.reuse_confirmed);
  return {
    title,
    header: [
      'Page',
      'Reuse',
      'Subject',
      'Fetches/s',
      'Limit',
      'Per CPU-second',
      `Against ${first}`,
      'Formula',
      'Off by',
    ],
    rows: rows.map((row) => [
      page(row.page_bytes),
      shareText(row.reuse) +
        (Math.abs(row.reuse_measured - row.reuse) > 0.01 ? ` (got ${shareText(row.reuse_measured)})` : ''),
      row.subject,
      figureText(row.fetches_per_s),
      row.limited_by,
      figureText(row.fetches_per_cpu_s),
      row.subject === first
        ? ''
        : changeText(gain(rateOf(row), rateOf(findRow(rows, first, row.page_bytes, row.reuse)))),
      figureText(row.predicted) ?? '',
      changeText(row.prediction_error) ?? '',
    ]),
    notes: [
      `The comparison and the formula, 1/((1−r)/T₀ + r/T₁₀₀), are in ${unit}.`,
      confirmed
        ? "The server's own counters confirm every count of full and resumed handshakes."
        : 'Not every count was confirmed by the server.',
    ],
    charts: groupsOf(rows, (row) => page(row.page_bytes)).map(([size, some]) =>
      some.every((row) => row.reuse === some[0]!.reuse)
        ? {
            kind: 'bars',
            title: `Page: ${size}`,
            y: unit,
            points: some.flatMap((row) => point(row.subject, row.subject, rateOf(row))),
          }
        : {
            kind: 'lines',
            title: `Page: ${size}${some.some((row) => row.predicted) ? '; the formula is dashed' : ''}`,
            x: 'session reuse, %',
            y: unit,
            points: some.flatMap((row) => point(row.subject, row.reuse * 100, rateOf(row))),
            expected: some.flatMap((row) =>
              point(row.subject, row.reuse * 100, row.reuse % 1 === 0 ? rateOf(row) : row.predicted),
            ),
          },
    ),
  };
}

export function costsSection(rows: readonly CostRow[]): Section {
  const parts = [
    ['public key', 'public_key_us'],
    ['cipher', 'cipher_us'],
    ['hash', 'hash_us'],
    ['rest', 'rest_us'],
  ] as const;
  return {
    title: "The server's CPU time for a fetch with no reuse, in µs",
    header: ['Page', 'Subject', 'Total', 'Public key', 'Cipher', 'Hash', 'Rest', 'Public key share'],
    rows: rows.map((row) => [
      page(row.page_bytes),
      row.subject,
      figureText(row.total_us),
      ...parts.map(([, field]) => figureText(row[field])),
      percentText(ratio(row.public_key_us, row.total_us)),
    ]),
    notes: [
      'Public key is what a full handshake costs above a resumed one. TLS 1.3 repeats the key exchange on resumption, so there it is in the rest.',
      "Cipher and hash are timed alone in the system's OpenSSL. A GCM or ChaCha20 suite has no separate hash.",
    ],
    charts: groupsOf(rows, (row) => page(row.page_bytes)).map(([size, some]) => ({
      kind: 'stack',
      title: `Page: ${size}`,
      y: 'µs',
      points: some.flatMap((row) => parts.flatMap(([name, field]) => point(name, row.subject, row[field]))),
    })),
  };
}

export const latencySection = (rows: readonly LatencyRow[]): Section => ({
  title: 'First-response time against request rate, in ms',
  header: ['Page', 'Reuse', 'Subject', 'Asked/s', 'Done/s', 'Median', 'p95', 'p99', 'Server busy', ''],
  rows: rows.map((row) => [
    page(row.page_bytes),
    shareText(row.reuse),
    row.subject,
    number(row.rate),
    figureText(row.fetches_per_s),
    msText(row.p50_us),
    msText(row.p95_us),
    msText(row.p99_us),
    percentText(row.server_busy),
    [
      row.saturated && 'saturated',
      row.client_limited && 'client at its limit',
      row.errors > 0 && `${row.errors} failed`,
    ]
      .filter(Boolean)
      .join(', '),
  ]),
  notes: [
    "Arrivals are random, and times count from each connection's scheduled start. Once saturated, they grow with the run's length.",
  ],
  charts: groupsOf(rows, (row) => `Page: ${page(row.page_bytes)}, ${shareText(row.reuse)} reuse`).map(
    ([title, some]) => ({
      kind: 'lines',
      title,
      x: 'requests a second',
      y: 'median, ms',
      logY: true,
      points: some.flatMap((row) => point(row.subject, row.rate, row.p50_us, 1e-3)),
    }),
  ),
});

function distributionOf({ subject, handshake_histogram: histogram }: NetworkRow) {
  const steps = Math.min(100, sampleCount(histogram));
  // A few stragglers would squeeze the rest into a corner.
  const shares = Array.from({ length: steps === 100 ? 99 : steps }, (_, index) => (index + 1) / steps);
  return shares.map((q) => ({ series: subject, x: quantileOf(histogram, q)! / 1000, y: q * 100 }));
}

export const networksSection = (rows: readonly NetworkRow[]): Section => ({
  title: 'Full handshakes with a HEAD request, in ms',
  header: ['Network', 'Subject', 'Count', 'Chain bytes', 'Handshake bytes', 'Median', 'p95', 'Saved', 'First response'],
  rows: rows.map((row) => [
    row.network,
    row.subject,
    number(row.handshakes, 0),
    number(row.chain_bytes, 0),
    number(row.handshake_bytes, 0),
    msText(row.handshake_us),
    row.handshake_p95_us && number(row.handshake_p95_us / 1000),
    msText(row.saved_us) ?? '',
    msText(row.first_response_us),
  ]),
  notes: [`A handshake runs from the ClientHello until the client has finished. Saved is against ${rows[0]?.subject}.`],
  charts: groupsOf(rows, (row) => row.network).map(([title, some]) => ({
    kind: 'lines',
    title,
    x: 'handshake, ms',
    y: '% at or below',
    points: some.flatMap(distributionOf),
  })),
});

export const slowClientSection = (rows: readonly SlowClientRow[]): Section => ({
  title: `A client ${rows[0]?.slowdown} times slower than this machine, on lte, in ms`,
  header: ['Other fetches/s', 'Subject', 'Count', 'Reuse', 'Mean full handshake', 'Mean fetch'],
  rows: rows.map((row) => [
    row.background_rate,
    row.subject,
    row.fetches,
    shareText(row.reuse_measured),
    msText(row.full_handshake_us),
    msText(row.fetch_us),
  ]),
  charts: [
    {
      kind: 'bars',
      title: 'Mean fetch',
      y: 'ms',
      points: rows.flatMap((row) => point(row.subject, `${row.subject}, ${row.background_rate}/s`, row.fetch_us, 1e-3)),
    },
  ],
});

export const supportSection = (rows: readonly SupportRow[]): Section => ({
  title: 'Client support on this machine',
  header: ['Client', 'Chain', 'Result'],
  rows: rows.map((row) => [
    row.client,
    row.subject,
    row.works ? 'works' : `${row.works === null ? 'not run' : 'fails'}: ${row.problem}`,
  ]),
  notes: ["For your own visitors' browsers and systems: firstflight query client-support"],
});

export function capacitySections({ before, after, mix, classes, savings }: CapacityResult): Section[] {
  const source = mix.connections === null ? 'as given' : `of ${number(mix.connections, 0)} visitor handshakes`;
  const bytesPerS = savings.bytes_saved_per_s;
  return [
    {
      title: `The mix ${source}, and the edge's CPU time for each kind of connection`,
      header: [
        'TLS',
        'Group',
        'Resumed',
        'Full, can change',
        'Full, cannot',
        'Resumed µs',
        `${before} µs`,
        `${after} µs`,
        'Bytes saved',
      ],
      rows: classes.map((each) => [
        each.version,
        each.group,
        ...[each.resumed, each.capable, each.rsa_only].map(shareText),
        ...[each.resumed_us, each.before_us, each.after_us].map((us) => figureText(us)),
        number(each.before_bytes - each.after_bytes, 0),
      ]),
    },
    {
      title: `From ${before} to ${after} at ${number(savings.rate)} connections a second`,
      header: ['', 'Value'],
      rows: [
        ['Connections that change', shareText(sum(classes.map((each) => each.capable)))],
        ['Cores before', figureText(savings.cores_before)],
        ['Cores after', figureText(savings.cores_after)],
        ['Cores saved', figureText(savings.cores_saved)],
        ['Share saved', percentText(savings.cpu_share_saved)],
        ['Traffic saved', `${number((bytesPerS * 8) / 1e6)} Mbit/s, ${number((bytesPerS * 86_400) / 1e9)} GB a day`],
      ],
      notes: [
        "Cores are this machine's, for a connection with one empty page. Further requests add to both sides and save nothing. Bytes are without certificate compression.",
      ],
      charts: [
        {
          kind: 'bars',
          title: 'CPU',
          y: 'cores',
          points: [
            ...point(before, `before: ${before}`, savings.cores_before),
            ...point(after, `after: ${after}`, savings.cores_after),
          ],
        },
      ],
    },
  ];
}
