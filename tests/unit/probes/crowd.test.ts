import assert from 'node:assert/strict';
import { test } from 'node:test';
import { drawVisitor, runCrowd, visitorAddress } from '../../../probes/crowd/crowd.ts';
import { ordinaryKinds } from '../../../probes/crowd/kinds.ts';

const indexes = [...Array(70_000).keys()];

test('each visitor has an address of its own in 127.64.0.0/10', () => {
  const addresses = new Set(indexes.map(visitorAddress));
  assert.equal(addresses.size, indexes.length);
  assert.ok([...addresses].every((address) => /^127\.6[45]\.\d+\.[1-9]\d*$/.test(address)));
});

test('kinds come in the shares of their weights, and a few visitors see many pages', () => {
  const cast = indexes.slice(0, 20_000).map((index) => drawVisitor(ordinaryKinds, 1, index));
  const percent = (has: (visitor: (typeof cast)[0]) => boolean) => cast.filter(has).length / 200;
  for (const kind of ordinaryKinds) assert.ok(Math.abs(percent((visitor) => visitor.kind === kind) - kind.weight) < 1);
  assert.ok(Math.abs(percent(({ pages }) => pages === 1) - 75) < 1);
  assert.equal(Math.max(...cast.map(({ pages }) => pages)), 12);
});

test('the crowd visits nothing but IPv4 loopback', async () => {
  const options = { hostname: 'x', roots: { rsa: '', ecdsa: '' }, kinds: [], visitors: 0, visitorsPerSecond: 1 };
  await assert.rejects(runCrowd({ ...options, edge: { host: '::1', port: 1 } }), /only visit an IPv4 loopback/);
});
