import assert from 'node:assert/strict';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { nameClients } from '../../../store/naming/clients.ts';
import { connectStore } from '../../../store/connect.ts';
import { prepareStore } from '../../../store/schema/prepare.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import { refreshRollups } from '../../../queries/rollups/options.ts';
import { forCluster } from '../../../store/cluster.ts';
import { readMigrations } from '../../../store/schema/migrate.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { scratchDir } from '../../support/basics.ts';
import { writeConfig } from '../../support/config.ts';
import { logins, passwords, startEngine } from '../../support/engine.ts';
import { connectionRow } from '../../support/store.ts';
import { heartbeat } from '../../support/traffic.ts';

let nodes, config, admin, reader;
const configWith = (store: object) => {
  const dir = scratchDir();
  return parseConfig(
    writeConfig(dir, { store: { ...logins, url: nodes[0].url, ...store } }),
    join(dir, 'firstflight.yaml'),
  );
};

before(async () => {
  const shards = [await freePort(), await freePort()];
  nodes = await Promise.all(shards.map((tcpPort) => startEngine({ tcpPort, shards })));
  config = configWith({ cluster: 'lab', nodes: nodes.map(({ url }) => url), retention: { raw: '9d' } });
  [admin, reader] = [connectStore(config, passwords, 'admin'), connectStore(config, passwords, 'reader')];
  await prepareStore(config, passwords);
});
after(async () => {
  await Promise.all([admin?.close(), reader?.close()]);
  await Promise.all(nodes.map((node) => node.stop()));
});

test('rows are sharded by client, and a second delivery is hidden from views, rollups and the verdict', async () => {
  const rows = Array.from({ length: 1200 }, (_, index) => {
    const client = index % 600;
    const arm = client % 2 ? 'treatment' : 'control';
    return connectionRow({ arm, address: `::ffff:10.0.${client >> 8}.${client & 255}`, handshake_us: 20_000 + index });
  });
  await admin.insert('connections_in', rows);
  await admin.insert('connections_in', rows.slice(100, 700));
  await heartbeat(admin, 1, { control: 50, treatment: 50 });
  await nameClients(admin);
  await refreshRollups(admin, config);

  const clients = await Promise.all(
    nodes.map((node) => node.ask('SELECT uniqExact(client_id) FROM tls.connections_local')),
  );
  assert.ok(
    clients.every((count) => count > 200),
    `shards hold ${clients} clients`,
  );
  assert.equal(Number(clients[0]) + Number(clients[1]), 600);
  assert.deepEqual(await reader.rows('SELECT client_family, count() AS n FROM handshakes GROUP BY ALL'), [
    { client_family: 'Chrome', n: 1200 },
  ]);
  assert.deepEqual(await reader.rows('SELECT sum(connections) AS n FROM handshakes_hourly'), [{ n: 1200 }]);
  assert.deepEqual(await reader.rows('SELECT count() AS n FROM page_loads'), [{ n: 0 }]);
  const verdict = await computeVerdict(admin, config);
  assert.deepEqual(verdict.stages[0].clients, { control: 300, treatment: 300 });
});

test('every shard gets the retention, and a second start changes nothing', async () => {
  for (const node of nodes) assert.match(await node.ask('SHOW CREATE tls.connections_local'), /toIntervalDay\(9\)/);
  assert.deepEqual(await prepareStore(config, passwords), []);
});

test('a clustered database is not opened as a plain one', async () => {
  await assert.rejects(prepareStore(configWith({}), passwords), /made with store.cluster/);
});

// These engines have no Keeper, so this is as far as replication can be tested.
test('ClickHouse parses every replicated statement', async () => {
  const cluster = { name: 'lab', database: 'tls', replicated: true };
  const statements = readMigrations().flatMap((migration) =>
    migration.statements.flatMap((sql) => forCluster(sql, cluster)),
  );
  for (const { sql } of statements) {
    const [{ parsed }] = await admin.rows('SELECT formatQuerySingleLine({sql:String}) AS parsed', { sql });
    if (!parsed.startsWith('INSERT')) assert.match(parsed, / ON CLUSTER '?lab/);
    assert.doesNotMatch(parsed, /ENGINE = (?!Replicated)\w*MergeTree/);
  }
  const connections = statements.find(({ sql }) => sql.includes('connections_local ON')).sql;
  assert.match(
    connections,
    /ReplicatedReplacingMergeTree\('\/clickhouse\/tables\/\{shard\}\/tls\/connections_local', '[^']+', had_request\)/,
  );
});
