// Kumar et al., Symantec's white paper on the performance of ECC certificates, 2013.
import type { KeyType } from '../../certs/key-types.ts';
import { LinkUnavailableError } from '../../probes/link/link.ts';
import { derive, difference, type Figure, ratio } from '../estimate.ts';
import { asStudyCurves, measureLatency } from '../experiments/latency.ts';
import { measureSlowClient, type SlowClientRow } from '../experiments/slow-client.ts';
import { measurePrimitives, type PrimitiveRow } from '../experiments/primitives.ts';
import { checkSupport, type SupportRow } from '../experiments/support.ts';
import { findRow, measureThroughput, rateOf, type ThroughputRow } from '../experiments/throughput.ts';
import type { Lab } from '../lab.ts';
import { figureText, msText, page, percentText, shareText, timesText } from '../present/section.ts';
import {
  latencySection,
  primitivesSection,
  slowClientSection,
  subjectsSection,
  supportSection,
  throughputSection,
} from '../present/sections.ts';
import { labCredentials } from '../servers/credentials.ts';
import type { StartServer } from '../servers/server.ts';
import { factsOf, prepareSubject, type Subject } from '../subject.ts';
import { all, type Finding, judge, type Study, ifMeasured } from './finding.ts';

const chains: { label: string; leaf: KeyType; root: KeyType }[] = [
  { label: 'RSA-2048', leaf: 'RSA-2048', root: 'RSA-2048' },
  { label: 'RSA-3072', leaf: 'RSA-3072', root: 'RSA-3072' },
  { label: 'ECC-256', leaf: 'ECDSA-P256', root: 'ECDSA-P384' },
];
const K = 1024;
const sequentialWork = [90 * K, 200 * K].map((pageBytes) => ({ pageBytes, reuse: 0 }));
const desktopWork = [
  { pageBytes: 0, reuse: 0 },
  { pageBytes: 200 * K, reuse: 0 },
  { pageBytes: 200 * K, reuse: 0.68 },
  { pageBytes: 1200 * K, reuse: 0 },
];

async function startSubjects(lab: Lab, startServer: StartServer): Promise<Subject[]> {
  const subjects: Subject[] = [];
  for (const { label, leaf, root } of chains) {
    const credentials = await labCredentials(lab, leaf, { root });
    const cipher = `TLS_ECDHE_${leaf.split('-')[0]}_WITH_AES_256_CBC_SHA`;
    const tls = {
      library: 'openssl',
      version: '1.0',
      cipher,
      groups: ['P-256', 'P-384'],
      caFile: credentials.rootFile,
    } as const;
    subjects.push(await prepareSubject(lab, label, await startServer(lab, credentials, tls), tls));
  }
  return subjects;
}

function primitiveFindings(rows: readonly PrimitiveRow[]): Finding[] {
  const relative = (operation: string): Figure => {
    const us = (key: string) => rows.find((row) => row.key === key && row.operation === operation)?.us;
    return ratio(us('P-256'), us('RSA-2048'));
  };
  const [experiment, sign, verify] = ['Primitives', relative('sign'), relative('verify')];
  return [
    {
      experiment,
      finding: 'P-256 signs in less time than RSA-2048',
      published: '7%',
      measured: percentText(sign),
      status: judge(sign, { below: 1 }),
    },
    {
      experiment,
      finding: 'P-256 verifies in more time than RSA-2048',
      published: '566%',
      measured: percentText(verify),
      status: judge(verify, { above: 1 }),
    },
  ];
}

/** A figure for ECC-256, RSA-2048 and RSA-3072. */
function threeOf(of: (subject: string) => Figure | undefined) {
  const [ecc, small, large] = [of('ECC-256'), of('RSA-2048'), of('RSA-3072')];
  return {
    listed: ifMeasured`${figureText(ecc)} / ${figureText(small)} / ${figureText(large)}`,
    eccIs: (range: { above?: number; below?: number }) =>
      all(judge(ratio(ecc, small), range), judge(ratio(ecc, large), range)),
    lead: ratio(ecc, small),
  };
}

function serverFindings(sequential: readonly ThroughputRow[], peaks: readonly ThroughputRow[]): Finding[] {
  const peakAt = (bytes: number, reuse: number) => threeOf((subject) => rateOf(findRow(peaks, subject, bytes, reuse)));
  const published = ['2,800 / 1,300 / 500', 'ECC highest', 'ECC highest', 'the network limits ECC and RSA-2048'];
  const [fresh, reused] = [peakAt(200 * K, 0).lead, peakAt(200 * K, 0.68).lead];
  return [
    ...sequentialWork.map(({ pageBytes }): Finding => {
      const cpu = threeOf((subject) => findRow(sequential, subject, pageBytes, 0)?.server_cpu_us);
      const finding = `ECC-256 is lowest at ${page(pageBytes)} (µs: ECC / 2048 / 3072)`;
      return {
        experiment: 'Server time',
        finding,
        published: 'ECC lowest',
        measured: cpu.listed,
        status: cpu.eccIs({ below: 1 }),
      };
    }),
    ...desktopWork.map(({ pageBytes, reuse }, index): Finding => {
      const peak = peakAt(pageBytes, reuse);
      const finding = `ECC-256 saturates last at ${page(pageBytes)}, ${shareText(reuse)} reuse (per s)`;
      return {
        experiment: 'Desktop',
        finding,
        published: published[index]!,
        measured: peak.listed,
        status: peak.eccIs({ above: 1 }),
      };
    }),
    {
      experiment: 'Desktop',
      finding: 'Reuse narrows the lead over RSA-2048',
      published: 'narrower',
      measured: ifMeasured`${timesText(fresh)} to ${timesText(reused)}`,
      status: judge(difference(fresh, reused), { above: 0 }),
    },
  ];
}

function mobileFindings(rows: readonly SlowClientRow[]): Finding[] {
  const busiest = Math.max(0, ...rows.map((row) => row.background_rate));
  return (['idle', 'loaded'] as const).flatMap((load) =>
    ['RSA-2048', 'RSA-3072'].map((rsa): Finding => {
      const fetch = (subject: string) =>
        rows.find((row) => row.subject === subject && row.background_rate === (load === 'idle' ? 0 : busiest))
          ?.fetch_us;
      const lead = derive([fetch('ECC-256'), fetch(rsa)], ([ecc, other]) => ecc - other);
      const finding = `${rsa} beats ECC-256 on a slow phone, server ${load}`;
      return {
        experiment: 'Mobile',
        finding,
        published: 'RSA faster',
        measured: ifMeasured`by ${msText(lead)} ms`,
        status: judge(lead, { above: 0 }),
      };
    }),
  );
}

function supportFinding(rows: readonly SupportRow[]): Finding {
  const tried = rows.filter((row) => row.works !== null);
  const working = tried.filter((row) => row.works).length;
  return {
    experiment: 'Client support',
    finding: 'Some of the clients tried fail on ECC',
    published: 'IE and Chrome on XP, iPhone 4, BlackBerry',
    measured: tried.length > 0 ? `${working} of ${tried.length} current Linux clients work` : null,
    status: tried.length === 0 ? 'not_repeated' : working < tried.length ? 'holds' : 'does_not_hold',
  };
}

export async function symantec(lab: Lab, startServer: StartServer, slowdown: number): Promise<Study> {
  const primitives = await measurePrimitives(lab, ['RSA-2048', 'RSA-3072', 'P-256', 'P-384']);
  const subjects = await startSubjects(lab, startServer);
  const sequential = await measureThroughput(lab, subjects, sequentialWork, 1);
  const { rows: latency, peaks } = await measureLatency(lab, subjects, desktopWork, asStudyCurves(lab.effort));
  const mobile = await measureSlowClient(lab, subjects, { slowdown, loaded: true }).catch((error: unknown) => {
    if (!(error instanceof LinkUnavailableError)) throw error;
    lab.warn(`The mobile experiment is left out: ${error.message}.`);
    return [];
  });
  const support = await checkSupport(lab, subjects.at(-1)!);
  const facts = subjects.map(factsOf);
  return {
    name: 'symantec-2013',
    title: 'Kumar et al. (Symantec), 2013, repeated',
    findings: [
      ...primitiveFindings(primitives),
      ...serverFindings(sequential, peaks),
      ...mobileFindings(mobile),
      supportFinding(support),
    ],
    substitutes: [
      { not_repeated: 'IIS 8 on Windows', substitute: subjects[0]!.server.software },
      {
        not_repeated: 'Servers of 2 and 8 cores, with many client machines',
        substitute: "One core on loopback, and rates per second of the server's CPU",
      },
      { not_repeated: 'Server time from a packet capture', substitute: "The server's CPU time for a fetch" },
      {
        not_repeated: 'A Galaxy S III on a public LTE network',
        substitute: `The load generator slowed ${slowdown} times, on an emulated link`,
      },
      {
        not_repeated: 'Browsers on Windows, macOS and phones',
        substitute: "This machine's browsers and TLS libraries",
      },
    ],
    data: { subjects: facts, primitives, sequential, throughput: peaks, latency, slow_client: mobile, support },
    details: [
      subjectsSection(facts),
      primitivesSection(primitives),
      throughputSection(sequential, 'One client at a time'),
      throughputSection(peaks),
      latencySection(latency),
      ...(mobile.length > 0 ? [slowClientSection(mobile)] : []),
      supportSection(support),
    ],
  };
}
