// One check of the newest connections: chooses the stages and the time, reads them, and runs the change detector.
import type { Config } from '../../../model/config/index.ts';
import type { QueryOptions, Store } from '../../../model/store.ts';
import type { Recent } from '../../../model/verdict.ts';
import { type Delivery, readDeliveries, readStages } from '../../../queries/comparison/edges.ts';
import type { Servings } from '../../stages/servings.ts';
import { isAllControl } from '../rollout-status.ts';
import { detect } from './detect.ts';
import { type BlockCache, readSample } from './sample.ts';

export interface CheckOptions {
  readonly experiment: string;
  /** Stages that began earlier are only a past to compare with. */
  readonly sinceMs: number | undefined;
  readonly servings: Servings;
  /** How many of the newest records to read. */
  readonly most: number;
  readonly deliveries?: readonly Delivery[];
  readonly cache?: BlockCache;
}

export interface RecentCheck {
  readonly recent: Recent;
  /** The stages that were read, and the times of the oldest and the newest connection. */
  readonly stages: readonly number[];
  readonly fromMs: number;
  readonly newestMs: number;
  /** The client family behind each fingerprint. */
  readonly families: ReadonlyMap<string, string>;
}

export const emptyCheck = (nowMs: number): RecentCheck => ({
  recent: { clean: true, clients: 0, findings: [] },
  stages: [],
  fromMs: nowMs,
  newestMs: nowMs,
  families: new Map(),
});

/** A stage is still being served if an edge reported it this lately: several heartbeats. */
const runningWithinMs = 30_000;

export async function checkRecent(
  store: Store,
  config: Config,
  { experiment, sinceMs, servings, most, deliveries, cache }: CheckOptions,
  options: QueryOptions,
): Promise<RecentCheck> {
  const nowMs = Date.now();
  const all = await readStages(store, { experiment, sinceMs }, nowMs);
  // While the edges serve different certificates, harm from any of them counts.
  const isUnsettled = servings.waiting.length > 0;
  const stages = all.filter(
    ({ stage, toMs }) => servings.counts(stage) || (isUnsettled && toMs > nowMs - runningWithinMs),
  );
  const treated = stages.filter(({ percents }) => !isAllControl(percents));
  if (treated.length === 0) return emptyCheck(nowMs);
  // After a rollback, the check is of the time up to it.
  const toMs = Math.min(nowMs, Math.max(...treated.map((stage) => stage.toMs)));
  const range = {
    experiment,
    fromMs: Math.max(0, nowMs - config.store.retention.raw),
    toMs,
    most,
    deliveries: deliveries ?? (await readDeliveries(store, options)),
  };
  const sample = await readSample(store, range, options, cache);
  const scope = { stages: stages.map(({ stage }) => stage), fromMs: sample.recentMs, newestMs: sample.newestMs };
  const recent = detect(sample, stages, config.verdict);
  // A window may reach back into an earlier attempt, but its failures are all from this one. An edge's clock may lag.
  const beganMs = Math.min(sinceMs ?? 0, ...stages.map(({ fromMs }) => fromMs));
  const findings = recent.findings.map((finding) => ({
    ...finding,
    since: new Date(Math.max(Date.parse(finding.since), beganMs)).toISOString(),
  }));
  return { recent: { ...recent, findings }, ...scope, families: sample.families };
}
