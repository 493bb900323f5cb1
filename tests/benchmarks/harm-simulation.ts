// How soon the verdict stops a break after a long healthy past, and how seldom it stops a healthy month. Seeded.
// `npm run bench -- harm-simulation [PART]… [RUNS [FIRST_SEED]]` runs some of the parts that are listed at the end.
import { monthOf, runBreak, runHealthy, type Trial } from '../support/harm/runs.ts';
import { rollOut } from '../support/model-rollout.ts';

const args = process.argv.slice(2);
const [runsAsked, firstSeed = 1] = args.filter((arg) => /^\d+$/.test(arg)).map(Number);
const seeds = (runs: number) => Array.from({ length: runsAsked ?? runs }, (_, run) => firstSeed + run);
const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1];
const sumOf = <T>(all: T[], of: (one: T) => unknown) => all.reduce((sum, one) => sum + Number(of(one)), 0);

function outcome(isMet: boolean) {
  if (!isMet) process.exitCode = 1;
  return isMet ? 'met' : 'MISSED';
}

type Trials = Record<string, Omit<Trial, 'percent'>>;
const total = { visitsPerMinute: 20, retrying: 0.7, most: 30 };
const partial = { visitsPerMinute: 500, retrying: 0.7, share: 0.03, most: 100 };

/** Each of these is to be rolled back in time in 19 runs of 20. */
const withTargets: Trials = {
  'All reject': { ...total, outcome: 'rejected' },
  'All hang up': { ...total, outcome: 'hung_up' },
  'All reject, and none retries': { ...total, outcome: 'rejected', retrying: 0 },
  'All hang up, and none retries': { ...total, outcome: 'hung_up', retrying: 0 },
  "3% of Chrome's JA4 reject": { ...partial, outcome: 'rejected' },
  "3% of Chrome's JA4 hang up": { ...partial, outcome: 'hung_up' },
};
const others: Trials = {
  "3% of Chrome's JA4 pin a key": { ...partial, outcome: 'silent' },
  "3% of Chrome's JA4 reject, and none retries": { ...partial, outcome: 'rejected', retrying: 0, most: 300 },
  'A release of half of Chrome hangs up': {
    ...partial,
    visitsPerMinute: 60,
    outcome: 'hung_up',
    share: 0.5,
    isRelease: true,
  },
};
const closedPopulations: Trials = {
  '40 regulars, of which half of Chrome reject': { ...total, outcome: 'rejected', share: 0.5, population: 40 },
  '5,000 regulars, of which 3% of Chrome reject': { ...partial, outcome: 'rejected', population: 5000 },
};

function breaks(trials: Trials, count: number) {
  for (const [name, trial] of Object.entries(trials)) {
    console.log(name);
    for (const percent of [50, 95, 100]) {
      const runs = seeds(count).map((seed) => runBreak({ ...trial, percent }, seed));
      const hurt = runs.flatMap((run) => (run.outcome === 'rollback' ? run.hurt : []));
      const missed = runs.flatMap((run) => (run.outcome === 'rollback' ? [] : `${run.outcome} with ${run.hurt} hurt`));
      const facts = [
        `${hurt.length} of ${runs.length} rolled back within ${trial.most}`,
        ...(hurt.length > 0 ? [`median ${median(hurt)}, most ${Math.max(...hurt)}`] : []),
        ...missed,
        `${sumOf(runs, (run) => run.lockedOut)} of ${sumOf(runs, (run) => run.retried)} that retried stayed locked out`,
        ...(trials === withTargets ? [outcome(hurt.length >= 0.95 * runs.length)] : []),
      ];
      console.log(`  ${percent}%: ${facts.join('; ')}`);
    }
  }
}

/** Of every four months, one is of a closed population. */
function months(visitsPerDay: number, count: number) {
  const runs = seeds(count).map((seed) => {
    const run = runHealthy(monthOf(visitsPerDay, seed % 4 ? undefined : [40, 300, 1500, 5000][(seed / 4) % 4]), seed);
    const { rollback, claim, invalid, longestHoldMs } = run;
    const harm = rollback && (rollback.recent.findings[0] ?? rollback.arms[0].harm[0]);
    console.log(`Seed ${seed}: ${JSON.stringify({ harm, claim, invalid, longestHoldMs })}`);
    return run;
  });
  const wrong = sumOf(runs, (run) => run.claim || !!run.rollback);
  const mean = (of: (run: (typeof runs)[number]) => number) => Math.round(sumOf(runs, of) / runs.length);
  const holds = runs.map((run) => Math.round(run.longestHoldMs / 60_000));
  console.log(
    `At ${visitsPerDay} visits a day, ${wrong} of ${runs.length} healthy months roll back or claim a difference ` +
      `(target at most 2%: ${outcome(wrong <= 0.02 * runs.length)}); ${sumOf(runs, (run) => !!run.rollback)} roll back, ` +
      `and ${sumOf(runs, (run) => run.invalid)} are ever invalid. Each has about ${mean((run) => run.quickChecks)} quick ` +
      `checks and ${mean((run) => run.verdicts)} verdicts with new records. A month's longest hold is ` +
      `${median(holds)} min at the median, and ${Math.max(...holds)} min at most.`,
  );
}

function pace() {
  for (const hangUps of [0, 0.5]) {
    const clients = median(seeds(40).map((seed) => rollOut({ hangUps }, seed).clients));
    console.log(
      `With ${100 * hangUps}% of retries as second chances, past 50% at ${clients} clients: ${outcome(clients <= 10_500)}`,
    );
  }
}

const parts = {
  break: () => breaks(withTargets, 20),
  'other-breaks': () => breaks(others, 5),
  regulars: () => breaks(closedPopulations, 5),
  month: () => months(40, 100),
  'busy-month': () => months(720, 10),
  pace,
};
for (const [name, run] of Object.entries(parts)) {
  if (args.includes(name) || !args.some((arg) => Object.hasOwn(parts, arg))) run();
}
console.log(`${Math.round(process.cpuUsage().user / 1e6)} s of CPU`);
