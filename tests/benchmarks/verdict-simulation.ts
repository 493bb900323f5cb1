// The verdict's error rates on simulated visitors, with a look every minute. Seeded, so every run prints the same.
// `npm run bench -- verdict-simulation [aa|coverage|broken|margin|power]… [RUNS]` runs a part, or fewer runs.
import { formatTable } from '../../infra/table.ts';
import type { QuantileName } from '../../model/verdict.ts';
import { difference, lastWhere, mapInterval } from '../../queries/stats/bounds.ts';
import { quantileBounds, tailShortfall } from '../../queries/stats/latency.ts';
import { boundary, pairedSize } from '../../queries/stats/sequence.ts';
import { quantilesOf } from '../../queries/comparison/compare.ts';
import { overallLevels } from '../../queries/comparison/levels.ts';
import * as simulation from '../support/simulation.ts';
import type { Scenario } from '../support/visitors.ts';

const { claimsDifference, coversLatency, defaultRamp, defaults, evidenceOf, looks, namesRareFamily, verdictOn } =
  simulation;
const args = process.argv.slice(2);
const seeds = (runs: number, first: number) =>
  Array.from({ length: Number(args.find((arg) => /^\d+$/.test(arg)) ?? runs) }, (_, run) => first + run);
const steady = (percent: number, minutes: number, visitsPerMinute: number) => [{ percent, minutes, visitsPerMinute }];

function report(what: string, hits: number, runs: number, target?: 'at most 5%' | 'at least 95%') {
  const met = target === 'at most 5%' ? hits <= 0.05 * runs : hits >= 0.95 * runs;
  const against = target ? `; target ${target}: ${met ? 'met' : 'MISSED'}` : '';
  console.log(`${what}: ${hits} of ${runs} (${((100 * hits) / runs).toFixed(1)}%)${against}`);
  if (target && !met) process.exitCode = 1;
}

/** Counts the runs in which each event happened at any look. */
function tally(
  runs: number[],
  scenario: Scenario,
  events: (verdict: ReturnType<typeof verdictOn>) => Record<string, boolean>,
) {
  const counts = new Map<string, number>();
  for (const seed of runs) {
    const seen = new Set<string>();
    for (const { evidence } of looks(scenario, seed)) {
      for (const [name, happened] of Object.entries(events(verdictOn(evidence)))) if (happened) seen.add(name);
    }
    for (const name of seen) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  return (name: string) => counts.get(name) ?? 0;
}

function aa() {
  const runs = seeds(1000, 0);
  const count = tally(runs, { steps: defaultRamp }, (verdict) => {
    const { full, all } = verdict.comparisons[0].overall.latency;
    const p95 = [full.p95, all.p95].filter((change) => change.kind === 'measured');
    const split = verdict.stages.at(-1)!.percents!.treatment;
    return {
      claim: claimsDifference(verdict),
      [verdict.decision]: true,
      [`answered ${split}`]: p95.length > 0,
      [`claim ${split}`]: p95.some(({ change_ms: ms }) => ms.low > 0 || ms.high < 0),
    };
  });
  report('A/A, a rollback or any claimed difference', count('claim'), runs.length, 'at most 5%');
  report('A/A, a rollback', count('rollback'), runs.length);
  report('A/A, invalid', count('invalid'), runs.length);
  for (const split of [1, 5]) {
    report(`A/A, p95 answered at a ${split}% split`, count(`answered ${split}`), runs.length);
    report(
      `A/A, of those, a claimed difference in p95`,
      count(`claim ${split}`),
      count(`answered ${split}`),
      'at most 5%',
    );
  }
}

const shortRamp = [5, 25, 50, 95].flatMap((percent) => steady(percent, 6, 1200));

function coverage() {
  const effects: [string, Omit<Scenario, 'steps'>][] = [
    ['-10%', { factor: 0.9, extraFailures: 0.01 }],
    ['-5 ms', { shiftUs: -5000, extraFailures: 0.01 }],
  ];
  for (const [index, [name, effect]] of effects.entries()) {
    const [runs, scenario] = [seeds(200, 10_000 * (index + 1)), { ...effect, steps: shortRamp }];
    const count = tally(runs, scenario, (verdict) => {
      const failed = verdict.comparisons[0].overall.guardrails.failed_handshakes;
      // One more client in a hundred never gets through, and 1% of their visits would have failed anyway.
      const missed = failed.kind !== 'no_answer' && (failed.change.low > 0.99 || failed.change.high < 0.99);
      return { latency: !coversLatency(verdict, scenario), failures: missed };
    });
    report(
      `Effect of ${name}, every latency interval covers it at every look`,
      runs.length - count('latency'),
      runs.length,
      'at least 95%',
    );
    report('  and the interval for +1 point of failures', runs.length - count('failures'), runs.length, 'at least 95%');
  }
}

function broken() {
  const cases: [string, Scenario][] = [
    ['fails, default ramp', { steps: defaultRamp, rareBreaks: 'fails' }],
    ['fails, starting at 50%', { steps: steady(50, 30, 500), rareBreaks: 'fails' }],
    ['hangs up, starting at 25%', { steps: steady(25, 30, 1000), rareBreaks: 'hangs up' }],
  ];
  for (const [index, [name, scenario]] of cases.entries()) {
    const hurt = seeds(200, 30_000 + 1000 * index).map((seed) => {
      for (const look of looks(scenario, seed)) {
        const verdict = verdictOn(look.evidence);
        if (verdict.decision === 'rollback') return namesRareFamily(verdict) ? look.hurt : Infinity;
      }
      return Infinity;
    });
    hurt.sort((a, b) => a - b);
    const caught = hurt.filter((clients) => clients < 50).length;
    report(`A 1% family ${name}: rolled back and named before 50 are hurt`, caught, hurt.length, 'at least 95%');
    console.log(`  clients hurt: median ${hurt[hurt.length >> 1]}, most ${hurt.findLast(Number.isFinite)} where named`);
  }
}

/** Harm just beyond the margin is the hardest to keep from advancing. */
function margin() {
  const runs = seeds(100, 40_000);
  const count = tally(runs, { steps: steady(50, 20, 3000), extraFailures: 0.0052 }, ({ decision }) => ({
    [decision]: true,
  }));
  report('Failures just beyond the margin, ever advance', count('advance'), runs.length, 'at most 5%');
}

/** Scales the variance of one large run to the size at which a change is found four times in five. */
function power() {
  const evidence = evidenceOf({ steps: steady(50, 40, 10_000) }, 50_000);
  const clients = evidence.clients.control + evidence.clients.treatment;
  const overall = evidence.timings.filter(({ dimension }) => dimension === 'overall');
  const level = overallLevels(defaults, 1).changes;
  const needed = (name: QuantileName, percent: number) => {
    const found = quantilesOf(overall, 'treatment', 'full')![name];
    const size = pairedSize(found.control.size, found.treatment.size);
    const { control, treatment } = quantileBounds(found, level);
    const { low, high } = difference(mapInterval(treatment, Math.log), mapInterval(control, Math.log));
    const error = (high - low) / 2 / boundary(size, level);
    const misses = (growth: number) =>
      ((boundary(growth * size, level) + 0.84) * error) / Math.sqrt(growth) > -Math.log(1 - percent / 100);
    const growth = Math.exp(lastWhere(-10, 10, (log) => misses(Math.exp(log))));
    return Number((clients * Math.max(growth, tailShortfall(found))).toPrecision(2));
  };
  const names = ['p50', 'p95', 'p99'] as const;
  const rows = [1, 5, 10].map((percent) => [
    `${percent}%`,
    ...names.map((name) => needed(name, percent).toLocaleString('en-US')),
  ]);
  console.log(`Clients at a 50% split for 80% power, full handshakes:\n${formatTable(['Change', ...names], rows)}`);

  const runs = seeds(100, 60_000);
  const found = runs.filter((seed) => {
    for (const { evidence: own } of looks({ steps: steady(50, 200, 500), factor: 0.9 }, seed)) {
      if (own.clients.control + own.clients.treatment < needed('p50', 10)) continue;
      const { p50 } = verdictOn(own).comparisons[0].overall.latency.full;
      return p50.kind === 'measured' && p50.finding === 'faster';
    }
  });
  report("  check: a 10% change in p50 is found at the table's size", found.length, runs.length);
}

const parts = { aa, coverage, broken, margin, power };
for (const [name, run] of Object.entries(parts)) {
  if (args.includes(name) || !args.some((arg) => arg in parts)) run();
}
