import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { test } from 'node:test';
import { startStore } from '../../support/store.ts';

test("an edge's part and outlook reach handshakes, and are NULL from an edge that does not give them", async (t) => {
  const { admin, reader, stop } = await startStore();
  t.after(stop);
  const line = (address: string, fields: object) => {
    const record = { address, id: randomUUID(), time_us: Date.now() * 1000, source: 'visitor', handshake_us: 900 };
    return { ServiceName: 'firstflight.edge', Body: JSON.stringify({ ...record, ...fields }) };
  };
  await admin.insert('otel_logs', [
    line('192.0.2.1', { edge_us: 250, ecdsa_outlook: 'steered' }),
    line('::ffff:192.0.2.1', {}),
  ]);
  const rows = await reader.rows(
    'SELECT edge_us, ecdsa_outlook, count() OVER (PARTITION BY client_id) AS same_client FROM handshakes ORDER BY edge_us',
  );
  assert.deepEqual(rows, [
    { edge_us: 250, ecdsa_outlook: 'steered', same_client: 2 },
    { edge_us: null, ecdsa_outlook: null, same_client: 2 },
  ]);
});
