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
  distribution: ['traffic', {}, 'over-time'],
  'distribution-filtered': ['traffic', { client_family: 'Safari', network: '10-40ms' }, 'over-time'],
  'distribution-7d': ['traffic', { from: '7d' }, 'over-time'],
  clients: ['clients', {}, 'compare-by-client'],
  'clients-7d': ['clients', { from: '7d' }, 'compare-by-client'],
  networks: ['networks', {}, 'compare-by-network'],
  grid: ['grid', {}, 'compare-by-client-and-network'],
} as const;

async function seconds(work: () => Promise<unknown>) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

const { admin, config, traffic, stop } = await openBigStore();
const picked = process.argv.slice(2).filter((name) => name in cases);
const scans = new Map<string, number>();
try {
  console.log(`${traffic.rows.toLocaleString('en-US')} rows over ${traffic.days} days`);
  for (const [name, [view, filters, query]] of Object.entries(cases)) {
    if (picked.length > 0 && !picked.includes(name)) continue;
    const load = () => seconds(() => views[view]({ admin, config, env: process.env }, filters));
    const [, fast] = [await load(), await load(), await load()].sort((a, b) => a - b);
    const key = JSON.stringify([query, filters]);
    if (!scans.has(key))
      scans.set(key, await seconds(() => admin.rows(namedQuery(query).sql, parametersOf(scopeOf(config, filters)))));
    const ratio = scans.get(key) / fast;
    const outcome = ratio >= target ? 'met' : 'MISSED';
    console.log(
      `${name.padEnd(22)} ${fast.toFixed(2)} s, exact ${scans.get(key).toFixed(1)} s: ${ratio.toFixed(1)}× (${target}×: ${outcome})`,
    );
    if (ratio < target) process.exitCode = 1;
  }
} finally {
  await stop();
}
