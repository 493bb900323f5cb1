import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { eventually } from '../../support/basics.ts';
import { issueChain, labChain, labNames, writeChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { fetchPage } from '../../support/https.ts';
import { labFolder, runUp } from '../../support/stack.ts';

const lab = await labFolder({
  certificates: { ecdsa: { chain: 'live/fullchain.pem', key: 'live/privkey.pem' } },
  experiment: { arms: { treatment: { percent: 100 } } },
});
const first = await labChain('ECDSA-P256');
const at = (name: string) => join(lab.dir, name);
const serialOf = ({ leafPem }) => new X509Certificate(leafPem).serialNumber;
const renewed = (more: object = {}) =>
  issueChain({ names: labNames, leaf: 'ECDSA-P256', authority: first.authority, ...more });

symlinkSync('ecdsa', at('live'));
const up = await runUp(lab);
after(() => up.stop());
const { edge } = up.endpoints;

/** Runs `change` while new connections keep coming and one stays open, and checks that no request failed. */
async function underLoad(change: () => Promise<void>) {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  const sockets = new Set();
  let isRunning = true;
  const client = async (options: object) => {
    for (let count = 0; isRunning && count < 5000; count++, await sleep(25)) {
      const { status, socket } = await fetchPage(edge, { ca: lab.ca, ...options });
      assert.equal(status, 200);
      if ('agent' in options) sockets.add(socket);
    }
  };
  try {
    await Promise.all([client({}), client({}), client({ agent }), change().finally(() => (isRunning = false))]);
  } finally {
    isRunning = false;
    agent.destroy();
  }
  assert.equal(sockets.size, 1, 'the open connection was replaced');
}

const isServed = async (chain) => assert.equal((await fetchPage(edge, { ca: lab.ca })).serial, serialOf(chain));
const warnings = async () => (await up.status()).warnings.filter((text: string) => text.includes('renewal')).join('\n');

test('one edge through good and bad renewals', async (t) => {
  await t.test('a swapped link and files rewritten in place are served without a failed request', async () => {
    await underLoad(async () => {
      await isServed(first);
      const linked = await renewed();
      writeChain(at('second'), linked);
      symlinkSync('second', at('next'));
      renameSync(at('next'), at('live'));
      await eventually(() => isServed(linked));

      const rewritten = await renewed({ leaf: 'ECDSA-P384' });
      writeFileSync(at('live/privkey.pem'), rewritten.keyPem.replaceAll('\n', '\r\n'));
      await sleep(300);
      writeFileSync(at('live/fullchain.pem'), rewritten.rootPem + rewritten.intermediatePem + rewritten.leafPem);
      await eventually(() => isServed(rewritten));
      await sleep(500);
    });
    const query = 'SELECT DISTINCT cert_key, outcome FROM handshakes ORDER BY cert_key';
    const expected = ['ECDSA-P256', 'ECDSA-P384'].map((cert_key) => ({ cert_key, outcome: 'ok' }));
    await eventually(async () => assert.deepEqual(await up.sql(query), expected));
  });

  await t.test('a bad renewal keeps the old certificate and shows in status, until a good one follows', async () => {
    const { serial } = await fetchPage(edge, { ca: lab.ca });
    const good = await renewed();
    const bad = [
      [{ ...good, keyPem: first.keyPem }, /live\/privkey\.pem: .* does not match/],
      [{ ...good, fullchainPem: good.leafPem }, /live\/fullchain\.pem: the intermediate .* is missing/],
      [await labChain('RSA-2048'), /the key changed from ECDSA-P\d+ to RSA-2048/],
    ] as const;
    await underLoad(async () => {
      for (const [chain, cause] of bad) {
        writeChain(at('live'), chain);
        await eventually(async () => assert.match(await warnings(), cause));
        assert.equal((await fetchPage(edge, { ca: lab.ca })).serial, serial);
      }
      writeChain(at('live'), good);
      await eventually(() => isServed(good));
    });
    assert.equal(await warnings(), '');
  });
});

test('up names the file and the cause of a certificate that every arm needs, and that it cannot serve', async () => {
  const other = await labFolder();
  writeChain(
    join(other.dir, 'rsa'),
    await renewed({ leaf: 'RSA-2048', notBefore: new Date(Date.now() - 100 * 86_400_000) }),
  );
  const { code, stderr } = await firstflight(['up', '--only', 'edge'], { cwd: other.dir });
  assert.equal(code, 2);
  assert.match(stderr, /rsa\/fullchain\.pem: the certificate expired on/);
});
