// Keeps the connections of different certificates in different stages.
//
// Edges renew at different moments, so no single decision can say when a chain changed. Instead an edge *claims* a
// stage for what it serves. It stamps the stage's own id only while it knows of no claim for anything else; otherwise
// it stamps an id derived from the stage and from what it serves, which every edge that serves the same arrives at.
// Claims are files here, and reach the other edges through heartbeats and the store.
import { createHash, type X509Certificate } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { type Issuance, issuanceOf } from '../../certs/issuance.ts';
import { writeAtomically } from '../../infra/files.ts';
import { layoutOf } from '../../model/layout.ts';
import { type ArmServed, derivedId, percentIn, type Served, type Split } from '../../model/split.ts';
import { oneThread, type Store } from '../../model/store.ts';
import { localRanks, type RolloutHome, saveStage } from './split-file.ts';
import { actor } from './stages.ts';
import { storeDeadlineMs } from './sync.ts';

/** What an edge has for one arm. */
export interface ArmOffer {
  readonly certificates: readonly { readonly keyType: string; readonly sent: readonly X509Certificate[] }[];
  /** The arm's TLS settings, as any JSON that changes when they do. */
  readonly tls: unknown;
}

export interface ServedSplit extends Split {
  readonly served: Served;
}

const digestOf = (value: unknown): string =>
  createHash('sha256').update(JSON.stringify(value)).digest('hex').slice(0, 12);

/** Parsed chains, by leaf. An edge asks several times a second, and holds the same objects until a renewal. */
const parsed = new WeakMap<X509Certificate, Issuance>();

export type ArmDescription = Omit<ArmServed, 'has_clients'>;

export function describeOffer({ certificates, tls }: ArmOffer): ArmDescription {
  const chains = certificates.map(({ keyType, sent }) => {
    if (!parsed.has(sent[0]!)) parsed.set(sent[0]!, issuanceOf(sent.map(({ raw }) => raw)));
    return { keyType, ...parsed.get(sent[0]!)! };
  });
  const distinct = (texts: string[]): string[] => [...new Set(texts)].sort();
  const named = distinct(
    chains.map(({ keyType, issuer, digest }) => `${keyType} from ${issuer} [${digest.slice(0, 6)}]`),
  );
  return {
    id: digestOf([distinct(chains.map(({ keyType, digest }) => `${keyType} ${digest}`)), tls]),
    family: digestOf([distinct(chains.map(({ keyType, family }) => `${keyType} ${family}`)), tls]),
    key_types: distinct(chains.map(({ keyType }) => keyType)),
    summary: `${named.join(' and ')}, with TLS settings [${digestOf([tls]).slice(0, 6)}]`,
  };
}

function claimsFolder({ data_dir, experiment }: RolloutHome, stage: number): string {
  return join(layoutOf(data_dir).rollout, 'served', experiment.name, String(stage));
}

function saveClaim(config: RolloutHome, stage: number, id: string): void {
  const file = join(claimsFolder(config, stage), id);
  if (!existsSync(file)) writeAtomically(file, '');
}

function claimsOn(config: RolloutHome, stage: number): string[] {
  const folder = claimsFolder(config, stage);
  return existsSync(folder) ? readdirSync(folder).filter(isClaim) : [];
}

const isClaim = (id: string): boolean => /^[0-9a-f]{12}$/.test(id);

function enterInHistory(config: RolloutHome, { served, ...split }: ServedSplit, now: Date): void {
  if (localRanks(config).some(({ stage }) => stage === split.stage)) return;
  const arms = Object.entries(served.arms).filter(([, { has_clients }]) => has_clients);
  const reasons = [
    'The certificates or TLS settings changed.',
    ...arms.map(([arm, { summary }]) => `Arm ${arm} serves ${summary}.`),
  ];
  const origin = { cause: 'served', actor: actor(), time: now.toISOString() } as const;
  saveStage(config, { ...split, ...origin, last_abort: 0, verdict: null, reasons, evidence_since: null, forced: [] });
}

/** `split` as an edge that has these offers is to stamp and announce it. An arm at 0% may change freely. */
export function servedSplit(
  config: RolloutHome,
  split: Split,
  offerOf: (arm: string) => ArmDescription,
  now = new Date(),
): ServedSplit {
  const arms = Object.keys(split.percents)
    .sort()
    .map((arm) => [arm, { ...offerOf(arm), has_clients: percentIn(split.percents, arm) > 0 }] as const);
  const id = digestOf(arms.flatMap(([arm, own]) => (own.has_clients ? [arm, own.id] : [])));
  const isTaken = claimsOn(config, split.stage).some((claim) => claim !== id);
  const stage = isTaken ? derivedId(split.experiment, `${split.stage} ${id}`, split.percents) : split.stage;
  const result = { ...split, stage, served: { id, arms: Object.fromEntries(arms) } };
  try {
    if (isTaken) enterInHistory(config, result, now);
    else saveClaim(config, stage, id);
  } catch {
    // A full disk must not keep a split from the edge. The next call tries again, and heartbeats carry the claim too.
  }
  return result;
}

/** Copies the claims that other edges, or this one before its data folder was lost, have made on `stage`. */
export async function learnClaims(config: RolloutHome, store: Store, stage: number): Promise<void> {
  const [row] = await store.rows<{ served: string[] }>(
    'SELECT served FROM rollout_history WHERE experiment = {experiment:String} AND stage = {stage:UInt64}',
    { experiment: config.experiment.name, stage },
    { signal: AbortSignal.timeout(storeDeadlineMs), settings: oneThread },
  );
  for (const id of row?.served.filter(isClaim) ?? []) saveClaim(config, stage, id);
}
