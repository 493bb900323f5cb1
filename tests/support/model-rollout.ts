// Rollouts and measurements on the model site, for its benchmark and the quick tests.
import { whoBreaks } from '../../experiment/verdict/breakage.ts';
import { judgeArms } from '../../experiment/verdict/assess.ts';
import { lackAt } from '../../experiment/verdict/needed.ts';
import { isHarmed } from '../../queries/comparison/compare.ts';
import { type ModelSite, modelSite } from './model-site.ts';
import { claimsDifference, decisionOn, defaults, evidenceByMinute } from './simulation.ts';

export type Site = Omit<ModelSite, 'steps'>;
const clientsPerCheck = 500;
/** `rollout.min_clients` under `pace: risk`. */
const leastTreated = 20;

export const evenSplit = (clients: number, perCheck = clientsPerCheck) => [
  { percent: 50, minutes: clients / perCheck, visitsPerMinute: perCheck },
];

/** The overall comparison at each check of an even split. */
export function* overallChecks(site: Site, clients: number, seed: number, perCheck?: number) {
  for (const { evidence } of evidenceByMinute({ ...site, steps: evenSplit(clients, perCheck) }, seed, modelSite, false))
    yield judgeArms(evidence, defaults)[0].comparison.overall;
}

/**
 * Takes the site through 1, 5, 25 and 50%, leaving each stage as soon as the gate of `pace: risk` opens and its
 * treatment has `leastTreated` clients. Without `segments`, only the overall guardrails and the networks' can stop it, so harm gets further.
 */
export function rollOut(site: Site, seed: number, { most = 40_000, segments = false } = {}) {
  const percents = [1, 5, 25, 50, 95];
  const steps = percents.slice(0, -1).map((percent) => ({ ...evenSplit(most)[0], percent }));
  let clients = 0;
  for (const { evidence, hurt } of evidenceByMinute({ ...site, steps }, seed, modelSite, segments)) {
    clients += clientsPerCheck;
    const stage = evidence.stages.at(-1)!;
    const [judged] = judgeArms(evidence, defaults);
    if ([judged.overall, ...judged.segments].some(({ segment }) => isHarmed(segment)))
      return { end: 'rollback', clients, hurt, evidence };
    // With control left out of the split, no time goes into a forecast.
    const lack = lackAt(judged, percents[stage.stage], { treatment: stage.percents!.treatment }, defaults);
    if (lack.size === 0 && stage.clients.treatment >= leastTreated) {
      if (stage.stage === steps.length) return { end: 'past 50%', clients, hurt, evidence };
      steps[stage.stage - 1].minutes = 0;
    }
    if (clients >= most) return { end: 'waiting', clients, hurt, evidence };
  }
  throw new Error('the stages ended before the clients did');
}

/** The clients at an even split by which `speed` says `faster`; Infinity if `most` are not enough. */
export function clientsToFind(site: Site, seed: number, most: number) {
  let clients = 0;
  for (const { speed } of overallChecks(site, most, seed, 1000)) {
    clients += 1000;
    if (speed.kind === 'measured' && speed.finding === 'faster') return clients;
  }
  return Infinity;
}

/** Whether any of 15 checks at a ramp with no effect rolls back or claims a difference, in any segment. */
export function claimsInAa(noise: number, seed: number) {
  const steps = [1, 5, 25, 50, 95].map((percent) => ({ ...evenSplit(3000, 1000)[0], percent }));
  return evidenceByMinute({ noise, steps }, seed, modelSite).some(({ evidence }) =>
    claimsDifference(decisionOn(evidence)),
  );
}

/** Whether the interval of `speed` holds `truthMs` at every check. */
export const covers = (site: Site, truthMs: number, seed: number, clients: number) =>
  overallChecks(site, clients, seed, 1000).every(
    ({ speed }) => speed.kind === 'measured' && speed.change_ms.low <= truthMs && truthMs <= speed.change_ms.high,
  );

/** The clients of a broken 1% that are hurt by the rollback; Infinity unless it confirms their family. */
export function hurtUntilNamed(noise: number, seed: number) {
  const { end, hurt, evidence } = rollOut({ noise, rareBreaks: 'fails' }, seed, { segments: true });
  const [first] = whoBreaks(judgeArms(evidence, defaults));
  return end === 'rollback' && first?.confirmed && first.client_family === 'Opera' ? hurt : Infinity;
}

/** What `speed` estimates, and control's plain p95, in ms: from sorting the same many clients' times in each arm. */
export function truthOf(site: Site, clients = 300_000) {
  const [control, treatment] = [0, 100].map((percent) => {
    const [plain, net] = [[], []] as number[][];
    const steps = [{ percent, minutes: 1, visitsPerMinute: clients }];
    modelSite({ ...site, steps }, 987_654, ({ failed, resumed, us, networkUs }) => {
      if (failed || resumed) return;
      plain.push(us / 1000);
      net.push((us - networkUs) / 1000);
    }).next();
    const at = (times: number[], p: number) => Float64Array.from(times).sort()[Math.floor(p * times.length)];
    return { net: at(net, 0.5), p95: at(plain, 0.95) };
  });
  return { speed: treatment.net - control.net, controlP95: control.p95 };
}

/** A gain of 0.5 ms for near clients, and of 8 ms for those beyond 100 ms, as from fewer bytes on a slow link. */
const farGainMore = (rttUs: number) => (rttUs > 100_000 ? -8000 : -500);

export const coverageSites: Record<string, Site> = {
  'the same gain for all': { shiftUs: -1000 },
  'more gain for far clients': { effectUs: farGainMore },
  'a third of the round trips missing': { effectUs: farGainMore, unmeasured: 1 / 3 },
  'all round trips missing': { effectUs: farGainMore, unmeasured: 1 },
};

/** Each kind of harm at twice its default margin. */
export function twiceTheMargins(noise: number): Record<string, Site> {
  const twiceUs = 200 * truthOf({ noise }, 40_000).controlP95;
  return {
    'locked out': { noise, extraFailures: 0.01 },
    'need a second try': { noise, extraRetries: 0.0205 },
    'no request': { noise, extraSilence: 0.043 },
    'all slower by the same time': { noise, shiftUs: twiceUs },
    'all slower by a fifth': { noise, factor: 1.2 },
    'the farthest 8% slower': { noise, effectUs: (rttUs) => (rttUs > 215_000 ? 1.25 * twiceUs : 0) },
  };
}
