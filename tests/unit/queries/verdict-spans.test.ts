import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isDue, isRecountDue, isWorthWaiting } from '../../../queries/rollups/pacing.ts';
import {
  type PlannedSpan,
  planJoin,
  planStage,
  untilClosingMs,
  withoutNewestSpan,
} from '../../../queries/rollups/plan.ts';
import { type BuiltSpan, forever } from '../../../queries/rollups/spans.ts';

const day = 86_400;
const now = 100 * day;
const stage = { experiment: 'e', stage: 1 };
const limits = { nowMs: now * 1000, rawRetentionMs: 30 * day * 1000, recordsPerSpan: 100 };
const minute = (ago: number, records: number, arrivedMs = 0) => ({ minute: now - ago, records, arrivedMs });
const cuts = (plan: PlannedSpan[]) => plan.map(({ span, delivered }) => [span.starts, span.ends, delivered.records]);
const lastBuild = (records: number, build: number, took_ms = 1) => ({
  records,
  build,
  took_ms,
  found: records,
  checked: build,
});
const whole = { format: 1, has_segments: true, isReadable: true };
const built = (plan: PlannedSpan[]): BuiltSpan[] =>
  plan.map(({ span, delivered }) => ({ ...span, ...lastBuild(delivered.records, 10), ...whole }));

test('a stage is cut when a span is full, and late rows do not move the cut', () => {
  const first = planStage(stage, [minute(240, 60), minute(180, 60), minute(60, 5)], [], limits);
  assert.deepEqual(cuts(first), [
    [0, now - 60, 120],
    [now - 60, forever, 5],
  ]);
  const late = planStage(
    stage,
    [minute(300, 500, 20), minute(240, 60), minute(180, 60), minute(60, 5)],
    built(first),
    limits,
  );
  assert.deepEqual(cuts(late), [
    [0, now - 60, 620],
    [now - 60, forever, 5],
  ]);
  assert.deepEqual(
    late.map(({ waitingSinceMs }) => waitingSinceMs),
    [20, undefined],
  );
});

test('a growing span is closed as a piece, and one that only gets late rows is not', () => {
  const minutes = [minute(180, 8), minute(120, 8), minute(60, 8)];
  const first = built(planStage(stage, minutes, [], limits));
  assert.deepEqual(cuts(planStage(stage, [minute(240, 9), ...minutes], first, limits)), [[0, forever, 33]]);
  const grown = planStage(stage, [...minutes, minute(0, 1)], first, limits);
  assert.deepEqual(
    grown.map(({ span }) => span.kind),
    ['piece', 'open'],
  );
  assert.deepEqual(cuts(grown), [
    [0, now - 60, 16],
    [now - 60, forever, 9],
  ]);
});

test('pieces are joined once they make a whole span, unless their rows may have expired', () => {
  const piece = (ago: number, records: number): BuiltSpan => {
    const at = now - ago;
    return {
      ...stage,
      kind: 'piece',
      starts: at,
      ends: at + 60,
      first_minute: at,
      last_minute: at,
      ...lastBuild(records, 1),
      ...whole,
    };
  };
  assert.equal(planJoin([piece(180, 40), piece(120, 40)], limits), undefined);
  const chain = [piece(240, 40), piece(180, 40), piece(120, 40), piece(60, 40)];
  assert.deepEqual(cuts([planJoin(chain, limits)]), [[now - 240, now - 60, 120]]);
  assert.deepEqual(cuts([planJoin(chain, { ...limits, rawRetentionMs: 200_000 })]), [[now - 180, now - 60, 80]]);
});

test("the dashboard's rollups wait for twice the rows, for a pause, or for ten minutes", () => {
  const waits = (records: number, arrivedMs: number, nowMs: number) =>
    isWorthWaiting({ records, arrivedMs }, lastBuild(records > 1e5 ? 1e6 : 15_000, 0), nowMs);
  assert.equal(waits(1.5e6, 99_000, 100_000), true);
  assert.deepEqual(
    [waits(2e6, 99_000, 100_000), waits(1.5e6, 70_000, 100_000), waits(1.5e6, 6e5, 6e5), waits(16_000, 99_000, 1e5)],
    [false, false, false, false],
  );
});

test('second deliveries do not move a cut into what is built', () => {
  const first = built(planStage(stage, [minute(180, 45), minute(120, 45)], [], limits));
  assert.deepEqual(cuts(planStage(stage, [minute(180, 135), minute(120, 45)], first, limits)), [[0, forever, 180]]);
});

test('a minute that was never built has waited since its end, whenever its last row came', () => {
  const last = built(planStage(stage, [minute(900, 1)], [], limits)).map((span) => ({ ...span, build: now * 1000 }));
  const [plan] = planStage(stage, [minute(900, 1), minute(840, 1, now * 1000 - 10)], last, limits);
  assert.equal(plan.waitingSinceMs, (now - 780) * 1000);
});

test('a quiet stage is cut long before its first rows expire', () => {
  assert.equal(planStage(stage, [minute(20 * day, 1), minute(14 * day, 1), minute(12 * day, 1)], [], limits).length, 2);
});

test('a span whose rows may have expired keeps its last build, and new rows start another', () => {
  const old = built(planStage(stage, [minute(40 * day, 7)], [], limits));
  const plan = planStage(stage, [minute(60, 3)], old, limits);
  assert.deepEqual(cuts(plan), [
    [0, now - 40 * day + 60, 7],
    [now - 40 * day + 60, forever, 3],
  ]);
  assert.deepEqual(
    plan.map(({ frozen }) => frozen),
    [true, false],
  );
});

test('a build that ran just after a delivery is repeated once, since it may have missed the rows', () => {
  const delivered = { records: 5, arrivedMs: 1000 };
  const dueAt = (build: number, nowMs: number) => isDue(delivered, lastBuild(5, build), nowMs, true, true);
  assert.deepEqual([dueAt(1001, 2000), dueAt(1001, 30_000), dueAt(30_000, 9e9)], [false, true, false]);
});

test('a slow build rests, and far longer for a trickle into a closed span', () => {
  const last = lastBuild(1e6, 0, 2000);
  const dueAt = (more: number, nowMs: number, open: boolean, paced = true) =>
    isDue({ records: 1e6 + more, arrivedMs: 1 }, last, nowMs, paced, open);
  assert.deepEqual([dueAt(1, 3000, true), dueAt(1, 3000, true, false), dueAt(1, 9000, true)], [false, true, true]);
  assert.deepEqual([dueAt(1, 9000, false), dueAt(5000, 9000, false), dueAt(1, 3e6, false)], [false, true, true]);
});

test('rows are counted again at growing intervals, and only if a build found another number than was delivered', () => {
  const dueAt = (found: number, checked: number, nowMs: number) =>
    isRecountDue({ ...lastBuild(10, 0), found, checked }, nowMs);
  assert.deepEqual([dueAt(10, 0, 9e9), dueAt(7, 0, 59_000), dueAt(7, 0, 60_000)], [false, false, true]);
  assert.deepEqual([dueAt(7, 60_000, 239_000), dueAt(7, 60_000, 240_000)], [false, true]);
});

test('at a piece a minute, each round builds only that piece, and the end is built once rows stop', () => {
  let chain: BuiltSpan[] = [];
  const minutes = [];
  const round = (nowMs: number) => {
    const plan = withoutNewestSpan(planStage(stage, minutes, chain, { ...limits, nowMs }), nowMs);
    const fresh = plan.filter(({ span, built }) => span.ends !== built?.ends);
    chain = built([...plan]);
    return fresh.map(({ span, delivered }) => `${span.kind} ${delivered.records}`);
  };
  const rounds = [240, 180, 120, 60].map((ago) => {
    if (minutes.length > 0) minutes.at(-1).records = 20;
    minutes.push(minute(ago, 11));
    const startMs = (now - ago) * 1000;
    return round(startMs + untilClosingMs(startMs));
  });
  assert.deepEqual(rounds, [['open 11'], ['piece 20'], ['piece 20'], ['piece 20']]);
  assert.deepEqual(round(now * 1000 + 33_000), ['open 11']);
});

test('a round that comes too early to close the last minute builds the end too', () => {
  const minutes = [minute(120, 20), minute(60, 20), minute(0, 5)];
  const first = built(planStage(stage, minutes.slice(0, 1), [], limits));
  const nowMs = now * 1000 + 15_000;
  assert.deepEqual(cuts([...withoutNewestSpan(planStage(stage, minutes, first, { ...limits, nowMs }), nowMs)]), [
    [0, now - 60, 20],
    [now - 60, forever, 25],
  ]);
});
