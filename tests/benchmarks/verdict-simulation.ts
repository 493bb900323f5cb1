// The verdict's error rates on simulated visitors, with a check every minute. Seeded, so every run prints the same.
// `npm run bench -- verdict-simulation [aa|coverage|broken|margin]… [RUNS]` runs a part, or fewer runs.
import { report, runParts, seeds } from '../support/scoring.ts';
import * as simulation from '../support/simulation.ts';
import type { Scenario } from '../support/visitors.ts';

const { claimsDifference, coversLatency, defaultRamp, evidenceByMinute, namesRareFamily, verdictOn } = simulation;
const steady = (percent: number, minutes: number, visitsPerMinute: number) => [{ percent, minutes, visitsPerMinute }];

/** Counts the runs in which each event happened at any check. */
function tally(
  runs: number[],
  scenario: Scenario,
  events: (verdict: ReturnType<typeof verdictOn>) => Record<string, boolean>,
) {
  const counts = new Map<string, number>();
  for (const seed of runs) {
    const seen = new Set<string>();
    for (const { evidence } of evidenceByMinute(scenario, seed)) {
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
  report('A/A, a rollback or any claimed difference', count('claim'), runs.length, { most: 5 });
  report('A/A, a rollback', count('rollback'), runs.length);
  report('A/A, invalid', count('invalid'), runs.length);
  for (const split of [1, 5]) {
    report(`A/A, p95 answered at a ${split}% split`, count(`answered ${split}`), runs.length);
    report(`A/A, of those, a claimed difference in p95`, count(`claim ${split}`), count(`answered ${split}`), {
      most: 5,
    });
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
      `Effect of ${name}, every latency interval covers it at every check`,
      runs.length - count('latency'),
      runs.length,
      { least: 95 },
    );
    report('  and the interval for +1 point of failures', runs.length - count('failures'), runs.length, { least: 95 });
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
      for (const check of evidenceByMinute(scenario, seed)) {
        const verdict = verdictOn(check.evidence);
        if (verdict.decision === 'rollback') return namesRareFamily(verdict) ? check.hurt : Infinity;
      }
      return Infinity;
    });
    hurt.sort((a, b) => a - b);
    const caught = hurt.filter((clients) => clients < 50).length;
    report(`A 1% family ${name}: rolled back and named before 50 are hurt`, caught, hurt.length, { least: 95 });
    console.log(`  clients hurt: median ${hurt[hurt.length >> 1]}, most ${hurt.findLast(Number.isFinite)} where named`);
  }
}

/** Harm just beyond the margin is the hardest to keep from advancing. */
function margin() {
  const runs = seeds(100, 40_000);
  const count = tally(runs, { steps: steady(50, 20, 3000), extraFailures: 0.0052 }, ({ decision }) => ({
    [decision]: true,
  }));
  report('Failures just beyond the margin, ever advance', count('advance'), runs.length, { most: 5 });
}

runParts({ aa, coverage, broken, margin });
