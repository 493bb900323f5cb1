import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { nameClients } from '../../../store/naming/clients.ts';
import { followNetworks } from '../../../store/naming/networks-part.ts';
import { migrate } from '../../../store/schema/migrate.ts';
import { layoutOf } from '../../../model/layout.ts';
import { networkClasses } from '../../../model/network.ts';
import { connectionRow, startStore } from '../../support/store.ts';

const store = await startStore({ networks: { labels: 'labels.csv', asn: ['asn.csv'], country: 'country.csv' } });
after(() => store.stop());
const { admin, reader, config } = store;

const chrome = connectionRow().user_agent;
const firefox = 'Mozilla/5.0 (X11; Linux x86_64; rv:153.0) Gecko/20100101 Firefox/153.0';
const rejected = { outcome: 'failed', had_request: false, user_agent: null };

/** Delivers the rows, names their clients, and gives `columns` of each, in order. */
async function deliver(columns: string, overrides: object[]) {
  const rows = overrides.map((row) => connectionRow(row));
  await admin.insert('connections_in', rows);
  await nameClients(admin);
  const found = await reader.rows<object>(
    `SELECT ${columns} FROM handshakes WHERE has({ids:Array(UUID)}, connection_id)
     ORDER BY indexOf({ids:Array(UUID)}, connection_id)`,
    { ids: rows.map((row) => row.connection_id) },
  );
  return found.map((row) => Object.values(row));
}

const clients = (count: number, subnet: number, row: object) =>
  Array.from({ length: count }, (_, index) => ({ address: `::ffff:10.0.${subnet}.${index}`, ...row }));

test('a row takes its client type from its User-Agent, also when it arrives days late', async () => {
  const time = new Date(Date.now() - 3 * 86_400_000).toISOString();
  assert.deepEqual(
    await deliver('client_family, client_version, os, device, client_inferred', [
      { ja4: 'a' },
      { ja4: 'a', user_agent: firefox, time },
      { ja4: 'b', user_agent: 'curl/8.5.0' },
      { ja4: 'b', user_agent: null },
    ]),
    [
      ['Chrome', '156', 'Linux', 'desktop', false],
      ['Firefox', '153', 'Linux', 'desktop', false],
      ['curl', '8.5', null, 'bot', false],
      [null, null, null, null, false],
    ],
  );
});

test('a row without a request is named by its JA4 only where the clients agree', async () => {
  const found = await deliver('client_family, client_inferred, ja4_family', [
    { ja4: 'clear', ...rejected },
    { ja4: 'mixed', ...rejected },
    { ja4: 'unseen', ...rejected },
    { ja4: null, ...rejected },
    { ja4: 'probed', ...rejected },
    { ja4: 'probed', ...rejected, source: 'probe' },
    // One client that lies about its type, however often it connects.
    ...Array.from({ length: 100 }, () => ({ ja4: 'clear', user_agent: chrome })),
    ...clients(30, 1, { ja4: 'clear', user_agent: firefox }),
    ...clients(8, 2, { ja4: 'mixed', user_agent: firefox }),
    ...clients(2, 3, { ja4: 'mixed', user_agent: chrome }),
    { ja4: 'probed', source: 'probe' },
  ]);
  const unknown = [null, false, null];
  assert.deepEqual(found.slice(0, 7), [
    ['Firefox', true, 'Firefox'],
    ...[unknown, unknown, unknown, unknown],
    ['Chrome', true, 'Chrome'],
    ['Chrome', false, 'Firefox'],
  ]);
});

test('a JA4 stops naming a family once others share it', async () => {
  assert.deepEqual((await deliver('client_family', [{ ja4: 'c', ...rejected }, { ja4: 'c' }]))[0], ['Chrome']);
  const later = [{ ja4: 'c', ...rejected }, ...clients(1, 4, { ja4: 'c', user_agent: firefox })];
  assert.deepEqual((await deliver('client_family', later))[0], [null]);
});

test('a string is parsed once, and one that is long or not UTF-8 is parsed too', async () => {
  await admin.run(`SYSTEM STOP MERGES user_agents`);
  await admin.run(
    `INSERT INTO connections_in (time, connection_id, had_request, edge, user_agent)
     SELECT now64(), generateUUIDv4(), true, 'odd', concat('Odd/1.0 ', unhex('ff'), repeat('x', 9000)) FROM numbers(50)`,
  );
  await nameClients(admin);
  await nameClients(admin);
  assert.deepEqual(await admin.rows(`SELECT count() AS n FROM user_agents WHERE client LIKE 'Odd%'`), [{ n: 1 }]);
  assert.deepEqual(
    await reader.rows(`SELECT DISTINCT client_family, length(user_agent) AS length FROM handshakes WHERE edge = 'odd'`),
    [{ client_family: 'Odd', length: 512 }],
  );
});

test('an upgrade names stored strings again, and the fingerprints that they stand for', async () => {
  const user_agent = 'Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) Mobile/15E148 Instagram 300.0.0.1.1';
  const seen = new Date(Date.now() + 86_400_000).toISOString().slice(0, 10);
  // What the first release had stored of it. Unmerged, that row stays beside the new one.
  await admin.run('SYSTEM STOP MERGES user_agents');
  await admin.run(
    `INSERT INTO user_agents (hash, client, first_seen, seen_until)
     SELECT cityHash64({user_agent:String}), 'Safari\\t\\tiOS\\tmobile', now(), {seen:Date}`,
    { user_agent, seen },
  );
  const time = new Date(Date.now() - 2 * 86_400_000).toISOString();
  await admin.insert('connections_in', [
    connectionRow({ ja4: 'in-app', time, user_agent }),
    connectionRow({ ja4: 'in-app', time, ...rejected }),
  ]);
  await admin.run(
    `INSERT INTO ja4_evidence SELECT 'in-app', 'visitor', 'Safari', 'mobile', {seen:Date}, uniqCombinedState(12)(toUInt64(1))`,
    { seen },
  );
  const later = new Date(Date.now() + 3_600_000).toISOString();
  await admin.insert(
    'client_progress',
    ['user_agents', 'ja4'].map((step) => ({ step, arrived: later })),
  );
  const families = async () => {
    await nameClients(admin);
    const sql = "SELECT client_family FROM handshakes WHERE ja4 = 'in-app' ORDER BY had_request DESC";
    return (await reader.rows<object>(sql)).flatMap(Object.values);
  };
  assert.deepEqual(await families(), ['Safari', null]);

  await admin.run('ALTER TABLE schema_migrations DELETE WHERE version >= 13 SETTINGS mutations_sync = 1');
  await migrate(admin);
  assert.deepEqual(await families(), ['Instagram', 'Instagram']);
});

test('the network class follows the first round trip, and includes its lower bound', async () => {
  const bounds = networkClasses.map((name) => parseInt(name, 10) * 1000);
  const at = (rtts: number[]) =>
    deliver(
      'network',
      rtts.map((first_rtt_us) => ({ first_rtt_us })),
    );
  assert.deepEqual((await at(bounds)).flat(), networkClasses);
  assert.deepEqual((await at(bounds.slice(1).map((us) => us - 1))).flat(), networkClasses.slice(0, -1));
  const partly = [{ first_rtt_us: null }, { first_rtt_us: null, rtt_us: null }];
  assert.deepEqual((await deliver('network', partly)).flat(), ['10-40ms', null]);
});

test('a client that sent nothing has no arm and no stage', async () => {
  assert.deepEqual(await deliver('arm, stage', [{ arm: '', stage: 0, outcome: 'not_tls' }]), [[null, null]]);
});

test('a client is an IPv4 address or an IPv6 /64', async () => {
  const addresses = ['::ffff:192.0.2.1', '::ffff:192.0.2.2', '2001:db8:0:1::1', '2001:db8:0:2::1', '2001:db8:0:2:f::9'];
  const ids = (
    await deliver(
      'client_id',
      addresses.map((address) => ({ address })),
    )
  ).flat();
  assert.deepEqual(
    ids.map((id) => ids.indexOf(id)),
    [0, 1, 2, 3, 3],
  );
  for (const id of ids) assert.match(id, /^[0-9a-f]{16}$/);
});

test('the longest prefix gives the label, ASN and country; a changed file is followed, and a bad one is not', async () => {
  const save = (name: string, text: string) => writeFileSync(join(store.dir, name), text);
  save('labels.csv', "10.1.2.0/24,O'Brien\\lab\n10.0.0.0/8,corp\n10.1.2.3,printer\n::/0,any v6\n2001:db8:1::/48,vpn\n");
  save('asn.csv', 'network,asn\n10.0.0.0/8,AS64496\n2001:db8::/32,4200000000\n');
  save('country.csv', 'network,country\n0.0.0.0/0,de\n10.1.0.0/16,\n');
  const context = {
    store: admin,
    config,
    layout: layoutOf(config.data_dir),
    env: {},
    stopping: new AbortController().signal,
  };
  const lookUp = (...addresses: string[]) =>
    deliver(
      'network_label, asn, country',
      addresses.map((address) => ({ address })),
    );
  const follow = followNetworks(context.config, context.env);
  const twoRounds = async () => (await follow(context.store).catch(() => {}), follow(context.store));

  await follow(context.store);
  assert.deepEqual(
    await lookUp(
      '::ffff:10.9.9.9',
      '::ffff:10.1.2.4',
      '::ffff:10.1.2.3',
      '::ffff:11.0.0.0',
      '2001:db8:1::5',
      '2001:db9::',
    ),
    [
      ['corp', 64496, 'DE'],
      ["O'Brien\\lab", 64496, null],
      ['printer', 64496, null],
      [null, null, 'DE'],
      ['vpn', 4_200_000_000, null],
      ['any v6', null, null],
    ],
  );

  save('labels.csv', '10.0.0.0/8,renamed\n');
  await twoRounds();
  assert.deepEqual(await lookUp('::ffff:10.1.2.3'), [['renamed', 64496, null]]);

  save('labels.csv', '10.0.0.0/80,broken\n');
  await assert.rejects(twoRounds(), /labels\.csv:1: .* not a network.*loaded before are still used/);
  assert.deepEqual(await lookUp('::ffff:10.1.2.3'), [['renamed', 64496, null]]);

  await followNetworks({ ...config, networks: { ...config.networks, labels: [] } }, context.env)(context.store);
  assert.deepEqual(await lookUp('::ffff:10.1.2.3'), [[null, 64496, null]]);
});

test('every column of handshakes has a comment, and no stored table has a column for an address', async () => {
  const columns = (where: string) =>
    admin.rows(`SELECT table, name FROM system.columns WHERE database = currentDatabase() AND ${where}`);
  assert.deepEqual(await columns(`table = 'handshakes' AND comment = ''`), []);
  assert.deepEqual(
    await columns(`type LIKE '%IPv%' AND table IN (SELECT name FROM system.tables WHERE engine LIKE '%MergeTree')`),
    [],
  );
});
