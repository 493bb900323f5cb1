// Gupta, Stebila, Fung, Chang Shantz, Gura and Eberle: "Speeding up Secure Web Transactions Using Elliptic Curve
// Cryptography", 2004.
import { derive, gain, ratio } from '../estimate.ts';
import { asStudyCurves, type LatencyRow, measureLatency } from '../experiments/latency.ts';
import { measurePrimitives, type PrimitiveRow } from '../experiments/primitives.ts';
import { type CostRow, splitCosts } from '../experiments/costs.ts';
import { findRow, measureThroughput, rateOf, type ThroughputRow } from '../experiments/throughput.ts';
import type { Lab } from '../lab.ts';
import { changeText, figureText, msText, percentText, shareText, timesText } from '../present/section.ts';
import {
  costsSection,
  latencySection,
  primitivesSection,
  subjectsSection,
  throughputSection,
} from '../present/sections.ts';
import { startApache } from '../servers/apache.ts';
import { selfSignedCredentials } from '../servers/credentials.ts';
import { factsOf, prepareSubject, type Subject } from '../subject.ts';
import { all, type Finding, judge, type Study, ifMeasured } from './finding.ts';

const levels = [
  { rsa: 'RSA-1024', ecc: 'ECC-160', curve: 'secp160r1', speedUp: '2.4×', gains: ['+31%', '+13%'] },
  { rsa: 'RSA-1536', ecc: 'ECC-192', curve: 'P-192', speedUp: '7.1×', gains: [] },
  { rsa: 'RSA-2048', ecc: 'ECC-224', curve: 'P-224', speedUp: '11×', gains: ['+279%', '+120%'] },
];
const sizes = [0, 10_000, 30_000, 70_000, 1_000_000];
const medianPage = 30_000;
const partialReuse = [0.66, 0.875];
/** The keys whose first responses are compared, and a number of requests a second that leaves both nearly idle. */
const largest = ['RSA-2048', 'ECC-224'];
const lowRate = 60;

const substitutes = [
  { not_repeated: 'RC4-128 with SHA-1', substitute: 'AES-128-CBC with SHA-1, on TLS 1.0' },
  {
    not_repeated: 'Static ECDH: one operation at the server',
    substitute: 'ECDHE-ECDSA: a key pair, ECDH and a signature',
  },
  {
    not_repeated: 'Seven client processors, 100 Mbit/s Ethernet',
    substitute: "Loopback, and rates per second of the server's CPU",
  },
];

async function startSubjects(lab: Lab): Promise<Subject[]> {
  const start = async (label: string, newKey: string[], cipher: string, groups: string[]): Promise<Subject> => {
    const tls = { library: 'openssl', version: '1.0', cipher, groups } as const;
    return prepareSubject(
      lab,
      label,
      await startApache(lab, await selfSignedCredentials(lab, label, newKey), tls),
      tls,
    );
  };
  const subjects: Subject[] = [];
  for (const { rsa, ecc, curve } of levels) {
    subjects.push(
      await start(rsa, [`rsa:${rsa.slice(4)}`], 'TLS_RSA_WITH_AES_128_CBC_SHA', ['P-256']),
      await start(ecc, ['ec', '-pkeyopt', `ec_paramgen_curve:${curve}`], 'TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA', [
        curve,
      ]),
    );
  }
  return subjects;
}

function primitiveFindings(rows: readonly PrimitiveRow[]): Finding[] {
  const us = (key: string, operation: string) => rows.find((row) => row.key === key && row.operation === operation)?.us;
  return levels.map(({ rsa, curve, speedUp }) => {
    const measured = ratio(us(rsa, 'decrypt'), us(curve, 'ecdh'));
    const finding = `ECDH on ${curve} is faster than ${rsa} decryption`;
    return {
      experiment: 'Primitives',
      finding,
      published: speedUp,
      measured: timesText(measured),
      status: judge(measured, { above: 1 }),
    };
  });
}

function costFindings(rows: readonly CostRow[]): Finding[] {
  const experiment = 'Cost of a fetch';
  const at = (subject: string, bytes: number) =>
    rows.find((row) => row.subject === subject && row.page_bytes === bytes);
  const dominance = (rsa: string, published: string): Finding => {
    const part = ratio(at(rsa, 10_000)?.public_key_us, at(rsa, 10_000)?.total_us);
    return {
      experiment,
      finding: `${rsa} is most of a 10 kB fetch`,
      published,
      measured: percentText(part),
      status: judge(part, { above: 0.5 }),
    };
  };
  const saved = (level: number, bytes: number) =>
    derive(
      [at(levels[level]!.ecc, bytes)?.total_us, at(levels[level]!.rsa, bytes)?.total_us],
      ([ecc, rsa]) => 1 - ecc / rsa,
    );
  const saving = (level: number, bytes: number, published: string): Finding => ({
    experiment,
    finding: `${levels[level]!.ecc} saves CPU against ${levels[level]!.rsa} at ${bytes / 1000} kB`,
    published,
    measured: percentText(saved(level, bytes)),
    status: judge(saved(level, bytes), { above: 0 }),
  });
  return [
    dominance('RSA-1024', '63%'),
    dominance('RSA-2048', '88%'),
    saving(0, 70_000, '29%'),
    saving(2, 10_000, '85%'),
    {
      experiment,
      finding: 'At 1 MB, ECC-224 is within 15% of RSA-2048',
      published: 'comparable',
      measured: ifMeasured`saves ${percentText(saved(2, 1_000_000))}`,
      status: judge(saved(2, 1_000_000), { above: -0.15, below: 0.15 }),
    },
  ];
}

function latencyFindings(rows: readonly LatencyRow[], peaks: readonly ThroughputRow[]): Finding[] {
  const experiment = 'First response';
  const [rsa, ecc] = largest.map((subject) => ({
    idle: rows.find((row) => row.subject === subject)?.p50_us,
    peak: rateOf(findRow(peaks, subject, medianPage, 0.66)),
  }));
  return [
    {
      experiment,
      finding: 'At low load ECC-224 answers before RSA-2048',
      published: '35 against 90 ms',
      measured: ifMeasured`${msText(ecc!.idle)} against ${msText(rsa!.idle)} ms`,
      status: judge(ratio(ecc!.idle, rsa!.idle), { below: 1 }),
    },
    {
      experiment,
      finding: 'ECC-224 saturates a core later than RSA-2048',
      published: '140 against 40/s',
      measured: ifMeasured`${figureText(ecc!.peak)} against ${figureText(rsa!.peak)}/s`,
      status: judge(ratio(ecc!.peak, rsa!.peak), { above: 1 }),
    },
  ];
}

function reuseFindings(rows: readonly ThroughputRow[]): Finding[] {
  const experiment = 'Reuse';
  const gains = levels.flatMap(({ rsa, ecc, gains: published }) =>
    published.map((was, index): Finding => {
      const reuse = partialReuse[index]!;
      const measured = gain(
        rateOf(findRow(rows, ecc, medianPage, reuse)),
        rateOf(findRow(rows, rsa, medianPage, reuse)),
      );
      const finding = `${ecc} serves more than ${rsa} at ${shareText(reuse)}`;
      return {
        experiment,
        finding,
        published: was,
        measured: changeText(measured),
        status: judge(measured, { above: 0 }),
      };
    }),
  );
  const formula = partialReuse.map((reuse): Finding => {
    const errors = rows.filter((row) => row.reuse === reuse).map((row) => row.prediction_error);
    const worst = errors.toSorted((a, b) => Math.abs(b?.estimate ?? 0) - Math.abs(a?.estimate ?? 0))[0];
    return {
      experiment,
      finding: `The formula predicts ${shareText(reuse)} within 10%`,
      published: 'verified',
      measured: ifMeasured`worst of ${errors.length} keys: ${changeText(worst)}`,
      status: all(...errors.map((error) => judge(error, { above: -0.1, below: 0.1 }))),
    };
  });
  return [...gains, ...formula];
}

export async function gupta(lab: Lab): Promise<Study> {
  const primitives = await measurePrimitives(
    lab,
    levels.flatMap(({ rsa, curve }) => [rsa, curve]),
  );
  const subjects = await startSubjects(lab);
  const reuses = (pageBytes: number): number[] => (pageBytes === medianPage ? [0, ...partialReuse, 1] : [0, 1]);
  const workloads = sizes.flatMap((pageBytes) => reuses(pageBytes).map((reuse) => ({ pageBytes, reuse })));
  const throughput = await measureThroughput(lab, subjects, workloads);
  const costs = await splitCosts(lab, subjects, throughput);
  const compared = subjects.filter(({ label }) => largest.includes(label));
  const typical = [{ pageBytes: medianPage, reuse: 0.66 }];
  const { rows: latency } = await measureLatency(lab, lab.effort.quick ? compared : subjects, typical, {
    ...asStudyCurves(lab.effort),
    peaks: throughput,
  });
  const { rows: lowLoad } = await measureLatency(lab, compared, typical, { rates: [lowRate] });
  const facts = subjects.map(factsOf);
  return {
    name: 'gupta-2004',
    title: 'Gupta et al., 2004, repeated',
    findings: [
      ...primitiveFindings(primitives),
      ...costFindings(costs),
      ...latencyFindings(lowLoad, throughput),
      ...reuseFindings(throughput),
    ],
    substitutes,
    data: { subjects: facts, primitives, throughput, costs, latency, low_load: lowLoad },
    details: [
      subjectsSection(facts),
      primitivesSection(primitives),
      costsSection(costs),
      latencySection(latency),
      throughputSection(throughput.filter((row) => row.page_bytes === medianPage)),
    ],
  };
}
