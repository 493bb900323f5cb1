// `compare` in real browsers, through the real stack. Arguments: one of the parts below, and then that part's own.
// Without any, all run, which takes about an hour.
import { readdirSync, readFileSync } from 'node:fs';
import { formatTable } from '../../infra/table.ts';
import { parsePartialConfig } from '../../model/config/index.ts';
import { planOf } from '../../probes/agent/plan.ts';
import { Prober } from '../../probes/agent/prober.ts';
import { median } from '../../probes/agent/summary.ts';
import { resolveNetwork } from '../../probes/link/profiles.ts';
import { formatBrowserCells, intervalText } from '../../queries/browsers/format.ts';
import { pageMeasures } from '../../queries/browsers/cell.ts';
import { scratchDir } from '../support/basics.ts';
import { labChain, writeChain } from '../support/certs.ts';
import { noises, seeded, simulatePairs } from '../support/pairs.ts';
import { browsersOf, startHttpsSite } from '../support/probes.ts';
import { startUp } from '../support/stack.ts';
import { toolbox } from '../support/tools.ts';

function judge(text: string, isMet: boolean) {
  console.log(`${isMet ? 'met   ' : 'MISSED'} ${text}`);
  if (!isMet) process.exitCode = 1;
}

async function withStack(overrides: object, work) {
  const stack = await startUp({ collector: { batch_interval: undefined }, ...overrides });
  const compare = async (...flags: string[]) => {
    const { stdout, stderr } = await stack.cli(['compare', '--json', ...flags], { timeoutMs: 3_600_000 });
    if (stdout === '') throw new Error(stderr);
    const result = JSON.parse(stdout);
    for (const warning of result.warnings) console.log(warning);
    return result.cells;
  };
  await work(compare, stack).finally(() => stack.stop());
}

const sameArms = { experiment: { arms: { treatment: { certificates: ['rsa'] } } } };

/** The CPU time in ms that each of this process's browsers' processes has used, with its kind. */
function browserCpu() {
  const used = new Map<number, { kind: string; ms: number }>();
  const drivers = readdirSync('/proc/self/task').flatMap(
    (task) => readFileSync(`/proc/self/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
  );
  for (const pid of [...drivers.map(Number), ...browsersOf(process.pid).processes.map(({ pid }) => pid)]) {
    try {
      const command = readFileSync(`/proc/${pid}/cmdline`, 'utf8');
      // User and system time, its own and that of the children that have ended.
      const ticks = readFileSync(`/proc/${pid}/stat`, 'utf8')
        .replace(/^.*\) /, '')
        .split(' ')
        .slice(11, 15);
      const type = /--utility-sub-type=(\w+)|--type=([\w-]+)|-contentproc/.exec(command);
      const kind = command.includes('worker-main') ? 'Puppeteer' : type ? (type[1] ?? type[2] ?? 'content') : 'main';
      used.set(pid, { kind: kind === 'zygote' ? 'renderer' : kind, ms: 10 * ticks.reduce((a, b) => a + Number(b), 0) });
    } catch {
      // It has ended.
    }
  }
  return [...used.values()];
}

const parts = {
  /** The interval on simulated timings, looking after each of 300 pairs. */
  simulation(runs = '1000') {
    const rows = Object.entries(noises).map(([name, noise]) => {
      const random = seeded(11);
      const results = Array.from({ length: Number(runs) }, () => simulatePairs(random, noise, 0, 300));
      return [name, results.filter(({ missed }) => missed).length] as const;
    });
    console.log(formatTable(['noise', `A/A runs of ${runs} that ever claimed a difference`], rows));
    judge(
      'at most 5% / 3, give or take chance',
      rows.every(([, missed]) => missed <= Number(runs) * 0.025),
    );
  },

  /** Both arms serve the same certificate, so every claimed difference is false. */
  aa: (runs = '20', networks = 'fibre', maxTime = '16s') =>
    withStack(sameArms, async (compare, stack) => {
      const results = [];
      // A run with too few pairs for an interval cannot claim anything, so another is made in its place.
      const hasEnough = () => results.filter(({ answered }) => answered).length >= Number(runs);
      while (!hasEnough() && results.length < 2 * Number(runs)) {
        const cells = await compare('--network', networks, '--max-time', maxTime);
        const changes = cells.flatMap((cell) => pageMeasures.map((measure) => cell[measure]));
        const claims = changes.some(({ finding }) => ['faster', 'slower'].includes(finding));
        results.push({ claims, answered: changes.every(({ kind }) => kind === 'measured') });
        console.log(`run ${results.length}: ${cells.map(({ pairs }) => pairs)} pairs${claims ? ', a difference' : ''}`);
      }
      // All runs' pairs together would show a bias that is too small for one run.
      console.log((await stack.cli(['query', 'compare-browsers'])).stdout);
      const [claimed, answered] = ['claims', 'answered'].map((key) => results.filter((result) => result[key]).length);
      const text = `${claimed} of the ${answered} runs that had every interval claimed a difference in any time`;
      judge(`${text}; the target is a tenth at most`, claimed <= answered / 10 && hasEnough());
    }),

  /** On a slow link the change should be the time that the bytes saved take to send. */
  bytes: (maxTime = '5m') =>
    withStack({}, async (compare, stack) => {
      const networks = ['--network', '2g', '--network', 'rtt=300ms,rate=200kbit'];
      const cells = await compare('--browser', 'chromium,firefox', ...networks, '--max-time', maxTime);
      const sent = await stack.sql(`SELECT browser, p.network AS network,
          medianExactIf(handshake_bytes_sent, h.arm = 'treatment') - medianExactIf(handshake_bytes_sent, h.arm = 'control') AS bytes
        FROM handshakes h JOIN page_loads p ON p.connection_id = h.connection_id GROUP BY ALL`);
      console.log(formatBrowserCells(cells));
      for (const { browser, network, pairs, tls } of cells) {
        const bytes = Number(sent.find((row) => row.browser === browser && row.network === network).bytes);
        const predictedMs = (bytes * 8) / resolveNetwork(network).downKbps;
        const ratio = tls.change_ms?.estimate / predictedMs;
        const measured = tls.change_ms ? `${intervalText(tls.change_ms)} ms` : tls.reason;
        const text = `${browser} on ${network}, ${pairs} pairs: ${measured}; ${bytes} bytes predict ${predictedMs.toFixed(1)}`;
        judge(`${text}, ratio ${ratio.toFixed(2)}; the target is within 15%`, Math.abs(ratio - 1) <= 0.15);
      }
    }),

  /** An A/A of the schedule: the same handshakes, made one at a time and side by side, in alternating runs. */
  beside: (rounds = '2', maxTime = '5m') =>
    withStack(sameArms, async (compare, stack) => {
      const flags = ['--network', '3g', '--precision', '60s', '--max-time', maxTime];
      for (let round = 0; round < Number(rounds); round++) {
        for (const mode of round % 2 ? ['beside', 'serial'] : ['serial', 'beside']) {
          await compare(...flags, '--region', mode, ...(mode === 'serial' ? ['--serial'] : []));
        }
      }
      const rows = await stack.sql(`SELECT network, region, toUInt32(count()) AS visits,
          arrayMap(us -> round(us / 1000, 1), quantilesExactInclusive(0.25, 0.5, 0.75)(assumeNotNull(tls_us))) AS ms
        FROM page_loads WHERE tls_us IS NOT NULL GROUP BY ALL ORDER BY network, region DESC`);
      const header = ['network', 'schedule', 'visits', 'TLS p25, ms', 'p50', 'p75'];
      console.log(
        formatTable(
          header,
          rows.map((row) => [row.network, row.region, row.visits, ...row.ms]),
        ),
      );
      for (const [network, [serial, beside]] of Map.groupBy(rows, (row) => row.network)) {
        const shiftMs = beside.ms[1] - serial.ms[1];
        judge(
          `side by side moves the median on ${network} by ${shiftMs.toFixed(1)} ms; the target is 1`,
          Math.abs(shiftMs) <= 1,
        );
      }
    }),

  /** Two browsers on three networks, to ±1 ms. */
  precision: (maxTime = '10m') =>
    withStack({}, async (compare) => {
      const started = performance.now();
      const cells = await compare('--browser', 'chromium,firefox', '--max-time', maxTime);
      const seconds = Math.round((performance.now() - started) / 1000);
      console.log(formatBrowserCells(cells));
      const precise = cells.filter(({ stopped_by }) => stopped_by === 'precision').length;
      judge(
        `${precise} of 6 rows reached ±1 ms in ${seconds} s; the target is all in 600`,
        precise === 6 && seconds <= 600,
      );
    }),

  /** The mobile test of Kumar et al.: RSA-2048 against P-256 under a P-384 root, on LTE and a slow phone. */
  async phone(maxTime = '8m', browsers = 'chromium,firefox') {
    const { chain, key } = writeChain(scratchDir(), await labChain('ECDSA-P256', { root: 'ECDSA-P384' }));
    await withStack({ certificates: { ecdsa: { chain, key } } }, async (compare) => {
      const flags = ['--browser', browsers, '--network', 'lte', '--device', 'slow-phone'];
      console.log(formatBrowserCells(await compare(...flags, '--max-time', maxTime)));
    });
  },

  /** Where the time of a one-page visit goes, on loopback. */
  async visit(visits = '20', browsers = 'chromium,firefox') {
    const site = await startHttpsSite();
    for (const browser of browsers.split(',')) {
      const probes = { target: site.url, trust: site.rootFile, browsers: browser };
      const plan = planOf(parsePartialConfig(JSON.stringify({ probes }), 'firstflight.yaml'), process.env, undefined);
      const context = { env: process.env, toolbox, signal: new AbortController().signal, progress: console.error };
      const prober = await Prober.start({ ...plan, isComparison: true }, context);
      await Array.fromAsync(prober.run(2));
      const before = browserCpu();
      const made = await Array.fromAsync(prober.run(Number(visits)));
      const after = browserCpu();
      await prober.stop();
      const total = (sample, kind) => sample.reduce((sum, it) => sum + (it.kind === kind ? it.ms : 0), 0);
      const cpu = [...new Set(after.map(({ kind }) => kind))].map(
        (kind) => `${kind} ${Math.round((total(after, kind) - total(before, kind)) / made.length)}`,
      );
      const [wholeMs, loadMs] = [(it) => it.durationMs, (it) => it.pages[0].load_us / 1000].map((of) =>
        median(made.map(of)),
      );
      console.log(
        `${browser}: a visit takes ${wholeMs} ms, of which the page loads for ${loadMs}. CPU ms: ${cpu.join(', ')}`,
      );
    }
    site.stop();
  },
};

const [asked, ...args] = process.argv.slice(2);
if (asked !== undefined && !Object.hasOwn(parts, asked))
  throw new Error(`the parts are ${Object.keys(parts).join(', ')}`);
for (const name of asked === undefined ? Object.keys(parts) : [asked]) await parts[name](...args);
