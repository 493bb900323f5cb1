import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { freePort } from '../../../infra/process/ports.ts';
import { Secret } from '../../../model/secret.ts';
import { sendPageLoads } from '../../../probes/delivery/collector.ts';
import { eventually } from '../../support/basics.ts';
import { startUp } from '../../support/stack.ts';

test('a second backend that is away, with its queue full, does not hold up page loads', async (t) => {
  const forward = { url: `http://127.0.0.1:${await freePort()}` };
  const own = await startUp(
    { collector: { queue_limit: '1MB', token_env: 'TOKEN', forward } },
    { only: 'collector,store', env: { TOKEN: 'a-token-for-this-test-0123456789abcdef' } },
  );
  t.after(() => own.stop());
  const collector = {
    url: `http://${own.endpoints.collector}`,
    token: new Secret('a-token-for-this-test-0123456789abcdef'),
  };
  const page = () =>
    ({ time_ms: Date.now(), source: 'probe', visit_id: randomUUID(), ok: false, error: 'x'.repeat(500) }) as const;
  for (let batch = 0; batch < 6; batch++) await sendPageLoads(collector, Array.from({ length: 500 }, page));
  await eventually(async () => assert.match((await own.status()).warnings.join(), /records were not forwarded/));
  await sendPageLoads(collector, Array.from({ length: 500 }, page));
  await eventually(async () => assert.deepEqual(await own.sql('SELECT count() AS n FROM page_loads'), [{ n: 3500 }]));
});
