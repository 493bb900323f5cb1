// What `speed` and `pace: risk` need on the model site, at each level of noise. Seeded, so every run prints the same.
// `npm run bench -- model-site [pace|power|aa|coverage|harm|broken]… [RUNS]` runs a part, or another number of runs.
import { clientsByStage } from '../../experiment/verdict/needed.ts';
import type { Change, Guardrail, Interval } from '../../model/verdict.ts';
import * as model from '../support/model-rollout.ts';
import { modelSite, noiseLevels } from '../support/model-site.ts';
import { report, runParts, seeds } from '../support/scoring.ts';
import { defaults, evidenceByMinute } from '../support/simulation.ts';

const { claimsInAa, clientsToFind, covers, coverageSites, hurtUntilNamed, overallChecks, rollOut, truthOf } = model;
const count = (value: number | null) => value?.toLocaleString('en-US') ?? 'unknown';
const rank = (values: number[], p: number) => count(values.toSorted((a, b) => a - b)[Math.ceil(p * values.length) - 1]);
const upTo = (most: number, values: number[]) => values.filter((value) => value <= most).length;

function pace(noise: number, name: string) {
  const sizes = seeds(100, 1000)
    .map((seed) => rollOut({ noise, shiftUs: -1000 }, seed))
    .map(({ end, clients }) => (end === 'past 50%' ? clients : Infinity));
  report(`${name}: past 50% within 20,000 clients`, upTo(20_000, sizes), sizes.length, { least: 90 });
  console.log(`  median ${rank(sizes, 0.5)}, 90% by ${rank(sizes, 0.9)}; within 5,000: ${upTo(5000, sizes)}`);
  const steps = [{ percent: 0, minutes: 1, visitsPerMinute: 50_000 }];
  const { evidence } = evidenceByMinute({ noise, steps }, 1, modelSite).next().value;
  const stages = [1, 5, 25, 50, 95].map((percent) => ({ percent }));
  for (const rule of ['risk', 'strict'] as const) {
    const forecast = clientsByStage(evidence, 'treatment', stages, rule, defaults);
    console.log(`  forecast at 0% for each stage, ${rule}: ${forecast.map(count).join('; ')}`);
  }
}

function power(noise: number, name: string) {
  const site = { noise, shiftUs: -1000 };
  const sizes = seeds(100, 2000).map((seed) => clientsToFind(site, seed, 60_000));
  const target = noise === noiseLevels['as given'] ? { least: 80 } : undefined;
  report(`${name}: a gain of 1 ms found within 10,000 clients`, upTo(10_000, sizes), sizes.length, target);
  console.log(`  80% by ${rank(sizes, 0.8)}`);

  const { speed, latency, guardrails } = overallChecks(site, 200_000, 1, 200_000).next().value;
  const times = (wide: Interval, narrow: Interval) =>
    (((wide.high - wide.low) / (narrow.high - narrow.low)) ** 2).toFixed(1);
  const ms = (change: Change) => (change as Extract<Change, { kind: 'measured' }>).change_ms;
  const gain = (one: Guardrail) => (one.kind === 'no_answer' ? one.reason : times(one.unadjusted_change, one.change));
  console.log(
    `  times the clients for as narrow an interval without adjustment: median ${times(ms(latency.full.p50), ms(speed))}, ` +
      `tail ${gain(guardrails.tail_latency)}, failures ${gain(guardrails.failed_handshakes)}`,
  );
}

function aa(noise: number, name: string) {
  const runs = seeds(100, 3000 + 1000 * noise);
  const claims = runs.filter((seed) => claimsInAa(noise, seed));
  report(`${name}: A/A, a rollback or any claimed difference`, claims.length, runs.length, { most: 5 });
}

function coverage(noise: number, name: string) {
  for (const [index, [what, own]] of Object.entries(coverageSites).entries()) {
    const [site, runs] = [{ ...own, noise }, seeds(100, 10_000 * (index + 1) + 1000 * noise)];
    const truth = truthOf(site).speed;
    const covered = runs.filter((seed) => covers(site, truth, seed, 10_000));
    const title = `${name}, ${what}: speed covers ${truth.toFixed(2)} ms at every check`;
    report(title, covered.length, runs.length, { least: 95 });
  }
}

function harm(noise: number, name: string) {
  const cases = [
    ...Object.entries(model.twiceTheMargins(noise)).map(([what, site]) => ({
      what: `twice the margin, ${what}`,
      site,
      most: 0,
    })),
    { what: 'just beyond the margin, all slower by 11%', site: { noise, factor: 1.11 }, most: 5 },
  ];
  for (const [index, { what, site, most }] of cases.entries()) {
    const ends = seeds(20, 50_000 + 1000 * index + 100 * noise).map(
      (seed) => rollOut(site, seed, { most: 25_000 }).end,
    );
    const those = (end: string) => ends.filter((own) => own === end).length;
    report(`${name}, ${what}: past 50%`, those('past 50%'), ends.length, { most });
    console.log(`  rolled back within 25,000 clients: ${those('rollback')}`);
  }
}

function broken(noise: number, name: string) {
  const hurt = seeds(50, 60_000 + 100 * noise).map((seed) => hurtUntilNamed(noise, seed));
  report(`${name}: a broken 1% named before 50 are hurt`, upTo(49, hurt), hurt.length, { least: 95 });
  console.log(`  clients hurt: median ${rank(hurt, 0.5)}, most ${rank(hurt, 1)}`);
}

const atEachNoise = (part: (noise: number, name: string) => void) => () => {
  for (const [name, noise] of Object.entries(noiseLevels)) part(noise, `Noise ${name}`);
};
runParts(Object.fromEntries([pace, power, aa, coverage, harm, broken].map((part) => [part.name, atEachNoise(part)])));
