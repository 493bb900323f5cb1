// What the collector and one store role cost at a rate that this machine's edge cannot give. The edge's own lines are
// recorded, and then written to its spool again as new connections.
// Arguments: records a second, by default ten times the soak's; and the minutes to run, by default 5.
import { randomInt, randomUUID } from 'node:crypto';
import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { layoutOf } from '../../model/layout.ts';
import { eventually } from '../support/basics.ts';
import { outcome, peaksByThird, startPipeline } from '../support/pipeline.ts';
import { expectRollups } from '../support/rollups.ts';

const [rate = 13_000, minutes = 5] = process.argv.slice(2).map(Number);
/** As in the soak, a client comes back after about 45 s. */
const clients = 45 * rate;
const pipeline = await startPipeline();
const { stack, cpuSeconds } = pipeline;
const { spool, edgeLog } = layoutOf(stack.config.data_dir);

async function record() {
  const before = cpuSeconds();
  const { connections } = await pipeline.load({ connections: 10_000, durationMs: 20_000 });
  const envoyUs = ((cpuSeconds().edge - before.edge) * 1e6) / connections;
  // Each line without the three fields that must differ, and without its opening brace.
  const rests = readFileSync(edgeLog, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.stringify({ ...JSON.parse(line), address: undefined, id: undefined, time_us: undefined }))
    .map((line) => line.slice(1));
  return { connections, envoyUs, rests };
}

/** A client always gets the same recorded line, and so stays in its arm. */
function lineAt(timeUs: number, rests: readonly string[]): string {
  const client = randomInt(clients);
  const address = `10.${client >> 16}.${(client >> 8) & 255}.${client & 255}`;
  return `{"address":"${address}","id":"${randomUUID()}","time_us":${timeUs},${rests[client % rests.length]}\n`;
}

try {
  const { connections, envoyUs, rests } = await record();
  await eventually(async () => {
    if ((await pipeline.arrived()) < connections) throw new Error('records are missing');
  });

  const [from, startedMs, total] = [cpuSeconds(), Date.now(), Math.round(rate * minutes * 60)];
  const samples: Record<string, number>[] = [];
  let written = 0;
  const sampling = (async () => {
    for (await sleep(10_000); written < total; await sleep(10_000)) {
      samples.push({ ...pipeline.memoryMb(), lag: await pipeline.lagSeconds() });
      if (samples.length % 3 === 0) console.error(`${written} written`, JSON.stringify(samples.at(-1)));
    }
  })();
  for (; written < total; await sleep(200)) {
    const due = Math.min(total, Math.floor(((Date.now() - startedMs) * rate) / 1000));
    const lines: string[] = [];
    while (written < due) lines.push(lineAt(startedMs * 1000 + Math.round((written++ * 1e6) / rate), rests));
    appendFileSync(join(spool, 'edge-replay.jsonl'), lines.join(''));
  }
  await eventually(async () => {
    if ((await pipeline.arrived()) < connections + total) throw new Error('records are missing');
  }, 600_000);
  const [to, endedMs] = [cpuSeconds(), Date.now()];
  await sampling;

  const micros = (name: string) => ((to[name] - from[name]) * 1e6) / total;
  const share = (micros('collector') + micros('store')) / envoyUs;
  const costs = ['collector', 'store', 'up'].map((name) => `${name} ${micros(name).toFixed(1)}`);
  console.log(`${total} records at ${rate} a second. CPU for each, in µs: ${costs.join(', ')}`);
  console.log(`Collector and store are ${(100 * share).toFixed(1)}% of the ${envoyUs.toFixed(0)} µs that Envoy took`);
  console.log(`At most 10%: ${outcome(share <= 0.1)}`);
  const lags = peaksByThird(samples.map(({ lag }) => lag));
  console.log(`Peak lag in s, by third of the run: ${lags.join(', ')}; under 10 at the end: ${outcome(lags[2] < 10)}`);
  for (const name of ['collector', 'store', 'up'])
    console.log(`Peak memory of ${name} in MB: ${peaksByThird(samples.map((sample) => sample[name])).join(', ')}`);
  const { warnings } = await stack.status();
  console.log(`No job failed: ${outcome(!warnings.some((text) => /job failed|cannot look/.test(text)))}`, warnings);
  await expectRollups(stack, connections + total, 600_000);
  console.log(`The rollups had exactly every record ${((Date.now() - endedMs) / 1000).toFixed(0)} s after the last`);
} finally {
  await pipeline.stop();
}
