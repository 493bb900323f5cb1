import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parseTime, withParsedTimes } from '../../../model/time.ts';
import { parseRange } from '../../../queries/scope.ts';

const now = Date.parse('2026-03-10T00:00:00Z');
const read = (input: string) => parseTime(input, now)?.toISOString();

test('times are ages or ISO 8601, in UTC unless they say otherwise', () => {
  assert.equal(read('36h'), '2026-03-08T12:00:00.000Z');
  assert.equal(read(' now'), '2026-03-10T00:00:00.000Z');
  assert.equal(read('2026-03-01'), '2026-03-01T00:00:00.000Z');
  for (const zone of ['', 'Z', 'z', ' Z', 'UTC', ' utc'])
    assert.equal(read(`2026-03-01 12:30:05.25${zone}`), '2026-03-01T12:30:05.250Z', zone);
  for (const zone of ['+02', '+0200', '+02:00', ' +02:00'])
    assert.equal(read(`2026-03-01T12:30${zone}`), '2026-03-01T10:30:00.000Z', zone);
  assert.equal(read('2026-03-01T22:30-03:30'), '2026-03-02T02:00:00.000Z');
  for (const bad of [
    '2026-02-30',
    '01/02/2026',
    '24',
    '',
    'soon',
    '2026-13-01',
    '2026-03-01T25:00',
    '2026-03-01 12:00+2',
  ])
    assert.equal(read(bad), undefined, bad);
});

test('an offset that is typed into a URL keeps its plus', () => {
  const from = new URL('http://localhost/?from=2026-03-01T12:00+01:00').searchParams.get('from')!;
  assert.deepEqual(parseRange(from, undefined, now).from, new Date('2026-03-01T11:00Z'));
});

test('a time before or after all rows is moved to where the store can take it', () => {
  assert.deepEqual(['1900-01-01', '99999w', '9999-12-31'].map(read), [
    '1970-01-01T00:00:00.000Z',
    '1970-01-01T00:00:00.000Z',
    '2100-01-01T00:00:00.000Z',
  ]);
});

test("a statement's times are parsed, unless ClickHouse reads them itself", () => {
  const sql =
    "SELECT {a:DateTime64(3, 'UTC')}, {b:DateTime}, {c:String}, {d:DateTime64(6)}, {e:DateTime}, {f:DateTime}";
  const kept = { c: '24h', d: '2026-03-01 12:00:00.000001', e: '0' };
  assert.deepEqual(withParsedTimes(sql, { a: '2026-03-01T12:00+02', b: '2026-03-01 10:00 UTC', ...kept }), {
    a: '1772359200.000',
    b: '1772359200',
    ...kept,
  });
});
