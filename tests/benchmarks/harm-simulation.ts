// How soon the verdict stops a break after a long healthy past, and how seldom it stops a healthy month. Seeded.
// `npm run bench -- harm-simulation [break|month] [every-minute] [RUNS [FIRST_SEED]]` runs a part of it.
import { decide, judgeArms } from '../../experiment/verdict/decide.ts';
import { recordsPerLook } from '../../experiment/verdict/recent/sample.ts';
import { undecided } from '../../experiment/verdict/state.ts';
import { recordsPerSpan } from '../../queries/rollups/plan.ts';
import { breakAt, month, runAa, startMs } from '../support/harm/runs.ts';
import { samplerOf } from '../support/harm/sampler.ts';
import { liveOut } from '../support/harm/site.ts';
import { rollupsOf } from '../support/harm/spans.ts';
import { defaults } from '../support/simulation.ts';

const args = process.argv.slice(2);
const [runsAsked, firstSeed = 1] = args.filter((arg) => /^\d+$/.test(arg)).map(Number);
const seeds = (runs: number) => Array.from({ length: runsAsked ?? runs }, (_, run) => firstSeed + run);

function outcome(isMet: boolean) {
  if (!isMet) process.exitCode = 1;
  return isMet ? 'met' : 'MISSED';
}

function breaks() {
  const stages = [{ percent: 50, minutes: 2700 }, ...[50, 95, 100].map((percent) => ({ percent, minutes: 300 }))];
  const site = liveOut({ stages, visitsPerMinute: 500, outages: 0, scans: 8 }, 1, startMs);
  const [rollups, sampler] = [rollupsOf(site, recordsPerSpan, false), samplerOf(site, recordsPerLook.guard)];
  let builtMs = startMs;
  for (const { stage, percents, fromMs } of site.stages.slice(1)) {
    while (builtMs <= fromMs) rollups.build((builtMs += 60_000));
    // The averages stay as they were before the break, which leaves all the work to the change detector.
    const evidence = rollups.evidence();
    const arms = judgeArms(evidence, defaults);
    const past = site.visits.findLast(({ ms, hopeless }) => ms < fromMs && hopeless).client.index;
    const kinds = rollups.spans().map(({ kind }) => kind);
    console.log(`About ${past} clients in ${kinds.join(', ')}: ${decide(evidence, arms, [], defaults).decision}`);

    for (const [fate, share, step, target] of [
      ['rejected', undefined, 7, 30],
      ['hung_up', undefined, 7, 30],
      ['rejected', 0.03, 24, 100],
      ['hung_up', 0.03, 24, 100],
    ] as const) {
      const runs = seeds(fate === 'rejected' ? 100 : 40).map((seed) => {
        let advanced = 0;
        for (const { hurt, recent } of breakAt(site, sampler, { stage, fate, share, step, most: 2 * target }, seed)) {
          const situation = { standing: undecided, recent, faults: [], holds: [], notes: [] };
          const { decision } = decide(evidence, arms, [], defaults, situation);
          if (decision === 'rollback') return { hurt, advanced };
          if (decision === 'advance') advanced = hurt;
        }
        return { hurt: Infinity, advanced };
      });
      const hurt = runs.map((run) => run.hurt).sort((a, b) => a - b);
      const inTime = hurt.filter((clients) => clients < target).length;
      console.log(
        `  At ${percents.treatment}%, ${share ? "3% of Chrome's JA4" : 'all'} ${fate}: rolled back before ${target} are hurt ` +
          `in ${inTime} of ${runs.length} (median ${hurt[runs.length >> 1]}, most ${hurt.at(-1)}); ` +
          `${runs.filter((run) => run.advanced > 0).length} say advance with ${step} hurt, and ` +
          `${runs.filter((run) => run.advanced > step).length} later: ${outcome(inTime >= 0.95 * runs.length)}`,
      );
    }
  }
}

function months() {
  const runs: ReturnType<typeof runAa>[] = [];
  const total = (of: (run: (typeof runs)[number]) => unknown) => runs.reduce((sum, run) => sum + Number(of(run)), 0);
  const mean = (of: Parameters<typeof total>[0]) => Math.round(total(of) / runs.length);
  const wrong = () => total(({ averages, recent }) => averages.claim || averages.harm || !!recent.harm);
  for (const seed of seeds(1000)) {
    runs.push(runAa(month, seed, args.includes('every-minute')));
    const { harm } = runs.at(-1).recent;
    if (harm) console.log(`Seed ${seed} rolls back:`, JSON.stringify(harm.findings[0]));
    if (runs.length % 50 > 0 && runs.length < seeds(1000).length) continue;
    console.log(
      `${wrong()} of ${runs.length} A/A months roll back or claim a difference (the detector ` +
        `${total((run) => !!run.recent.harm)}, a guardrail ${total((run) => run.averages.harm)}, a claim ` +
        `${total((run) => run.averages.claim)}); ${total((run) => run.averages.invalid)} are ever invalid`,
    );
  }
  console.log(
    `Each has about ${mean((run) => run.clients)} clients, ${mean((run) => run.averages.looks)} looks at the averages ` +
      `and ${mean((run) => run.recent.looks)} by the detector. Target at most 5%: ${outcome(wrong() <= 0.05 * runs.length)}`,
  );
}

for (const [name, run] of Object.entries({ break: breaks, month: months })) {
  if (args.includes(name) || !args.some((arg) => arg === 'break' || arg === 'month')) run();
}
console.log(`${Math.round(process.cpuUsage().user / 1e6)} s of CPU`);
