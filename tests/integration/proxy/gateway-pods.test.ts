// What `rollout abort` makes of the reports that a Gateway's pods have left in the store.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { after, test } from 'node:test';
import { confirmPods } from '../../../app/gateway/pods.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { embeddedPassword } from '../../../store/login.ts';
import { gatewayConfig } from '../../support/gateway/site.ts';
import { startStore } from '../../support/store.ts';

const store = await startStore();
after(store.stop);

test('an abort is not confirmed while a pod that was splitting has long been silent', async () => {
  const report = (edge: string, minutesAgo: number, decision: number, treatment: number) => ({
    time: new Date(Date.now() - minutesAgo * 60_000).toISOString(),
    edge,
    type: 'heartbeat',
    id: randomUUID(),
    payload: JSON.stringify({
      experiment: 'ecdsa-rollout',
      decision,
      percents: { control: 100 - treatment, treatment },
    }),
  });
  await store.admin.insert('events', [report('live', 0, 2, 0), report('silent', 60, 1, 50), report('idle', 60, 0, 0)]);
  const login = { url: store.url, user: 'admin', password_env: 'PASSWORD' };
  const env = { PASSWORD: embeddedPassword(store.config, 'admin').reveal() };
  const confirm = (retired_edges: string[]) => {
    const text = JSON.stringify({ ...gatewayConfig, store: login, verdict: { retired_edges } });
    return confirmPods(parseConfig(text, store.config.file), env, {
      stage: 2,
      percents: { control: 100, treatment: 0 },
    });
  };
  const { confirmed, total, reasons } = await confirm([]);
  assert.deepEqual([confirmed, total], [1, 2]);
  assert.match(reasons.join(), /^Pod silent: Its sidecar does not report/);
  assert.deepEqual(await confirm(['silent']), { confirmed: 1, total: 1, reasons: [] });
});
