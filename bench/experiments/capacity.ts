// What a full rollout saves the edge: each kind of connection's measured cost, weighted by its share.
import { servedAlgorithm } from '../../certs/key-types.ts';
import { readBundle } from '../../certs/read.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import { clientTls, credentialsFor } from '../choose.ts';
import { sum } from '../../queries/stats/clusters.ts';
import { derive, difference, type Figure, ratio } from '../estimate.ts';
import type { Lab } from '../lab.ts';
import { startEdge } from '../servers/edge.ts';
import { prepareSubject, type Subject } from '../subject.ts';
import type { Mix, MixClass } from './mix.ts';
import { findRow, measureThroughput } from './throughput.ts';

/** The edge's cost for a connection with one empty page. */
export interface ClassCosts extends MixClass {
  readonly before_us: Figure;
  readonly after_us: Figure;
  readonly resumed_us: Figure;
  readonly before_bytes: number;
  readonly after_bytes: number;
}

export interface Savings {
  readonly rate: number;
  readonly cores_before: Figure;
  readonly cores_after: Figure;
  readonly cores_saved: Figure;
  readonly cpu_share_saved: Figure;
  readonly bytes_saved_per_s: number;
}

export interface CapacityResult {
  readonly before: string;
  readonly after: string;
  readonly mix: Omit<Mix, 'classes'>;
  readonly classes: readonly ClassCosts[];
  readonly savings: Savings;
}

/** The savings at `rate` connections a second. Only full handshakes of clients that can use ECDSA change. */
export function savingsAt(rate: number, classes: readonly ClassCosts[]): Savings {
  const cores = (served: 'before_us' | 'after_us'): Figure => {
    const terms = classes.map((each) =>
      derive([each[served], each.before_us, each.resumed_us], ([chosen, rsa, resumed]) => {
        return each.capable * chosen + each.rsa_only * rsa + each.resumed * resumed;
      }),
    );
    return derive(terms, (us) => (rate * sum(us)) / 1e6);
  };
  const [before, after] = [cores('before_us'), cores('after_us')];
  return {
    rate,
    cores_before: before,
    cores_after: after,
    cores_saved: difference(before, after),
    cpu_share_saved: ratio(difference(before, after), before),
    bytes_saved_per_s: rate * sum(classes.map((each) => each.capable * (each.before_bytes - each.after_bytes))),
  };
}

/** Control's RSA certificate, and the first ECDSA one of another arm. */
function configuredPair(lab: Lab, { certificates, experiment }: PartialConfig): string[] {
  if (!certificates) return ['RSA-2048', 'ECDSA-P256'];
  const { [controlArm]: control, ...others } = experiment?.arms ?? {};
  const first = (algorithm: string, preferred: readonly string[] = []): string => {
    const has = (name: string): boolean =>
      servedAlgorithm(readBundle(certificates[name]!, lab.toolbox.env).keyType) === algorithm;
    const name = [...preferred, ...Object.keys(certificates)].find(has);
    if (name === undefined)
      throw new InputError(
        `the config has no ${algorithm} certificate`,
        'Name two with --key, such as --key RSA-2048,ECDSA-P256',
      );
    return name;
  };
  return [
    first('RSA', control?.certificates),
    first(
      'ECDSA',
      Object.values(others).flatMap((arm) => arm.certificates),
    ),
  ];
}

export async function measureCapacity(
  lab: Lab,
  config: PartialConfig,
  { classes, ...mix }: Mix,
  { rate, keys = configuredPair(lab, config) }: { rate: number; keys?: readonly string[] },
): Promise<CapacityResult> {
  const pair = await Promise.all(keys.map((name) => credentialsFor(lab, config, name)));
  const keyTypes = pair.map(({ keyType }) => keyType);
  const refused = keyTypes.find((keyType) => !servedAlgorithm(keyType));
  if (refused) throw new InputError(`Envoy refuses ${refused}`);
  const labelOf = ({ version, group }: MixClass, side: number): string =>
    `${keyTypes[side]} ${side === 0 ? 'before' : 'after'}, TLS ${version}, ${group}`;
  const subjects: Subject[] = [];
  for (const [side, credentials] of pair.entries()) {
    const server = await startEdge(lab, credentials, { groups: ['X25519MLKEM768', 'X25519', 'P-256', 'P-384'] });
    for (const each of classes) {
      const tls = clientTls({ tls: each.version }, keyTypes, each.group);
      subjects.push(await prepareSubject(lab, labelOf(each, side), server, tls));
    }
  }
  const rows = await measureThroughput(
    lab,
    subjects,
    [0, 1].map((reuse) => ({ pageBytes: 0, reuse })),
  );
  const costs = classes.map((each): ClassCosts => {
    const row = (side: number, reuse: number) => findRow(rows, labelOf(each, side), 0, reuse)!;
    return {
      ...each,
      before_us: row(0, 0).server_cpu_us,
      after_us: row(1, 0).server_cpu_us,
      // A resumed handshake uses no certificate, so both servers measured the same thing.
      resumed_us: derive([row(0, 1).server_cpu_us, row(1, 1).server_cpu_us], ([a, b]) => (a + b) / 2),
      before_bytes: row(0, 0).full_handshake_bytes!,
      after_bytes: row(1, 0).full_handshake_bytes!,
    };
  });
  if (mix.unknown_connections) {
    lab.warn(
      `${mix.unknown_connections} of ${mix.connections} handshakes have no record of resumption or capability. They are taken to be like the rest.`,
    );
  }
  return { before: keyTypes[0]!, after: keyTypes[1]!, mix, classes: costs, savings: savingsAt(rate, costs) };
}
