// An arm that falls back to control's certificate for nearly everyone looks just like control, and proves nothing.
import { controlArm } from '../../model/record.ts';
import { readSql } from '../../model/sql.ts';
import type { QueryOptions, Store } from '../../model/store.ts';
import type { Evidence } from '../../queries/comparison/evidence.ts';
import type { Servings } from '../stages/servings.ts';
import { count } from './words.ts';

const sql = readSql(import.meta, 'own-certificate');
const fewestClients = 50;
const leastShare = 0.05;

/** A sentence for each of `arms` that almost never sends a key that control lacks, among its clients since `fromMs`. */
export async function checkOwnCertificates(
  store: Store,
  { experiment, stages }: Evidence,
  arms: readonly string[],
  { keyTypes }: Servings,
  fromMs: number,
  options: QueryOptions,
): Promise<string[]> {
  const sentences = [];
  for (const arm of arms) {
    const keys = keyTypes(arm).filter((key) => !keyTypes(controlArm).includes(key));
    if (keys.length === 0) continue;
    const parameters = { experiment, arm, keys, fromMs, stages: stages.map(({ stage }) => stage) };
    const [row] = await store.rows<{ clients: number; own: number; commonest: string }>(sql, parameters, options);
    const { clients, own, commonest } = row!;
    if (clients < fewestClients || own >= leastShare * clients) continue;
    sentences.push(
      `Arm ${arm} almost never serves its own certificate: ${count(own)} of ${count(clients)} clients got ` +
        `${keys.join(' or ')}, and most got ${commonest}. Check the names in it with certs check.`,
    );
  }
  return sentences;
}
