// Each dashboard view against an exact scan that answers the same question, on 100 million rows.
// Arguments pick views by name: the scans take most of the time.
import { scopeOf } from '../../queries/scope-options.ts';
import { views } from '../../app/web/views/index.ts';
import { namedQuery } from '../../queries/named.ts';
import { parametersOf } from '../../queries/scope.ts';
import { openBigStore } from './big-store.ts';

const target = 10;

/** The view, its filters, and one named query that gives part of what it shows. */
const cases = {
  rollout: ['verdict', {}, 'compare-by-client'],
  failures: ['failures', {}, 'over-time'],
  distribution: ['traffic', {}, 'over-time'],
  'distribution-filtered': ['traffic', { client_family: 'Safari', network: '10-40ms' }, 'over-time'],
  'distribution-7d': ['traffic', { from: '7d' }, 'over-time'],
  'distribution-7d-filtered': ['traffic', { from: '7d', client_family: 'Safari' }, 'over-time'],
  'distribution-7d-network': ['traffic', { from: '7d', network: '10-40ms' }, 'over-time'],
  'distribution-7d-country': ['traffic', { from: '7d', country: 'US' }, 'over-time'],
  'distribution-7d-both': ['traffic', { from: '7d', client_family: 'Safari', country: 'US' }, 'over-time'],
  clients: ['clients', {}, 'compare-by-client'],
  'clients-7d': ['clients', { from: '7d' }, 'compare-by-client'],
  networks: ['networks', {}, 'compare-by-network'],
  grid: ['grid', {}, 'compare-by-client-and-network'],
} as const;

const { admin, config, stop } = await openBigStore();
const one = async (sql: string) => Object.values((await admin.rows<object>(sql))[0])[0] as number;

async function cpuSeconds() {
  const { user, system } = process.cpuUsage();
  const sql = "SELECT sum(value) FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')";
  return (user + system + (await one(sql))) / 1e6;
}

/** The time on the clock, and the CPU time of the store and this process, which other work disturbs less. */
async function seconds(work: () => Promise<unknown>) {
  const [cpu, began] = [await cpuSeconds(), performance.now()];
  await work();
  return { clock: (performance.now() - began) / 1000, cpu: (await cpuSeconds()) - cpu };
}

const picked = process.argv.slice(2).filter((name) => name in cases);
const scans = new Map<string, { clock: number; cpu: number }>();
try {
  console.log(`${(await one('SELECT count() FROM connections')).toLocaleString('en-US')} rows`);
  for (const [name, [view, filters, query]] of Object.entries(cases)) {
    if (picked.length > 0 && !picked.includes(name)) continue;
    const load = () => seconds(() => views[view]({ admin, config, env: process.env }, filters));
    const loads = [await load(), await load(), await load()];
    const key = JSON.stringify([query, filters]);
    if (!scans.has(key))
      scans.set(key, await seconds(() => admin.rows(namedQuery(query).sql, parametersOf(scopeOf(config, filters)))));
    const figures = (['clock', 'cpu'] as const).map((kind) => {
      const [fast, exact] = [loads.map((each) => each[kind]).sort((a, b) => a - b)[1], scans.get(key)[kind]];
      if (exact / fast < target) process.exitCode = 1;
      const outcome = exact / fast >= target ? 'met' : 'MISSED';
      return `${kind} ${fast.toFixed(2)} s, exact ${exact.toFixed(1)} s: ${(exact / fast).toFixed(1)}× (${outcome})`;
    });
    console.log(`${name.padEnd(25)} ${figures.join('; ')}`);
  }
} finally {
  await stop();
}
