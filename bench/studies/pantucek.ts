// Pantůček: "Multiple networks elliptic curve cryptography testing", 2016.
import { CheckError } from '../../model/errors.ts';
import { networkProfiles } from '../../probes/link/profiles.ts';
import { difference } from '../estimate.ts';
import { laneOn } from '../experiments/lanes.ts';
import { measureNetworks, type NetworkRow } from '../experiments/networks.ts';
import type { Lab } from '../lab.ts';
import { msText } from '../present/section.ts';
import { networksSection, subjectsSection } from '../present/sections.ts';
import { labCredentials } from '../servers/credentials.ts';
import { startNodeServer } from '../servers/node.ts';
import { factsOf, describeLoadErrors, type Subject } from '../subject.ts';
import { all, type Finding, judge, type Study, ifMeasured } from './finding.ts';

const sides = [
  { label: 'RSA-2048, DHE', leaf: 'RSA-2048', cipher: 'DHE-RSA-AES128-GCM-SHA256' },
  { label: 'ECDSA-P224, ECDHE', leaf: 'ECDSA-P224', cipher: 'ECDHE-ECDSA-AES128-GCM-SHA256' },
] as const;
const published = { fibre: 'under 30 ms', lte: 'about 30 ms', '3g': '40 ms', '2g': '240 ms' } as const;
const networks = ['fibre', 'lte', '3g', '2g'] as const;

async function startSubjects(lab: Lab): Promise<Subject[]> {
  const client = laneOn(lab, 'node');
  const subjects: Subject[] = [];
  for (const { label, leaf, cipher } of sides) {
    // The study counts the root among the bytes of its chains.
    const credentials = await labCredentials(lab, leaf, { sendRoot: true });
    const tls = { cipher, groups: ['P-224'], caFile: credentials.rootFile };
    const server = await startNodeServer(lab, credentials, tls);
    const trial = await client({ server, tls }, { connections: 10, path: server.pathFor(0) });
    const [agreed] = trial.negotiated;
    if (!agreed) throw new CheckError(`this machine's Node cannot do ${label}: ${describeLoadErrors(trial)}`);
    const { version, group, key, chain_bytes } = agreed;
    subjects.push({ label, server, tls, negotiated: { version, cipher: agreed.cipher, group, key, chain_bytes } });
  }
  return subjects;
}

function findingsOf(rows: readonly NetworkRow[]): Finding[] {
  const saved = (network: string) => rows.find((row) => row.network === network && row.saved_us)?.saved_us;
  const [rsa, ecc] = rows;
  return [
    {
      experiment: 'Chains',
      finding: 'The ECDSA chain is smaller',
      published: '2,143 against 3,339 bytes',
      measured: `${ecc!.chain_bytes.toLocaleString('en-US')} against ${rsa!.chain_bytes.toLocaleString('en-US')} bytes`,
      status: ecc!.chain_bytes < rsa!.chain_bytes ? 'holds' : 'does_not_hold',
    },
    ...networks.map((network) => ({
      experiment: 'Networks',
      finding: `ECC saves time on ${network}`,
      published: published[network],
      measured: ifMeasured`${msText(saved(network))} ms`,
      status: judge(saved(network), { above: 0 }),
    })),
    {
      experiment: 'Networks',
      finding: 'It saves most on 2g',
      published: '200 ms more than on 3g',
      measured: ifMeasured`${msText(difference(saved('2g'), saved('3g')))} ms more`,
      status: all(...networks.slice(0, 3).map((other) => judge(difference(saved('2g'), saved(other)), { above: 0 }))),
    },
  ];
}

export async function pantucek(lab: Lab, handshakes: number): Promise<Study> {
  const subjects = await startSubjects(lab);
  const rows = await measureNetworks(
    lab,
    subjects,
    networks.map((name) => networkProfiles[name]),
    handshakes,
    'node',
  );
  const facts = subjects.map(factsOf);
  return {
    name: 'pantucek-2016',
    title: 'Pantůček, 2016, repeated',
    findings: findingsOf(rows),
    substitutes: [
      {
        not_repeated: 'Real fibre, LTE, 3G and 2G networks',
        substitute: "Emulated links with WebPageTest's rates and round trips, without loss or jitter",
      },
      { not_repeated: 'Its own certificates', substitute: 'Lab chains with the same keys and fewer extensions' },
      ...(handshakes < 10_000
        ? [{ not_repeated: '10,000 handshakes on each network', substitute: `${handshakes} for each chain` }]
        : []),
    ],
    data: { subjects: facts, networks: rows },
    details: [subjectsSection(facts), networksSection(rows)],
  };
}
