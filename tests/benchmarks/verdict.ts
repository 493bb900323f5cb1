// A verdict from the rollups against an exact scan of the same rows: time, memory, agreement, and duplicates.
import { isDeepStrictEqual } from 'node:util';
import { computeVerdict } from '../../experiment/verdict/compute.ts';
import { refreshRollups } from '../../queries/rollups/options.ts';
import { quantiles, type Segment, type Verdict } from '../../model/verdict.ts';
import { handshakesPerClient } from '../../queries/stats/latency.ts';
import { readSpans } from '../../queries/rollups/spans.ts';
import { deliver, experiment } from '../support/traffic.ts';
import { measured } from '../support/verdict.ts';
import { cpuSeconds, peakBytes, reportTarget, timed } from '../support/verdict-cost.ts';
import { openBigStore } from './big-store.ts';

const { admin, config, traffic, stop } = await openBigStore();

/** So that a scan of any size fits in the store's memory. */
const spill = { settings: { max_bytes_before_external_group_by: 3e9 } };
const compared = `experiment = {experiment:String} AND stage = {stage:UInt64} AND source = 'visitor' AND outcome != 'not_tls'`;

interface Part {
  stage: number;
  arm: string;
  size: number;
}

/** The weight of each part in its arm, written out here so that the scan owes nothing to the code under test. */
function weighted<T extends Part>(parts: T[], arm: string): [T, number][] {
  const weightOf = ({ stage }: Part) =>
    1 / parts.filter((part) => part.stage === stage).reduce((sum, { size }) => sum + 1 / size, 0);
  const own = parts.filter((part) => part.arm === arm);
  const total = own.reduce((sum, part) => sum + weightOf(part), 0);
  return own.map((part) => [part, weightOf(part) / total]);
}

type Timings = (Part & { full: boolean; times: number[]; weights: number[] })[];

/** Every microsecond value of `us` among the handshakes that meet `which`, with each client capped over its whole stage. */
function scanTimings(stage: number, us: string, which = 'true') {
  return admin.rows<Timings[0]>(
    `SELECT {stage:UInt64} AS stage, arm, full, sum(weight) AS size, groupArray(us) AS times, groupArray(weight) AS weights
     FROM (
       SELECT arm, toBool(resumed = false) AS full, assumeNotNull(${us}) AS us,
         round(sum(if(made > 0, ${handshakesPerClient} / made, 1)), 4) AS weight
       FROM connections FINAL ANY LEFT JOIN (
         SELECT client_id, count() AS made FROM connections FINAL WHERE ${compared} AND outcome = 'ok'
         GROUP BY client_id HAVING made > ${handshakesPerClient}
       ) AS busy USING client_id
       WHERE ${compared} AND outcome = 'ok' AND ${which} GROUP BY arm, full, us
     ) GROUP BY arm, full`,
    { experiment, stage },
    spill,
  );
}

/**
 * The overall estimates with no bins, spans, sampling or sketches. It works out no segment and no interval, so it does
 * less than the verdict does.
 */
async function exactScan(stages: number[]) {
  const [timings, netTimings]: Timings[] = [[], []];
  const outcomes: (Part & { failed_handshakes: number; no_request: number })[] = [];
  for (const stage of stages) {
    outcomes.push(
      ...(await admin.rows<(typeof outcomes)[0]>(
        `SELECT {stage:UInt64} AS stage, arm, count() AS size, 100 * avg(failed) AS failed_handshakes, 100 * avg(silent) AS no_request
         FROM (
           SELECT arm, avg(outcome = 'failed') AS failed, avg(outcome = 'ok' AND NOT had_request) AS silent
           FROM connections FINAL WHERE ${compared} GROUP BY client_id, arm
         ) GROUP BY arm`,
        { experiment, stage },
        spill,
      )),
    );
    timings.push(...(await scanTimings(stage, 'handshake_us')));
  }
  const netBegan = performance.now();
  for (const stage of stages)
    netTimings.push(...(await scanTimings(stage, 'toInt32(handshake_us - first_rtt_us)', 'NOT resumed')));
  return { timings, netTimings, outcomes, netSeconds: (performance.now() - netBegan) / 1000 };
}

type Scan = Awaited<ReturnType<typeof exactScan>>;

function exactQuantileMs(timings: Timings, arm: string, fullOnly: boolean, p: number) {
  const chosen = timings.filter(({ full }) => full || !fullOnly);
  const parts = [...Map.groupBy(chosen, (part) => `${part.stage} ${part.arm}`).values()].map((own) => ({
    ...own[0],
    own,
    size: own.reduce((sum, { size }) => sum + size, 0),
  }));
  const shareUpTo = (limit: number) => {
    let share = 0;
    for (const [{ own, size }, weight] of weighted(parts, arm)) {
      for (const { times, weights } of own) {
        for (let at = 0; at < times.length; at++) if (times[at] <= limit) share += (weight * weights[at]) / size;
      }
    }
    return share;
  };
  let [low, high] = [-(2 ** 26), 2 ** 26];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (shareUpTo(middle) >= p) high = middle;
    else low = middle + 1;
  }
  return low / 1000;
}

/** Each figure as the verdict has it, and as the scan does. */
function figures({ comparisons: [{ overall, clients }] }: Verdict, scan: Scan, exactClients: Record<string, number>) {
  return (['control', 'treatment'] as const).flatMap((arm) => [
    ...(['full', 'all'] as const).flatMap((kind) =>
      Object.entries(quantiles).map(([name, p]) => {
        const change = overall.latency[kind][name as keyof Segment['latency']['full']];
        const exact = exactQuantileMs(scan.timings, arm, kind === 'full', p);
        return { name: `${arm} ${kind} ${name}`, found: change.kind === 'measured' ? change[`${arm}_ms`] : NaN, exact };
      }),
    ),
    ...(['failed_handshakes', 'no_request'] as const).map((name) => {
      const guardrail = overall.guardrails[name];
      const exact = weighted(scan.outcomes, arm).reduce((sum, [part, weight]) => sum + weight * part[name], 0);
      return { name: `${arm} ${name}`, found: guardrail.kind === 'no_answer' ? NaN : guardrail[arm], exact };
    }),
    { name: `${arm} clients`, found: clients[arm], exact: exactClients[arm] },
  ]);
}

try {
  const verdictNow = () => computeVerdict(admin, config, { experiment });
  const [verdict, cold] = await timed(verdictNow);
  const before = await cpuSeconds(admin);
  const warm = [await timed(verdictNow), await timed(verdictNow)].map(([, seconds]) => seconds);
  const verdictCpu = ((await cpuSeconds(admin)) - before) / warm.length;
  const memory = await peakBytes(admin, verdictNow);
  const beforeScan = await cpuSeconds(admin);
  const [scan, scanSeconds] = await timed(() => exactScan(verdict.stages.map(({ stage }) => stage)));
  const scanCpu = (await cpuSeconds(admin)) - beforeScan;
  const seconds = [cold, ...warm].sort((a, b) => a - b)[1];
  const spans = await readSpans(admin, experiment);
  const builds = spans.reduce((sum, { took_ms }) => sum + took_ms / 1000, 0);
  const rows = spans.reduce((sum, { found }) => sum + found, 0);
  console.log(`${rows.toLocaleString('en-US')} rows in ${spans.length} spans, built in ${builds.toFixed(0)} s`);
  console.log(`Verdict ${seconds.toFixed(2)} s (first ${cold.toFixed(2)} s), exact scan ${scanSeconds.toFixed(1)} s`);
  console.log(`  of which ${scan.netSeconds.toFixed(1)} s for speed`);
  console.log(`CPU time: ${verdictCpu.toFixed(2)} s against ${scanCpu.toFixed(1)} s`);
  reportTarget(`${(scanSeconds / seconds).toFixed(1)} times faster; target 50`, scanSeconds / seconds >= 50);
  reportTarget(`Peak memory of store and command ${(memory / 1e9).toFixed(2)} GB; target under 1`, memory < 1e9);

  const counted = await admin.rows<{ arm: string; clients: number }>(
    'SELECT arm, uniqExact(client_id) AS clients FROM connections GROUP BY arm',
  );
  const exactClients = Object.fromEntries(counted.map(({ arm, clients }) => [arm, clients]));
  const errors = figures(verdict, scan, exactClients).map(({ name, found, exact }) => ({
    name,
    error: 100 * (found / exact - 1),
  }));
  console.log(errors.map(({ name, error }) => `  ${name}: ${error.toFixed(2)}%`).join('\n'));
  const { speed, latency } = verdict.comparisons[0].overall;
  console.log('Change in the median, in ms; the model has -2.56:', measured(latency.full.p50).change_ms);
  const [control, treatment] = ['control', 'treatment'].map((arm) => exactQuantileMs(scan.netTimings, arm, true, 0.5));
  console.log(`Speed, in ms; the scan has ${(treatment - control).toFixed(3)}:`, measured(speed).change_ms);
  const worst = Math.max(...errors.map(({ error }) => Math.abs(error)));
  reportTarget(`Largest difference from the scan ${worst.toFixed(2)}%; target within 1%`, worst <= 1);

  const again = Math.round(rows / 100);
  await deliver(admin, traffic, traffic.rows - again, again);
  const [, rebuild] = await timed(() => refreshRollups(admin, config));
  const rounded = ({ comparisons }: Verdict) =>
    JSON.parse(JSON.stringify(comparisons, (_, value) => (typeof value === 'number' ? value.toPrecision(6) : value)));
  const same = isDeepStrictEqual(rounded(await verdictNow()), rounded(verdict));
  reportTarget(
    `${again.toLocaleString('en-US')} rows delivered twice, rebuilt in ${rebuild.toFixed(1)} s, same verdict`,
    same,
  );
} finally {
  await stop();
}
