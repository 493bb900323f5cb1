import assert from 'node:assert/strict';
import { test } from 'node:test';
import { customNetworksSchema } from '../../../model/config/links.ts';
import { parseYaml } from '../../../model/yaml.ts';
import { networkProfiles, queueBytesOf, resolveNetwork } from '../../../probes/link/profiles.ts';

const custom = (text: string) => parseYaml('f.yaml', text, customNetworksSchema);

test('built-in names are read as people write them', () => {
  assert.equal(resolveNetwork('3G'), networkProfiles['3g']);
  assert.equal(resolveNetwork('fiber'), networkProfiles.fibre);
  assert.equal(resolveNetwork('real'), undefined);
  assert.throws(
    () => resolveNetwork('constructor', custom('dsl: { rtt: 50ms }')),
    /real, fibre, cable, lte, 3g, 2g, dsl/,
  );
});

test('a custom network has every setting', () => {
  const networks = custom(
    'sat: { rtt: 0.6s, rate: 1.5Mbps, up: 384 kbit/s, jitter: 2.5ms, loss: 0.5%, queue: 32kB, tcp: BBR }',
  );
  assert.deepEqual(resolveNetwork('sat', networks), {
    ...{ name: 'sat', rttMs: 600, downKbps: 1500, upKbps: 384 },
    ...{ jitterMs: 2.5, lossPercent: 0.5, queueBytes: 32_000, tcp: 'bbr' },
  });
});

test('settings on the command line get one name whatever their order', () => {
  const profile = resolveNetwork('rate=50kbit, rtt=300ms');
  assert.deepEqual([profile?.name, profile?.rttMs, profile?.upKbps], ['rtt=300ms,rate=50kbit', 300, 50]);
});

for (const [text, message] of [
  ['rtt=300', /rtt must be a time/],
  ['rate=1Mbit', /rtt is missing/],
  ['rtt=1ms,rate=5MBps', /rate must be a rate in bits/],
  ['rtt=1ms,rate=0kbit', /rate must be/],
  ['rtt=1ms,loss=0.01', /loss must be a share/],
  ['rtt=1ms,jitter=2ms', /jitter must not exceed rtt/],
  ['rtt=1ms,queue=100B', /queue must be/],
  ['rtt=1ms,rtt=2ms', /rtt is given twice/],
  ['rtt=1ms,tcp=bbr 2', /tcp must be the name/],
  ['delay=1ms', /delay is none of rtt, rate/],
] as const) {
  test(`${text} is refused`, () => assert.throws(() => resolveNetwork(text), { exitCode: 2, message }));
}

test('a custom network cannot take a built-in name', () => {
  assert.throws(() => custom('LTE: { rtt: 1ms }'), /built-in network/);
  assert.throws(() => custom('"a=b": { rtt: 1ms }'), /must be a name/);
});

test('the default queue holds a round trip', () => {
  assert.deepEqual([networkProfiles.lte, networkProfiles['2g']].map(queueBytesOf), [105_000, 64_000]);
});
