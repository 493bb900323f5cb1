// How long after `rollout set` is typed a client gets the new certificate, on that machine's edge and on another.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { freePort, openVisit } from '../support/rollout.ts';
import { startUp } from '../support/stack.ts';

const changes = 10;
const targetMs = 5000;

const listen = `127.0.0.1:${await freePort()}`;
const store = await startUp({ store: { listen } }, { only: 'store' });
const env = {
  PASSWORD: readFileSync(join(store.dir, '.firstflight/secrets/store-admin'), 'utf8').trim(),
};
const startEdge = (name: string) =>
  startUp(
    {
      store: { url: `http://${listen}`, user: 'admin', password_env: 'PASSWORD' },
      edge: { name, drain_timeout: '1s' },
      experiment: { arms: { treatment: { percent: 0 } } },
    },
    { only: 'edge,collector', env },
  );
const edges = { 'same machine': await startEdge('near'), 'another machine': await startEdge('far') };

/** A raise is refused at an edge that sees only a few addresses. */
let visitors = 0;

async function untilServed(edge: typeof store, isEcdsa: boolean, start: number) {
  for (; performance.now() - start < 60_000; await sleep(25)) {
    const visit = await openVisit(edge, visitors++);
    visit.close();
    if (visit.isEcdsa === isEcdsa) return performance.now() - start;
  }
  throw new Error('the split did not change within a minute');
}

try {
  const times = { set: [] as number[][], abort: [] as number[][] };
  for (let round = 0; round < changes; round++) {
    for (const args of [['set', '100'], ['abort']]) {
      // At any phase of the edges' polling.
      await sleep(Math.random() * 1000);
      const start = performance.now();
      const seen = Object.values(edges).map((edge) => untilServed(edge, args[0] === 'set', start));
      const command = edges['same machine'].cli(['rollout', ...args]);
      const [, ...ms] = await Promise.all([command.then(({ code, stderr }) => assert.equal(code, 0, stderr)), ...seen]);
      times[args[0]].push(ms);
    }
  }
  for (const [command, rounds] of Object.entries(times)) {
    Object.keys(edges).forEach((where, index) => {
      const sorted = rounds.map((ms) => ms[index]).sort((a, b) => a - b);
      const [median, worst] = [sorted[changes >> 1], sorted.at(-1)];
      console.log(
        `${command}, ${where}: median ${(median / 1000).toFixed(2)} s, worst ${(worst / 1000).toFixed(2)} s,`,
        `${(worst / targetMs).toFixed(2)}× the target of 5 s: ${worst <= targetMs ? 'met' : 'MISSED'}`,
      );
    });
  }
} finally {
  await Promise.all(Object.values(edges).map((edge) => edge.stop()));
  await store.stop();
}
