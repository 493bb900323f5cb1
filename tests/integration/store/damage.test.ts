import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { watchDamage } from '../../../store/damage.ts';
import { eventually } from '../../support/basics.ts';
import { connectionRow, startStore } from '../../support/store.ts';

test('one changed byte in a part is found, though nothing has read it', async (t) => {
  const { admin, stop } = await startStore();
  t.after(stop);
  await admin.insert('connections_in', [connectionRow()]);
  const [{ path }] = await admin.rows<any>("SELECT path FROM system.parts WHERE table = 'connections' AND active");
  const bytes = readFileSync(join(path, 'data.bin'));
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(join(path, 'data.bin'), bytes);
  const watch = watchDamage(admin);
  await eventually(async () => {
    const { parts, problems } = await watch.damage(t.signal);
    assert.equal(parts, 1);
    assert.ok(problems.join().includes(`${path} (connections)`));
  }, 30_000).finally(watch.stop);
});
