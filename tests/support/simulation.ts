// Runs simulated visitors through the verdict, and scores what it said.
import { verdictSchema, type VerdictSettings } from '../../model/config/verdict.ts';
import type { MeasuredChange, Segment, Verdict } from '../../model/verdict.ts';
import { whoBreaks } from '../../experiment/verdict/breakage.ts';
import { assess, judgeArms, type Observations } from '../../experiment/verdict/assess.ts';
import { verdictOf } from '../../experiment/verdict/report.ts';
import type { Evidence, StageEvidence } from '../../queries/comparison/evidence.ts';
import { holdsZero } from '../../queries/stats/bounds.ts';
import { Ledger } from './ledger.ts';
import { type Connection, rareFamily, type Scenario, type Step, visitors } from './visitors.ts';

export const defaults = verdictSchema.parse({});

/** An hour on the default ramp. The first stage is busy enough to fill treatment's tail at 1%. */
export const defaultRamp: Step[] = [
  { percent: 1, minutes: 22, visitsPerMinute: 3000 },
  { percent: 5, minutes: 14, visitsPerMinute: 1200 },
  { percent: 25, minutes: 8, visitsPerMinute: 900 },
  { percent: 50, minutes: 8, visitsPerMinute: 900 },
  { percent: 95, minutes: 6, visitsPerMinute: 900 },
  { percent: 100, minutes: 2, visitsPerMinute: 300 },
];

export function verdictOn(
  evidence: Evidence,
  settings: VerdictSettings = defaults,
  more: Partial<Observations> = {},
): Verdict {
  const arms = judgeArms(evidence, settings);
  return verdictOf({ evidence, arms, breakages: whoBreaks(arms), settings, ...more });
}

/** The decision and the comparisons of `verdictOn`, without the forecasts and sentences that are most of its cost. */
export function decisionOn(evidence: Evidence): Pick<Verdict, 'decision' | 'comparisons'> {
  const { decision, arms } = assess({ evidence, arms: judgeArms(evidence, defaults), settings: defaults });
  return { decision, comparisons: arms.map(({ comparison }) => comparison) };
}

/** Calls `record` for each connection of a scenario, and yields after each minute. */
export type Source<S> = (
  scenario: S,
  seed: number,
  record: (connection: Connection, stage: number) => void,
) => ReturnType<typeof visitors>;

/** The evidence after each minute; it holds only until the next. `hurt` counts the rare family's clients in treatment. */
export function* evidenceByMinute<S extends Scenario>(
  scenario: S,
  seed: number,
  source: Source<S> = visitors,
  withSegments = true,
): Generator<{ evidence: Evidence; hurt: number }> {
  const mostClients = Math.ceil(
    scenario.steps.reduce((sum, step) => sum + 1.4 * step.minutes * (step.visitsPerMinute + 1), 100),
  );
  const ledgers: Ledger[] = [];
  const hurt = new Set<number>();
  const record = (row: Connection, stage: number) => {
    while (ledgers.length < 2 * stage) ledgers.push(new Ledger(mostClients, withSegments));
    ledgers[2 * stage - 2 + +row.treated].record(row);
    if (row.treated && row.family === rareFamily) hurt.add(row.client.index);
  };
  const parts: (Pick<Evidence, 'timings' | 'outcomes'> & { stage: StageEvidence })[] = [];
  for (const { stage, percents } of source(scenario, seed, record)) {
    const { hopelessClients } = ledgers[2 * stage - 2];
    const arms = ['control', 'treatment'].map((arm, treated) =>
      ledgers[2 * stage - 2 + treated].cells(stage, arm, hopelessClients > (treated ? 0 : 1)),
    );
    const [control, treatment] = arms.map(({ outcomes }) => outcomes[0]?.clients ?? 0);
    parts[stage - 1] = {
      stage: { stage, fromMs: stage, toMs: stage, percents, clients: { control, treatment }, spans: 1 },
      timings: arms.flatMap(({ timings }) => timings),
      outcomes: arms.flatMap(({ outcomes }) => outcomes),
    };
    const total = (arm: string) => parts.reduce((sum, { stage: own }) => sum + own.clients[arm], 0);
    const evidence: Evidence = {
      experiment: 'simulation',
      nowMs: 0,
      sinceMs: undefined,
      stages: parts.map((part) => part.stage),
      timings: parts.flatMap(({ timings }) => timings),
      outcomes: parts.flatMap(({ outcomes }) => outcomes),
      clients: { control: total('control'), treatment: total('treatment') },
      edges: [{ edge: 'edge-1', lastSeenMs: 0, stopped: false }],
      rollupLagMs: 0,
    };
    yield { evidence, hurt: hurt.size };
  }
}

/** The evidence at the end of a run. */
export function evidenceOf(scenario: Scenario, seed = 1): Evidence {
  return [...evidenceByMinute(scenario, seed)].at(-1)!.evidence;
}

export function changesIn({ latency }: Segment): MeasuredChange[] {
  return [...Object.values(latency.full), ...Object.values(latency.all)].filter((change) => change.kind === 'measured');
}

/** Any claim at all that the arms differ: a rollback, or a latency interval without zero in any segment. */
export function claimsDifference({ decision, comparisons }: Pick<Verdict, 'decision' | 'comparisons'>): boolean {
  const changes = comparisons.flatMap(({ overall, segments }) =>
    [overall, ...segments].flatMap((segment) => [segment.speed, ...changesIn(segment)]),
  );
  return (
    decision === 'rollback' || changes.some((change) => change.kind === 'measured' && !holdsZero(change.change_ms))
  );
}

/** Whether every latency interval, overall and in each segment, holds the scenario's true effect. */
export function coversLatency(
  { comparisons }: Pick<Verdict, 'comparisons'>,
  { factor = 1, shiftUs }: Scenario,
): boolean {
  const truth = shiftUs === undefined ? 100 * (factor - 1) : shiftUs / 1000;
  return comparisons
    .flatMap(({ overall, segments }) => [overall, ...segments].flatMap(changesIn))
    .map((change) => (shiftUs === undefined ? change.change_percent : change.change_ms))
    .every(({ low, high }) => low <= truth && truth <= high);
}

export function namesRareFamily({ decision, who_breaks: [first], reasons }: Verdict): boolean {
  return decision === 'rollback' && first?.confirmed && first.client_family === 'Opera' && reasons[0].includes('Opera');
}
