// Shopping-cart visits in Chromium through the real stack: how many a minute, and what a long run leaves behind.
// Arguments: the number of visits (1000), and a network (real).
import { once } from 'node:events';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { median } from '../../probes/agent/summary.ts';
import { spawnChild } from '../../infra/process/child.ts';
import { eventually } from '../support/basics.ts';
import { launcher } from '../support/cli.ts';
import { browsersOf } from '../support/probes.ts';
import { startUp } from '../support/stack.ts';

const [total, network] = [Number(process.argv[2] ?? 1000), process.argv[3] ?? 'real'];

function attempt<T>(read: () => T): T[] {
  try {
    return [read()];
  } catch {
    return [];
  }
}

const childrenOf = (pid: number): number[] =>
  attempt(() => readdirSync(`/proc/${pid}/task`))
    .flat()
    .flatMap((task) => attempt(() => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? []))
    .flat()
    .map(Number);
const treeOf = (pid: number): number[] => [pid, ...childrenOf(pid).flatMap(treeOf)];
/** Proportional set size counts the pages that processes share once. */
const megabytesOf = (pids: number[]): number =>
  pids
    .flatMap((pid) =>
      attempt(() => Number(/Pss_Anon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))[1])),
    )
    .reduce((sum, kilobytes) => sum + kilobytes / 1024, 0);
const namespacesOf = (pids: (number | string)[]): string[] =>
  pids.flatMap((pid) => attempt(() => readlinkSync(`/proc/${pid}/ns/net`)));

const stack = await startUp();
const flags = ['--journey', 'shopping-cart', '--visits', '50', '--interval', '100ms', '--network', network];
const agent = spawnChild(launcher, ['probe', '--json', '--config', stack.configFile, ...flags], {
  stdio: ['ignore', 'pipe', 'inherit'],
});
const closed = once(agent, 'close');
const samples: { agent: number; all: number }[] = [];
const [pids, namespaces] = [new Set<number>(), new Set<string>()];
let [visits, failed, firstMs, lastMs] = [0, 0, 0, 0];
for await (const line of createInterface(agent.stdout)) {
  lastMs = performance.now();
  firstMs ||= lastMs;
  if (!JSON.parse(line).ok) failed++;
  if (++visits % 10 === 0) {
    const tree = treeOf(agent.pid);
    samples.push({ agent: megabytesOf([agent.pid]), all: megabytesOf(tree) });
    for (const pid of tree) pids.add(pid);
    for (const namespace of namespacesOf(tree)) namespaces.add(namespace);
  }
  if (visits % 100 === 0) console.error(`${visits} visits in ${((lastMs - firstMs) / 1000).toFixed(0)} s`);
  if (visits === total) agent.kill('SIGTERM');
}
await closed;

const counts = `SELECT count() AS pages, countIf(NOT resumed) AS full, countIf(resumed) AS resumptions FROM handshakes
  WHERE connection_id IN (SELECT connection_id FROM page_loads)`;
const stored = await eventually(async () => {
  const [row] = await stack.sql(counts);
  if (row.pages < visits * 3) throw new Error(`only ${row.pages} pages of ${visits} visits are stored`);
  return row;
}).finally(() => stack.stop());

namespaces.delete(namespacesOf(['self'])[0]);
const left = {
  processes: [...pids].filter((pid) => namespacesOf([pid]).length > 0).length,
  profiles: browsersOf(agent.pid).profiles.length,
  namespaces: new Set(namespacesOf(readdirSync('/proc')).filter((namespace) => namespaces.has(namespace))).size,
};
const fifths = (key: 'agent' | 'all'): number[] =>
  [0, 1, 2, 3, 4].map((part) =>
    median(samples.slice((part * samples.length) / 5, ((part + 1) * samples.length) / 5).map((sample) => sample[key])),
  );
const rate = ((visits - 1) / (lastMs - firstMs)) * 60_000;
// The first fifth includes the start, when heaps are still finding their size.
const growth = fifths('all')[4] / fifths('all')[1];
const results: [string, boolean][] = [
  [`${rate.toFixed(0)} visits a minute; the target is 60 on loopback`, rate >= 60 || network !== 'real'],
  [
    `${visits} visits, ${failed} failed: ${stored.full} full + ${stored.resumptions} resumed`,
    failed === 0 && +stored.full === visits && +stored.resumptions === 2 * visits,
  ],
  [
    `memory in MB by fifth of the run: ${fifths('all').join(', ')} (the agent alone: ${fifths('agent').join(', ')}); last / second = ${growth.toFixed(2)}, target 1.10`,
    growth <= 1.1,
  ],
  [
    `left of ${pids.size} processes and ${namespaces.size} namespaces: ${JSON.stringify(left)}`,
    Object.values(left).every((count) => count === 0),
  ],
];
for (const [text, isMet] of results) console.log(`${isMet ? 'met   ' : 'MISSED'} ${text}`);
if (results.some(([, isMet]) => !isMet)) process.exitCode = 1;
