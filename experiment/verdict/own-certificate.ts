// Finds arms that fall back to control's certificate for nearly everyone. They equal control, and prove nothing.
import { controlArm } from '../../model/record.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { Evidence } from '../../queries/comparison/evidence.ts';
import type { Servings } from '../stages/servings.ts';

const sql = readSql(import.meta, 'own-certificate');
const fewestClients = 50;
const leastShare = 0.05;

export interface BorrowedCertificate {
  readonly kind: 'certificate';
  readonly arm: string;
  /** The key types that control lacks, the clients that got one of them, all clients, and the key that most got. */
  readonly keys: readonly string[];
  readonly own: number;
  readonly clients: number;
  readonly commonest: string;
}

/** Those of `arms` that almost never send a key that control lacks, among their clients since `fromMs`. */
export async function checkOwnCertificates(
  store: Store,
  { experiment, stages }: Evidence,
  arms: readonly string[],
  { keyTypes }: Servings,
  fromMs: number,
  options: QueryOptions,
): Promise<BorrowedCertificate[]> {
  const found: BorrowedCertificate[] = [];
  for (const arm of arms) {
    const keys = keyTypes(arm).filter((key) => !keyTypes(controlArm).includes(key));
    if (keys.length === 0) continue;
    const parameters = { experiment, arm, keys, fromMs, stages: stages.map(({ stage }) => stage) };
    const [row] = await store.rows<{ clients: number; own: number; commonest: string }>(sql, parameters, options);
    const { clients, own, commonest } = row!;
    if (clients < fewestClients || own >= leastShare * clients) continue;
    found.push({ kind: 'certificate', arm, keys, own, clients, commonest });
  }
  return found;
}
