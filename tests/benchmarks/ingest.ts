// What the pipeline costs beside Envoy, at the highest rate of P-256 connections that this machine gives.
// Argument: the minutes to run, 2 by default. 30 is the soak test.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectStore } from '../../store/connect.ts';
import { loadGenerator } from '../../infra/tools/bench.ts';
import { runLoad } from '../../bench/load/runner.ts';
import { eventually } from '../support/basics.ts';
import { expectRollups } from '../support/rollups.ts';
import { startUp } from '../support/stack.ts';
import { toolbox } from '../support/tools.ts';

const minutes = Number(process.argv[2] ?? 2);
const generator = await toolbox.ensure(loadGenerator);
const stack = await startUp(
  { collector: { batch_interval: undefined }, experiment: { arms: { treatment: { percent: 100 } } } },
  { only: 'edge,collector,store' },
);
const store = connectStore(stack.config, process.env, 'admin');
const pids = Object.fromEntries((await stack.status()).processes.map(({ name, pid }) => [name, pid]));

const stat = (pid: number) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').map(Number);
const each = (read: (fields: number[]) => number) =>
  Object.fromEntries(Object.entries(pids).map(([name, pid]) => [name, read(stat(pid))]));
const cpuSeconds = () => each((fields) => (fields[11] + fields[12]) / 100);
const memoryMb = () => each((fields) => Math.round((fields[21] * 4096) / 1e6));
const one = async (sql: string) => Object.values((await store.rows<any>(sql))[0])[0] as number;
const verdict = (met: boolean) => (met ? 'met' : ((process.exitCode = 1), 'MISSED'));
const shareOfEnvoy = (from, to) => (to.collector - from.collector + to.store - from.store) / (to.edge - from.edge);

try {
  const idleFrom = cpuSeconds();
  await sleep(10_000);
  const from = cpuSeconds();
  console.log(
    `Idle: collector and store use ${((from.collector + from.store - idleFrom.collector - idleFrom.store) * 10).toFixed(1)}% of a core`,
  );

  const samples = [];
  let loading = true;
  const sampling = (async () => {
    for (await sleep(10_000); loading; await sleep(10_000)) {
      samples.push({
        ...memoryMb(),
        lag: await one(
          'SELECT (toUnixTimestamp64Milli(now64(3)) - toUnixTimestamp64Milli(max(newest))) / 1000 FROM arrivals',
        ),
      });
      if (samples.length % 18 === 0)
        console.error(`${(100 * shareOfEnvoy(from, cpuSeconds())).toFixed(1)}% so far`, samples.at(-1));
    }
  })();
  const load = await runLoad(generator, {
    address: stack.endpoints.edge,
    serverName: 'shop.example.com',
    connections: 50_000_000,
    durationMs: minutes * 60_000,
    concurrency: 16,
    groups: ['X25519'],
    sources: { count: 60_000 },
    path: '/bytes/0',
    headers: {
      'user-agent':
        'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36',
    },
  });
  loading = false;
  await eventually(async () => {
    if ((await one('SELECT sum(records) FROM arrivals')) < load.connections) throw new Error('records are missing');
  });
  const to = cpuSeconds();
  await sampling;

  const micros = (name: string) => ((to[name] - from[name]) * 1e6) / load.connections;
  const share = shareOfEnvoy(from, to);
  console.log(
    `${load.connections} connections in ${minutes} min, ${Math.round(load.fetches_per_s)} a second, ${load.connections - load.completed} failed`,
  );
  console.log(
    `CPU for each, in µs: ${Object.keys(pids)
      .map((name) => `${name} ${micros(name).toFixed(0)}`)
      .join(', ')}`,
  );
  console.log(`Collector and store are ${(share * 100).toFixed(1)}% of Envoy; at most 15%: ${verdict(share <= 0.15)}`);

  const rows = await one("SELECT count() FROM handshakes WHERE cert_key = 'ECDSA-P256'");
  console.log(`The store has ${rows} rows; exactly as many: ${verdict(rows === load.connections)}`);
  await expectRollups(stack, load.connections, 600_000);
  console.log('The rollups have exactly as many: met');
  await store.run('OPTIMIZE TABLE connections');
  const bytes =
    (await one('SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = currentDatabase()')) / rows;
  console.log(`${bytes.toFixed(1)} bytes on disk for each, all tables; at most 50: ${verdict(bytes <= 50)}`);

  const third = Math.ceil(samples.length / 3);
  for (const name of [...Object.keys(pids), 'lag']) {
    const peaks = [0, 1, 2].map((part) =>
      Math.max(...samples.slice(part * third, (part + 1) * third).map((sample) => sample[name])),
    );
    console.log(
      `Peak ${name === 'lag' ? 'lag in s' : `memory of ${name} in MB`}, by third of the run: ${peaks.join(', ')}`,
    );
  }
} finally {
  await store.close();
  await stack.stop();
}
