// The CPU that naming clients and networks costs: at delivery, in the background, and in a query.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nameClients } from '../../store/naming/clients.ts';
import { loadNetworks } from '../../store/naming/networks.ts';
import { startStore } from '../support/store.ts';

const [rows, networks] = [2_000_000, 1_000_000];
const store = await startStore({ networks: { asn: 'asn.csv' } });
const { admin, reader, config } = store;

async function cpuSeconds() {
  const [{ us }] = await admin.rows<{ us: number }>(
    "SELECT sum(value) AS us FROM system.events WHERE event IN ('UserTimeMicroseconds', 'SystemTimeMicroseconds')",
  );
  const { user, system } = process.cpuUsage();
  return (us + user + system) / 1e6;
}

/** The least CPU time of the store and this process together. */
async function seconds(work: () => Promise<unknown>, runs = 1) {
  const times: number[] = [];
  while (times.length < runs) {
    const started = await cpuSeconds();
    await work();
    times.push((await cpuSeconds()) - started);
  }
  return Math.min(...times);
}

/** `agent` is the SQL for the number of each row's User-Agent. */
const deliver = (count: number, agent: string) =>
  admin.run(
    `INSERT INTO connections_in (time, connection_id, address, source, had_request, ja4, user_agent)
     SELECT now64(6) - toIntervalMicrosecond(${count} - number), generateUUIDv4(), toIPv6(toIPv4(rand() % ${networks * 256})),
       'visitor', true, concat('t13d', toString(number % 50)),
       concat('Mozilla/5.0 (Linux; Android 14; M', toString(${agent}), ') AppleWebKit/537.36 Chrome/140.0.0.0 Mobile Safari/537.36')
     FROM numbers(${count})`,
  );
const smallQuery = () => reader.rows('SELECT client_family FROM handshakes WHERE time > now() + 60');

try {
  const plain = await seconds(() => deliver(rows / 2, 'rand(1) % 2000'));
  const lines = Array.from(
    { length: networks },
    (_, n) => `${n >> 16}.${(n >> 8) & 255}.${n & 255}.0/24,${n % 70_000}`,
  );
  writeFileSync(join(store.dir, 'asn.csv'), `network,asn\n${lines.join('\n')}\n`);
  const loading = await seconds(() => loadNetworks(admin, config, {}, 'asn'));
  const lookedUp = await seconds(() => deliver(rows / 2, 'rand(1) % 2000'));
  console.log(`Loading ${networks} networks: ${loading.toFixed(1)} s`);
  console.log(
    `Delivery with them, against without: ${(lookedUp / plain).toFixed(2)}x, ${(((lookedUp - plain) / rows) * 2e6).toFixed(2)} µs more a row`,
  );

  await nameClients(admin);
  await admin.run('OPTIMIZE TABLE connections FINAL');
  const [named, stored] = [
    await seconds(() => reader.rows('SELECT client_family, count() FROM handshakes GROUP BY ALL'), 3),
    await seconds(() => reader.rows('SELECT user_agent, count() FROM handshakes GROUP BY ALL'), 3),
  ];
  console.log(
    `Grouping ${rows} rows by client_family: ${named.toFixed(2)} s, ${(named / stored).toFixed(1)}x grouping by user_agent`,
  );
  console.log(`Least CPU of a query with 2000 User-Agents: ${Math.round(1000 * (await seconds(smallQuery, 5)))} ms`);

  await deliver(300_000, 'number');
  console.log(`Parsing: ${Math.round(298_000 / (await seconds(() => nameClients(admin))))} User-Agents a CPU second`);
  console.log(`Least CPU of a query with 300000: ${Math.round(1000 * (await seconds(smallQuery, 5)))} ms`);
} finally {
  await store.stop();
}
