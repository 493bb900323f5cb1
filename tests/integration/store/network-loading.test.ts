// A replicated table drops blocks that it has seen, and a replica may be behind. Neither may leave the labels short.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { loadNetworks } from '../../../store/naming/networks.ts';
import { mmdbOf } from '../../support/mmdb.ts';
import { connectionRow, startStore } from '../../support/store.ts';

const networks = { labels: 'labels.csv', asn: 'asn.csv', country: 'country.mmdb' };
const { admin, reader, config, dir, stop } = await startStore({ networks });
after(stop);

function load(kind: keyof typeof networks, content: string | Buffer, store = admin) {
  writeFileSync(join(dir, networks[kind]), content);
  return loadNetworks(store, config, {}, kind);
}

async function valueFor(column: string, address: string) {
  const row = connectionRow({ address });
  await admin.insert('connections_in', [row]);
  const sql = `SELECT ${column} AS value FROM handshakes WHERE connection_id = {connection_id:UUID}`;
  return (await reader.rows<any>(sql, { connection_id: row.connection_id }))[0].value;
}

test('a file that comes back after another is loaded again, though the table has seen its rows', async () => {
  await admin.run('ALTER TABLE network_prefixes MODIFY SETTING non_replicated_deduplication_window = 100');
  for (const label of ['A', 'B', 'A']) {
    await load('labels', `10.0.0.0/8,${label}`);
    // Waits for the deletion of the version before, too.
    await admin.run("ALTER TABLE network_prefixes DELETE WHERE value = 'none' SETTINGS mutations_sync = 1");
    assert.equal(await valueFor('network_label', '::ffff:10.0.0.1'), label);
  }
});

test('networks that have not all arrived are not used, and those loaded before stay', async () => {
  await load('asn', '10.0.0.0,10.0.0.5,1');
  const behind = { ...admin, insert: (table, rows) => admin.insert(table, rows.slice(1)) };
  await assert.rejects(load('asn', '10.0.0.0,10.0.0.5,2', behind), /some of the networks have not arrived/);
  assert.equal(await valueFor('asn', '::ffff:10.0.0.1'), 1);
  await load('asn', '10.0.0.0,10.0.0.5,2');
  assert.deepEqual([await valueFor('asn', '::ffff:10.0.0.1'), await valueFor('asn', '::ffff:10.0.0.6')], [2, null]);
});

test('an .mmdb file gives the country of both families of address', async () => {
  await load('country', mmdbOf({ '10.0.0.0/8': { country_code: 'DE' }, '2001:db8::/32': { country_code: 'FR' } }));
  assert.equal(await valueFor('country', '::ffff:10.1.1.1'), 'DE');
  assert.equal(await valueFor('country', '2001:db8::1'), 'FR');
});
