// What `speed` and `pace: risk` need on the model site, at each level of noise. Seeded, so every run prints the same.
// `npm run bench -- model-site [pace|power|aa|coverage|harm]… [RUNS]` runs a part, or another number of runs.
import { whoBreaks } from '../../experiment/verdict/breakage.ts';
import { judgeArms } from '../../experiment/verdict/decide.ts';
import { clientsByStage } from '../../experiment/verdict/needed.ts';
import {
  evenSplit,
  farGainMore,
  overallLooks,
  rollOut,
  type Site,
  truthOf,
  twiceTheMargins,
} from '../support/model-rollout.ts';
import { modelSite, noiseLevels } from '../support/model-site.ts';
import { claimsDifference, defaults, looks, verdictOn } from '../support/simulation.ts';
import { report, runParts, seeds } from '../support/scoring.ts';

const isAsGiven = (noise: number) => noise === noiseLevels['as given'];
const count = (value: number | null) => value?.toLocaleString('en-US') ?? 'unknown';

function pace(noise: number, name: string) {
  const sizes = seeds(200, 1000)
    .map((seed) => rollOut({ noise, shiftUs: -1000 }, seed))
    .map(({ end, clients }) => (end === 'past 50%' ? clients : Infinity))
    .sort((a, b) => a - b);
  const quick = sizes.filter((size) => size <= 20_000).length;
  report(`${name}: past 50% within 20,000 clients`, quick, sizes.length, { least: 90 });
  console.log(`  median ${count(sizes[sizes.length >> 1])}, 90% by ${count(sizes[Math.ceil(0.9 * sizes.length) - 1])}`);
  const steps = [{ percent: 0, minutes: 1, visitsPerMinute: 50_000 }];
  const { evidence } = looks({ noise, steps }, 1, modelSite).next().value;
  const stages = [1, 5, 25, 50, 95].map((percent) => ({ percent }));
  for (const pace of ['risk', 'strict'] as const)
    console.log(
      `  forecast at 0%, ${pace}: ${clientsByStage(evidence, 'treatment', stages, pace, defaults).map(count).join('; ')}`,
    );
}

function power(noise: number, name: string) {
  const runs = seeds(100, 2000).map((seed) => {
    let [clients, plain] = [0, false];
    for (const { speed, latency } of overallLooks({ noise, shiftUs: -1000 }, 60_000, seed, 1000)) {
      clients += 1000;
      plain ||= latency.full.p50.kind === 'measured' && latency.full.p50.finding === 'faster';
      if (speed.kind === 'measured' && speed.finding === 'faster') return { clients, plain };
    }
    return { clients: Infinity, plain };
  });
  const sizes = runs.map(({ clients }) => clients).sort((a, b) => a - b);
  const found = sizes.filter((size) => size <= 10_000).length;
  report(
    `${name}: a gain of 1 ms found within 10,000 clients`,
    found,
    runs.length,
    isAsGiven(noise) ? { least: 80 } : undefined,
  );
  console.log(
    `  80% by ${count(sizes[Math.ceil(0.8 * sizes.length) - 1])}; the plain median had it by then in ${runs.filter(({ plain }) => plain).length}`,
  );
}

function aa(noise: number, name: string) {
  const steps = [1, 5, 25, 50, 95].map((percent) => ({ ...evenSplit(3000, 1000)[0], percent }));
  const runs = seeds(100, 3000 + 1000 * noise);
  const claims = runs.filter((seed) =>
    looks({ noise, steps }, seed, modelSite).some(({ evidence }) => claimsDifference(verdictOn(evidence))),
  );
  report(`${name}: A/A, a rollback or any claimed difference`, claims.length, runs.length, { most: 5 });
}

function coverage(noise: number, name: string) {
  const sites: Record<string, Site> = {
    'the same gain for all': { shiftUs: -1000 },
    'far clients gain more': { effectUs: farGainMore },
    'a third of the round trips missing': { effectUs: farGainMore, unmeasured: 1 / 3 },
    'all missing': { effectUs: farGainMore, unmeasured: 1 },
  };
  for (const [index, [what, own]] of Object.entries(sites).entries()) {
    const [site, runs] = [{ ...own, noise }, seeds(100, 10_000 * (index + 1) + 1000 * noise)];
    const truth = truthOf(site).speed;
    const covered = runs.filter((seed) =>
      overallLooks(site, 10_000, seed, 1000).every(
        ({ speed }) => speed.kind === 'measured' && speed.change_ms.low <= truth && truth <= speed.change_ms.high,
      ),
    );
    report(`${name}, ${what}: speed covers ${truth.toFixed(2)} ms at every look`, covered.length, runs.length, {
      least: 95,
    });
  }
}

function harm(noise: number, name: string) {
  for (const [index, [what, site]] of Object.entries(twiceTheMargins(noise)).entries()) {
    const ends = seeds(30, 50_000 + 1000 * index + 100 * noise).map(
      (seed) => rollOut(site, seed, { most: 25_000 }).end,
    );
    const those = (end: string) => ends.filter((own) => own === end).length;
    report(`${name}, twice the margin, ${what}: past 50%`, those('past 50%'), ends.length, { most: 0 });
    console.log(`  rolled back within 25,000 clients: ${those('rollback')}`);
  }
  const hurt = seeds(50, 60_000 + 100 * noise).map((seed) => {
    const run = rollOut({ noise, rareBreaks: 'fails' }, seed, { segments: true });
    const [first] = whoBreaks(judgeArms(run.evidence, defaults));
    return run.end === 'rollback' && first?.confirmed && first.client_family === 'Opera' ? run.hurt : Infinity;
  });
  hurt.sort((a, b) => a - b);
  report(`${name}: a broken 1% named before 50 are hurt`, hurt.filter((own) => own < 50).length, hurt.length, {
    least: 95,
  });
  console.log(`  clients hurt: median ${hurt[hurt.length >> 1]}, most ${hurt.at(-1)}`);
}

const atEachNoise = (part: (noise: number, name: string) => void) => () => {
  for (const [name, noise] of Object.entries(noiseLevels)) part(noise, `Noise ${name}`);
};
runParts(Object.fromEntries([pace, power, aa, coverage, harm].map((part) => [part.name, atEachNoise(part)])));
