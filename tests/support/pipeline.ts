// An edge, a collector and a store as a site would run them, for benchmarks of what they cost.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { runLoad } from '../../bench/load/runner.ts';
import { loadGenerator } from '../../infra/tools/bench.ts';
import { connectStore } from '../../store/connect.ts';
import { merged } from './config.ts';
import { startUp } from './stack.ts';
import { toolbox } from './tools.ts';

export const outcome = (met: boolean) => (met ? 'met' : ((process.exitCode = 1), 'MISSED'));

/** The highest value in each third of a run. */
export function peaksByThird(values: readonly number[]) {
  const third = Math.ceil(values.length / 3);
  return [0, 1, 2].map((part) => Math.max(...values.slice(part * third, (part + 1) * third)));
}

/** From such as `rollout.guard_interval=1m`. */
function settingOf(text: string) {
  const [path, value] = text.split('=');
  return path.split('.').reduceRight((inner, key) => ({ [key]: inner }), parse(value));
}

/** Both arms serve P-256, the edge's cheapest work, and the guard compares them. All else is the default, or in `settings`. */
export async function startPipeline(settings: readonly string[] = []) {
  const generator = await toolbox.ensure(loadGenerator);
  const arm = { certificates: ['ecdsa'] };
  const stack = await startUp(
    settings.map(settingOf).reduce((all, one) => merged(all, one), {
      collector: { batch_interval: undefined },
      experiment: { arms: { control: arm, treatment: arm } },
      rollout: { guard: true },
    }),
    { only: 'edge,collector,store' },
  );
  const store = connectStore(stack.config, process.env, 'admin');
  const { pid, processes } = await stack.status();
  const pids: [string, number][] = [...processes.map(({ name, pid }) => [name, pid]), ['up', pid]];
  const stat = (pid: number) => readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').map(Number);
  const each = (read: (fields: number[]) => number) =>
    Object.fromEntries(pids.map(([name, pid]) => [name, read(stat(pid))]));
  const one = async (sql: string) => Object.values((await store.rows<object>(sql))[0])[0] as number;
  return {
    stack,
    store,
    one,
    cpuSeconds: () => each((fields) => (fields[11] + fields[12]) / 100),
    writtenBytes: () =>
      Object.fromEntries(
        pids.map(([name, pid]) => [
          name,
          Number(/^write_bytes: (\d+)/m.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))[1]),
        ]),
      ),
    memoryMb: () => each((fields) => Math.round((fields[21] * 4096) / 1e6)),
    arrived: () => one('SELECT sum(records) FROM arrivals'),
    /** How old the newest row is. */
    lagSeconds: () =>
      one('SELECT (toUnixTimestamp64Milli(now64(3)) - toUnixTimestamp64Milli(max(newest))) / 1000 FROM arrivals'),
    /** Full handshakes with one request each, as fast as the machine goes. */
    load: (limits: { connections: number; durationMs: number }) =>
      runLoad(generator, {
        ...limits,
        address: stack.endpoints.edge,
        serverName: 'shop.example.com',
        concurrency: 16,
        groups: ['X25519'],
        sources: { count: 60_000 },
        path: '/bytes/0',
        headers: {
          'user-agent':
            'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/156.0.0.0 Safari/537.36',
        },
      }),
    stop: () => store.close().then(stack.stop),
  };
}
