// Rollouts and measurements on the model site.
import { judgeArms } from '../../experiment/verdict/decide.ts';
import { lackAt } from '../../experiment/verdict/needed.ts';
import { isHarmed } from '../../queries/comparison/compare.ts';
import { type ModelSite, modelSite } from './model-site.ts';
import { defaults, looks } from './simulation.ts';

export type Site = Omit<ModelSite, 'steps'>;
const clientsPerLook = 500;
/** `rollout.min_clients` under `pace: risk`. */
const leastTreated = 20;

export const evenSplit = (clients: number, perLook = clientsPerLook) => [
  { percent: 50, minutes: clients / perLook, visitsPerMinute: perLook },
];

/** The overall comparison at each look of an even split. */
export function* overallLooks(site: Site, clients: number, seed: number, perLook?: number) {
  for (const { evidence } of looks({ ...site, steps: evenSplit(clients, perLook) }, seed, modelSite, false))
    yield judgeArms(evidence, defaults)[0].comparison.overall;
}

/**
 * Takes the site through 1, 5, 25 and 50%, leaving each stage as soon as the gate of `pace: risk` opens and its
 * treatment has `leastTreated` clients. Without `segments`, only the overall guardrails can stop it, so harm gets further.
 */
export function rollOut(site: Site, seed: number, { most = 40_000, segments = false } = {}) {
  const percents = [1, 5, 25, 50, 95];
  const steps = percents.slice(0, -1).map((percent) => ({ ...evenSplit(most)[0], percent }));
  let clients = 0;
  for (const { evidence, hurt } of looks({ ...site, steps }, seed, modelSite, segments)) {
    clients += clientsPerLook;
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

/** What `speed` and the plain p95 estimate, in ms: from sorting the same many clients' times in each arm. */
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
  return { speed: treatment.net - control.net, p95: treatment.p95 - control.p95, controlP95: control.p95 };
}

/** A gain of 0.5 ms for near clients, and of 8 ms for those beyond 100 ms, as from fewer bytes on a slow link. */
export const farGainMore = (rttUs: number) => (rttUs > 100_000 ? -8000 : -500);

/** Each kind of harm at twice its default margin. */
export function twiceTheMargins(noise: number): Record<string, Site> {
  const twiceUs = 200 * truthOf({ noise }, 100_000).controlP95;
  return {
    'locked out': { noise, extraFailures: 0.01 },
    'need a second try': { noise, extraRetries: 0.0205 },
    'no request': { noise, extraSilence: 0.043 },
    'all slower by the same time': { noise, shiftUs: twiceUs },
    'all slower by a fifth': { noise, factor: 1.2 },
    'the farthest 8% slower': { noise, effectUs: (rttUs) => (rttUs > 215_000 ? 1.25 * twiceUs : 0) },
  };
}
