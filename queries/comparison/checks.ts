// Whether the data can be believed: the split, and its age.
import type { VerdictSettings } from '../../model/config/verdict.ts';
import type { Percents } from '../../model/split.ts';
import type { EdgeFreshness, Freshness, StageReport } from '../../model/verdict.ts';
import { pool } from '../stats/clusters.ts';
import { mismatchLogOdds } from '../stats/split.ts';
import { ofArm, type Evidence, type OutcomesCell, type StageEvidence } from './evidence.ts';

/** The chance of a false alarm in each stage. A false alarm halts a rollout, while a real mismatch only grows plainer. */
const splitAlpha = 0.0005;
/**
 * Clients tolerated in an arm at 0%, on top of a thousandth of the stage's. Envoy reads the stage and the split one
 * after the other, so a change can fall between the two.
 */
const strayClients = 5;

const iso = (ms: number): string => new Date(ms).toISOString();

/** The factor by which a long stage's cells overstate its clients, since a client counts once in each span. */
function repetition({ spans }: StageEvidence, cells: readonly OutcomesCell[]): number {
  if (spans < 2) return 1;
  return Math.max(
    ...cells.map(({ groups, totals, clients }) => clients / pool([{ groups, totals, hits: totals }], [1]).alike),
  );
}

function matches(stage: StageEvidence, percents: Percents, cells: readonly OutcomesCell[]): boolean {
  const strays = cells.filter(({ arm }) => ofArm(percents, arm) === 0);
  const allowed = strayClients + cells.reduce((sum, { clients }) => sum + clients, 0) / 1000;
  if (strays.some(({ arm }) => ofArm(stage.clients, arm) > allowed)) return false;
  if (cells.length === 0) return true;
  const repeats = repetition(stage, cells);
  const arms = Object.entries(percents)
    .filter(([, percent]) => percent > 0)
    .map(([arm, percent]) => ({
      clients: (cells.find((cell) => cell.arm === arm)?.clients ?? 0) / repeats,
      intended: percent / 100,
    }));
  return mismatchLogOdds(arms) < -Math.log(splitAlpha);
}

export function checkStages({ stages, outcomes }: Evidence): StageReport[] {
  const overall = outcomes.filter(({ dimension }) => dimension === 'overall');
  return stages.map((own) => {
    const { stage, percents, clients } = own;
    const cells = overall.filter((cell) => cell.stage === stage);
    const split = !percents ? 'unknown' : matches(own, percents, cells) ? 'ok' : 'mismatch';
    return { stage, from: iso(own.fromMs), to: iso(own.toMs), percents: percents ?? null, clients, split };
  });
}

export function checkFreshness({ edges, nowMs, rollupLagMs }: Evidence, settings: VerdictSettings): Freshness {
  const reports = edges.map(({ edge, lastSeenMs, stopped, clockAheadMs, backlogMs = 0 }): EdgeFreshness => {
    const age = Math.max(0, nowMs - lastSeenMs);
    const retired = settings.retired_edges.includes(edge) || age - backlogMs > settings.forget_edges_after;
    // An edge that stopped cleanly has sent all its records, so it stays fresh until `stale_after` like any other.
    const isCurrent = age <= settings.stale_after && clockAheadMs === undefined;
    const state = isCurrent ? 'fresh' : retired || stopped ? 'retired' : 'stale';
    return {
      edge,
      last_seen: iso(lastSeenMs),
      age_ms: age,
      state,
      clock_ahead_ms: clockAheadMs ?? null,
      has_backlog: backlogMs > 0,
    };
  });
  const any = (state: EdgeFreshness['state']): boolean => reports.some((report) => report.state === state);
  return {
    fresh: any('fresh') && !any('stale') && rollupLagMs <= settings.stale_after,
    edges: reports,
    rollup_lag_ms: rollupLagMs,
  };
}
