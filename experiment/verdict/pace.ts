// How long the stage and the rest of the plan will take, at the site's own traffic. It decides nothing.
import type { PaceName } from '../../model/config/rollout.ts';
import type { Pace, RampForecast } from '../../model/pace.ts';
import type { StageEvidence } from '../../queries/comparison/evidence.ts';
import type { Findings, Observations } from './assess.ts';
import { clientsByStage } from './needed.ts';
import { larger, type Minimums, minimumsAt, type Move, stepOf } from './next.ts';
import { dayMs, isOfRegulars, type Population } from './population.ts';
import { age, count, guardrailTitles } from './words.ts';

/** Less traffic than this gives no rate. */
const fewest = { clients: 20, ms: 5000 };

/** New clients a day. Until the stage is old enough to tell, each of the newest stages' clients is taken for new. */
function newClientsPerDay(stages: readonly StageEvidence[], population: Population | undefined): number | null {
  const perDay = (clients: number, ms: number): number => Number(((clients / ms) * dayMs).toPrecision(2));
  if (population && population.clients >= fewest.clients) return perDay(population.newClients, population.windowMs);
  let [clients, ms] = [0, 0];
  for (const stage of stages.toReversed()) {
    if (ms >= dayMs) break;
    clients += Object.values(stage.clients).reduce((sum, own) => sum + own, 0);
    ms += Math.max(0, stage.toMs - stage.fromMs);
  }
  return clients < fewest.clients || ms < fewest.ms ? null : perDay(clients, ms);
}

export function timeFor(clients: number | null, perDay: number | null): number | null {
  return clients === 0 ? 0 : clients === null || !perDay ? null : Math.ceil((clients / perDay) * dayMs);
}

/** A stage on a site of regulars ends after a day, if its clients have not come sooner. `hadMs` is its age. */
function atMostADay(ms: number | null, population: Population | undefined, hadMs: number): number | null {
  return isOfRegulars(population) ? Math.min(ms ?? Infinity, Math.max(0, dayMs - hadMs)) : ms;
}

function forecastOf(rule: PaceName, findings: Findings, observed: Observations, perDay: number | null): RampForecast {
  const { status, progress, population } = findings;
  const { percent: now } = stepOf(findings, status.plan);
  const ahead: Minimums[] = [
    ...(now > 0 ? [minimumsAt(status.plan, now, { ms: progress.ms, clients: progress.clients ?? 0 })] : []),
    ...status.plan.stages.flatMap(({ percent }) => (percent > now ? minimumsAt(status.plan, percent) : [])),
  ];
  const planned = ahead.map(({ percent, ms, clients }) => ({
    percent,
    leastClients: Math.max(clients, ((perDay ?? 0) * ms) / dayMs),
  }));
  const needed = clientsByStage(observed.evidence, status.arm, planned, rule, observed.settings);
  const stages = ahead.map(({ percent, ms, clients: least }, index) => {
    const clients = percent < 100 ? larger(needed[index]!, least) : 0;
    const hadMs = percent === now ? (population?.observedMs ?? 0) : 0;
    return { percent, clients, ms: larger(atMostADay(timeFor(clients, perDay), population, hadMs), ms) };
  });
  const isKnown = stages.every(({ ms }) => ms !== null);
  return { ms: isKnown ? stages.reduce((sum, { ms }) => sum + ms!, 0) : null, stages };
}

type Wait = Pick<Pace, 'reasons' | 'more_clients_needed' | 'wait_ms'>;

function waitOf(move: Extract<Move, { isReported: true }>, findings: Findings, pace: Omit<Pace, keyof Wait>): Wait {
  const { open, least } = move;
  const { population, status } = findings;
  const perDay = pace.clients_per_day;
  // Before both arms have clients, control's alone say what it will take.
  const clients = larger(move.clients() ?? (pace.forecast[pace.rule].stages[0]!.clients || null), least.clients);
  const goal = pace.next_percent === null ? 'The end of the last stage' : `The step to ${pace.next_percent}%`;
  const titles = open.map((name) => guardrailTitles[name].toLowerCase()).join(', ');
  const cause = open.length > 0 ? `to settle ${titles}` : `for its minimum in ${status.arm}`;
  const forClientsMs = timeFor(clients, perDay);
  const wait = (reason: string, ms: number | null): Wait => ({
    reasons: [reason],
    more_clients_needed: clients,
    wait_ms: larger(ms, least.ms),
  });

  if (clients !== 0 && isOfRegulars(population)) {
    const leftMs = dayMs - population.observedMs;
    if (leftMs <= 0)
      return wait(`${goal} is not taken: hardly any new clients come, and these look worse: ${titles}.`, null);
    if (leftMs < (forClientsMs ?? Infinity))
      return wait(
        `Nearly all clients are regulars. ${goal} waits ${age(leftMs)} more, for a whole day of them.`,
        leftMs,
      );
  }
  if (clients === null) return wait(`${goal} needs more clients, ${cause}. Too few have come to say how many.`, null);
  if (forClientsMs !== null && forClientsMs <= least.ms)
    return wait(`This stage has ${age(Math.max(1000, least.ms))} left of its minimum time.`, 0);
  const time = forClientsMs === null ? '' : `: about ${age(forClientsMs)} at ${count(perDay!)} new clients a day`;
  return wait(`${goal} needs about ${count(clients)} more clients, ${cause}${time}.`, forClientsMs);
}

/** `obstacles` say why the move is a rollback, a withdrawal or a hold. */
export function paceOf(findings: Findings, move: Move, observed: Observations, obstacles: readonly string[]): Pace {
  const { plan } = findings.status;
  const perDay = newClientsPerDay(observed.evidence.stages, findings.population);
  let forecast: Pace['forecast'] | undefined;
  const pace = {
    rule: plan.pace,
    next_percent: stepOf(findings, plan).nextPercent ?? null,
    ready: move.kind === 'advance',
    clients_per_day: perDay,
    // It costs more than the decision, and the guard and the metrics never read it.
    get forecast(): Pace['forecast'] {
      const at = (rule: PaceName): RampForecast => forecastOf(rule, findings, observed, perDay);
      return (forecast ??= { risk: at('risk'), strict: at('strict') });
    },
  };
  if (move.kind === 'advance' || move.kind === 'complete')
    return Object.assign(pace, { reasons: [], more_clients_needed: 0, wait_ms: 0 });
  if (move.kind === 'wait' && move.isReported) return Object.assign(pace, waitOf(move, findings, pace));
  const reasons =
    move.kind === 'wait' ? ['No edge has reported from this stage yet. If that lasts, see its status.'] : obstacles;
  return Object.assign(pace, { reasons, more_clients_needed: null, wait_ms: null });
}

/** How long the whole ramp would take at each pace; undefined while the traffic does not tell. */
export function comparePaces(pace: Pick<Pace, 'forecast' | 'clients_per_day'>): string | undefined {
  const [{ risk, strict }, perDay] = [pace.forecast, pace.clients_per_day];
  if (risk.ms === null || strict.ms === null || perDay === null) return undefined;
  return (
    `At ${count(perDay)} new clients a day, the rest of the ramp takes about ${age(strict.ms)} with rollout.pace: strict, ` +
    `and about ${age(risk.ms)} with rollout.pace: risk.`
  );
}
