import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as tick } from 'node:timers/promises';
import { parseConfig } from '../../../model/config/index.ts';
import { setupOf } from '../../../probes/agent/setup.ts';
import { CellRun } from '../../../probes/compare/cell.ts';
import { exitCodeOf, formatComparison } from '../../../probes/compare/report.ts';
import { runInTurns } from '../../../probes/compare/schedule.ts';
import { BrowserPace, Turns } from '../../../probes/compare/turns.ts';
import { scratchDir } from '../../support/basics.ts';
import { writeConfig } from '../../support/config.ts';

const paceIn = (turns: Turns) => new BrowserPace(turns, async () => {}, 2);

/** Runs a cell whose visits take the TLS times, in ms for each page, that `answer` gives. A string is a failure. */
async function runCell(
  answer,
  { arms = ['control', 'treatment'], journeys = ['page'], lanes = 1, ...given }: any = {},
) {
  const plan: any = {
    settings: { browsers: ['chromium'], region: 'local', verification: 'cold' },
    target: 'https://shop.example.com/',
    entrances: arms.map((arm) => ({ arm })),
    journeys: journeys.map((name) => ({ name })),
  };
  const stop = new AbortController();
  let round = 0;
  const prober: any = {
    async *run(_, [journey]) {
      round++;
      for (const arm of arms) {
        const given = answer({ arm, round, journey, stop });
        if (stop.signal.aborted) return;
        const error = typeof given === 'string' ? given : undefined;
        const pages = (error ? [900] : given).map((ms) => ({
          tls_us: ms * 1e3,
          first_response_us: ms * 2e3,
          load_us: ms * 1e4,
        }));
        yield { arm, pages, error, durationMs: 1 };
      }
    },
  };
  const goal = { precisionMs: 1, maxTimeMs: 60_000, ...given };
  const cell = new CellRun(plan, Array(lanes).fill({ prober, pace: paceIn(new Turns()) }), goal);
  const endMs = performance.now() + goal.maxTimeMs;
  await runInTurns([[cell]], { endMs, signal: stop.signal, onVisit() {}, warn: assert.fail });
  return cell.results() as any[];
}

test('a cell stops at the precision, or at the time limit with no answer', async () => {
  // One stalled visit spoils the interval until fourteen pairs can spare it.
  const answer = ({ arm, round }) => [arm === 'control' ? 20 : round === 3 ? 300 : 15];
  const [cell] = await runCell(answer);
  assert.deepEqual(
    [cell.pairs, cell.stopped_by, cell.tls.change_ms.high, exitCodeOf([cell])],
    [14, 'precision', -5, 0],
  );
  const late = await runCell(answer, { maxTimeMs: 0 });
  assert.deepEqual(
    [late[0].pairs, late[0].stopped_by, late[0].tls.kind, exitCodeOf(late)],
    [1, 'max_time', 'no_answer', 3],
  );
  assert.match(
    formatComparison(late, { precisionMs: 1 }),
    /no answer yet: 1 of the 10 pairs[^]*Time ran out before ±1 ms/,
  );
  const [patient] = await runCell(answer, { maxTimeMs: 0, leastRounds: 12 });
  assert.deepEqual([patient.pairs, patient.stopped_by], [12, 'max_time']);
  const [doubled] = await runCell(({ arm }) => [arm === 'control' ? 20 : 15], { lanes: 2 });
  assert.deepEqual([doubled.pairs, doubled.stopped_by, doubled.tls.change_ms.high], [10, 'precision', -5]);
});

test('an interruption keeps the whole pairs', async () => {
  const [cell] = await runCell(({ arm, round, stop }) => {
    if (round === 12 && arm === 'treatment') stop.abort();
    return [arm === 'control' ? 50 : 50 + round];
  });
  assert.deepEqual([cell.pairs, cell.stopped_by, cell.tls.finding], [11, 'interrupted', 'slower']);
});

test('failed visits are counted and never timed, and an arm that always fails holds up no other', async () => {
  const answer = ({ arm, round }) => (arm === 'broken' || (arm === 'flaky' && round % 2) ? 'refused' : [10]);
  const cells = await runCell(answer, { arms: ['control', 'flaky', 'broken'] });
  assert.deepEqual(
    cells.map((cell) => [cell.arm, cell.pairs, cell.failed_visits.treatment, cell.stopped_by, cell.tls.treatment_ms]),
    [
      ['flaky', 10, 10, 'precision', 10],
      ['broken', 0, 20, 'failures', undefined],
    ],
  );
  assert.equal(exitCodeOf(cells), 1);
  assert.match(formatComparison(cells, { precisionMs: 1 }), /FAILED 20× chromium real, broken: refused/);
  const [alone] = await runCell(answer, { arms: ['control', 'broken'] });
  assert.deepEqual([alone.failed_visits, alone.stopped_by], [{ control: 0, treatment: 5 }, 'failures']);
});

test('each journey gets its pairs, and resumed pages dilute the gain', async () => {
  const later = { cart: 2, bank: 7 };
  const answer = ({ arm, journey }) => [arm === 'control' ? 10 : 8, ...Array(later[journey]).fill(5)];
  const [cell] = await runCell(answer, { journeys: ['cart', 'bank'] });
  assert.deepEqual([cell.pairs, cell.tls.change_percent.estimate], [20, -20]);
  assert.deepEqual(
    cell.journeys.map(({ journey, pairs, tls, load }) => [
      journey,
      pairs,
      tls.change_percent.estimate,
      load.control_ms,
    ]),
    [
      ['bank', 10, -4.444, 450],
      ['cart', 10, -10, 200],
    ],
  );
});

test('tabs change together, a walk has the machine to itself, and none is kept from its turn', async () => {
  const turns = new Turns();
  const started = new Map<string, () => void>();
  for (const name of ['tabChange 1', 'tabChange 2', 'walk 1', 'tabChange 3', 'walk 2', 'tabChange 4'])
    void turns.take(name.split(' ')[0] as any).then((end) => started.set(name, end));
  const newAfter = async (...ended: string[]) => {
    const before = started.size;
    for (const name of ended) started.get(name)();
    await tick();
    return [...started.keys()].slice(before);
  };
  assert.deepEqual(await newAfter(), ['tabChange 1', 'tabChange 2']);
  assert.deepEqual(await newAfter('tabChange 1', 'tabChange 1'), []);
  assert.deepEqual(await newAfter('tabChange 2'), ['walk 1']);
  assert.deepEqual(await newAfter('walk 1'), ['tabChange 3', 'tabChange 4']);
  assert.deepEqual(await newAfter('tabChange 3', 'tabChange 4'), ['walk 2']);
});

test('a walk lets others work once the slowest arm is through its handshake', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout', 'Date'] });
  async function keptForMs(...tlsMs: number[]) {
    const turns = new Turns();
    const pace = paceIn(turns);
    for (const [arm, ms] of tlsMs.entries()) {
      await pace.walk(async () => {});
      pace.learn({ arm: `${arm}`, pages: [{ time_ms: Date.now() + 10, connect_us: 300e3, tls_us: ms * 1e3 } as any] });
    }
    void pace.walk(() => new Promise((resolve) => setTimeout(resolve, 5000)));
    const began = Date.now();
    let kept;
    void paceIn(turns).tabChange(async () => (kept = Date.now() - began));
    for (await tick(); kept === undefined; await tick()) t.mock.timers.tick(10);
    return kept;
  }
  assert.deepEqual([await keptForMs(460, 300), await keptForMs(300, 460)], [830, 830]);
  assert.deepEqual([await keptForMs(300), await keptForMs(300, NaN)], [5000, 5000]);
});

test('groups take turns, one that overruns owes the time, and only its own cells run side by side', async (t) => {
  const log = [];
  let nowMs = 0;
  t.mock.method(performance, 'now', () => nowMs);
  const cell = (name: string, needs: number, takesMs = 1000): any => ({
    rounds: 0,
    isRunning: true,
    async run({ rounds }) {
      nowMs += takesMs;
      log.push(name);
      await tick();
      log.push('.');
      this.isRunning = (this.rounds += rounds) < needs;
    },
  });
  await runInTurns([[cell('a', 18)], [cell('b', 6)], [cell('x', 12), cell('y', 6)], []], {} as any);
  assert.equal(log.join(''), 'a.b.xy..a.x.a.');
  await runInTurns([[cell('s', 12, 70_000)], [cell('f', 30)]], {} as any);
  assert.match(log.join(''), /s\.(f\.){4}s\.f\.$/);
});

test("an arm's setup names the key that browsers get, and the settings that the config gives it", () => {
  const pq = { certificates: ['rsa'], percent: 0, tls: { groups: ['X25519MLKEM768'], certificate_compression: true } };
  const config = parseConfig(writeConfig(scratchDir(), { experiment: { arms: { pq } } }), 'firstflight.yaml');
  const setup = (arm: string, key_type = 'ECDSA-P256', names = ['shop.example.com']) => {
    const certificates = [
      { name: 'rsa', key_type: 'RSA-2048', names: ['shop.example.com'] },
      { name: 'ecdsa', key_type, names },
    ];
    return setupOf(arm, config, { edge: { certificates } } as any);
  };
  assert.deepEqual(
    [setup('control'), setup('treatment'), setup('pq'), setup('treatment', 'ECDSA-P521')],
    ['RSA-2048', 'ECDSA-P256', 'RSA-2048, X25519MLKEM768, compressed', 'RSA-2048 or ECDSA-P521'],
  );
  assert.equal(setup('treatment', 'ECDSA-P256', ['*.example.com']), 'RSA-2048');
  assert.equal(setupOf('control', config, undefined), undefined);
});
