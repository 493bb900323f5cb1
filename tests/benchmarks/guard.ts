// From the first visitor that a bad renewal turns away to the last, on a busy edge at 95%.
// Arguments: the rounds (5), and the healthy clients that the store knows beforehand (1,000,000).
import { join } from 'node:path';
import { connectStore } from '../../store/connect.ts';
import { eventually } from '../support/basics.ts';
import { issueChain, labChain, labNames, writeChain } from '../support/certs.ts';
import { crowdAt, ordinaryKinds, renew } from '../support/rollout.ts';
import { startUp } from '../support/stack.ts';

const [rounds = 5, pastClients = 1e6] = process.argv.slice(2).map(Number);
const [targetMs, perSecond, batch] = [30_000, 100, 10];

const site = await startUp({
  edge: { drain_timeout: '1s' },
  // The defaults, where the tests' own config differs.
  collector: { batch_interval: '5s' },
  experiment: { arms: { treatment: { percent: 0 } } },
});
const store = connectStore(site.config, {}, 'admin');
const trusted = await labChain('ECDSA-P256');
const roots = { rsa: (await labChain('RSA-2048')).rootPem, ecdsa: trusted.rootPem };
const kinds = ordinaryKinds.slice(0, 3);
const split = async () => (await site.status()).edge.split;

/** Copies of one real connection, from other clients, over the last day. */
const past = `
  INSERT INTO connections SELECT * EXCEPT (number) REPLACE (
    now64(6) - toIntervalMillisecond(toUInt64(6e4 + 864e5 * number / {clients:UInt32})) AS time,
    generateUUIDv4(number) AS connection_id, intHash64(number) AS client_id,
    if(number % 20, 'treatment', 'control') AS arm)
  FROM numbers({clients:UInt32}) AS n CROSS JOIN (SELECT * FROM connections WHERE had_request AND NOT resumed LIMIT 1) AS c`;

let seen = 0;
/** Visitors in small batches until `isOver`. A batch's failures are dated to its start and its end. */
async function visit(isOver: (lastFailureMs: number | undefined) => boolean) {
  const [startMs, before] = [performance.now(), seen];
  let [firstMs, lastMs, hurt] = [undefined as number | undefined, undefined as number | undefined, 0];
  while (!isOver(lastMs)) {
    const beganMs = performance.now();
    if (beganMs - startMs > 120_000) throw new Error('the guard has not rolled back within two minutes');
    const options = { kinds, roots, visitors: batch, visitorsPerSecond: perSecond, firstVisitor: (seen += batch) };
    const turnedAway = Object.values(await crowdAt(site, options)).reduce((sum, kind) => sum + kind.turnedAway, 0);
    if (turnedAway > 0) [firstMs, lastMs, hurt] = [firstMs ?? beganMs, performance.now(), hurt + turnedAway];
  }
  return { ms: lastMs - firstMs, hurt, rate: (1000 * (seen - before)) / (performance.now() - startMs) };
}

try {
  const times: number[] = [];
  for (let round = 0; round < rounds; round++) {
    await renew(site, { authority: trusted.authority });
    // A new attempt would set the healthy past aside.
    await site.cli(['rollout', 'set', '95', '--force']);
    // At any phase of the guard's checks.
    const endMs = performance.now() + 6000 + Math.random() * 10_000;
    if ((await visit(() => performance.now() > endMs)).hurt > 0) throw new Error('the healthy chain failed');
    if (round === 0) {
      await eventually(
        async () => (await store.rows('SELECT 1 AS n FROM connections WHERE had_request LIMIT 1'))[0]!['n'],
      );
      await store.run(past, { clients: pastClients });
    }
    if ((await split()).percents.treatment !== 95) throw new Error('the healthy chain was rolled back');

    writeChain(join(site.dir, 'ecdsa'), await issueChain({ names: labNames, leaf: 'ECDSA-P256' }));
    const { ms, hurt, rate } = await visit((lastMs) => performance.now() - lastMs > 2000);
    if ((await split()).percents.treatment !== 0) throw new Error('the failures ended without a rollback');
    console.log(`${(ms / 1000).toFixed(1)} s, ${hurt} visitors turned away, at ${rate.toFixed(0)} visitors a second`);
    times.push(ms);
  }
  const sorted = times.sort((a, b) => a - b);
  const [median, worst] = [sorted[rounds >> 1], sorted.at(-1)];
  console.log(
    `median ${(median / 1000).toFixed(1)} s, worst ${(worst / 1000).toFixed(1)} s,`,
    `${(worst / targetMs).toFixed(2)}× the target of 30 s: ${worst <= targetMs ? 'met' : 'MISSED'}`,
  );
} finally {
  await store.close();
  await site.stop();
}
