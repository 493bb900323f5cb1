// The change detector on made-up counts, where its rules meet.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { detect } from '../../../experiment/verdict/recent/detect.ts';
import {
  histories,
  type History,
  type Outcome,
  outcomes,
  sliceOf,
} from '../../../experiment/verdict/recent/periods.ts';
import { defaults } from '../../support/simulation.ts';

const [minute, hour, day] = [60_000, 3_600_000, 86_400_000];

/** `count` clients, evenly between two ages. */
function clients(count: number, [oldestMs, newestMs]: number[], outcome: Outcome, more: object = {}) {
  const { arm = 'treatment', history = 'stranger' as History, fingerprint = 'browser' } = more as any;
  const codes = { outcomeCode: outcomes.indexOf(outcome), historyCode: histories.indexOf(history) };
  return Array.from({ length: count }, (_, at) => ({
    slice: sliceOf(newestMs + ((oldestMs - newestMs) * at) / count),
    ...{ stage: 1, arm, edge: 'edge-1', network: '', fingerprint, ...codes, visits: 1, clients: 1 },
  }));
}

const served = (percent: number, count: number, ages: number[]) => [
  ...clients((count * percent) / 100, ages, 'served'),
  ...clients((count * (100 - percent)) / 100, ages, 'served', { arm: 'control' }),
];

/** The kind of the weightiest finding. */
function kindAt(percent: number, ...recent: ReturnType<typeof clients>[]) {
  const sample = { newestMs: 100 * day, recent: recent.flat(), past: [], families: new Map() };
  return detect(sample, [{ stage: 1, percents: { control: 100 - percent, treatment: percent } }], defaults).findings[0]
    ?.kind;
}

test('a break of 3% whose victims are new and never retry rolls back once control has shown to be spared', () => {
  const after = (percent: number, victims: number) => {
    const hours = victims / 30 / (percent / 100);
    const visitors = served(percent, 20_000 + 1000 * hours, [(20 + hours) * hour, 0]);
    return kindAt(percent, visitors, clients(victims, [hours * hour, 0], 'rejected'));
  };
  assert.deepEqual([after(50, 60), after(95, 95), after(95, 380)], ['harm', 'suspected', 'harm']);
  // Without control, strangers who reject any certificate would leave the very same records.
  assert.deepEqual([after(100, 90), after(100, 900)], ['suspected', 'suspected']);
});

test('on a small site without control, scans that are days apart hold it no longer than one does', () => {
  const site = served(100, 1200, [30 * day, 0]);
  const scan = (ageMs: number) => clients(40, [ageMs + minute, ageMs], 'rejected', { fingerprint: `scanner ${ageMs}` });
  const earlier = [12, 9, 6, 4, 3, 2].flatMap((days) => scan(days * day));
  assert.equal(kindAt(100, site, earlier), undefined);
  assert.equal(kindAt(100, site, earlier, scan(0)), 'suspected');
  assert.equal(kindAt(100, site, clients(240, [12 * day, 0], 'rejected', { fingerprint: 'release' })), 'suspected');
});

test('of five regulars that keep failing, one may have begun with a hang-up, but most must refuse', () => {
  const lost = (count: number, outcome: Outcome) => clients(count, [2 * hour, hour], outcome, { history: 'lost' });
  const site = served(50, 40, [hour, 0]);
  assert.equal(kindAt(50, site, lost(4, 'rejected'), lost(1, 'hung_up')), 'harm');
  assert.equal(kindAt(50, site, lost(4, 'rejected')), 'suspected');
  assert.equal(kindAt(50, site, lost(2, 'rejected'), lost(3, 'hung_up')), 'suspected');
});

test('in a closed population, ten regulars that keep refusing the arm are harm if they are beyond the margin', () => {
  const lost = (count: number, population: number) =>
    kindAt(50, served(50, population, [hour, 0]), clients(count, [2 * hour, hour], 'rejected', { history: 'lost' }));
  assert.equal(lost(14, 3000), 'harm');
  assert.notEqual(lost(9, 1000), 'harm');
  assert.notEqual(lost(14, 6000), 'harm');
});
