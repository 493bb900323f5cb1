// Stored data keeps opening. Each folder in tests/fixtures is a backup made by an earlier format version.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { scratchDir } from '../../support/basics.ts';
import { labCertificates } from '../../support/certs.ts';
import { answersOf, fixturesDir } from '../../support/fixture.ts';
import { run } from '../../support/install.ts';
import { runUp } from '../../support/stack.ts';
import { expectRows, visit } from '../../support/visits.ts';

for (const name of readdirSync(fixturesDir).filter((entry) => entry.startsWith('store-'))) {
  test(`${name}, restored in another folder, has all its data and takes more`, async (t) => {
    const dir = scratchDir();
    await run('tar', ['-xzf', join(fixturesDir, name, 'backup.tgz')], { cwd: dir });
    const { ca } = await labCertificates(dir);
    const stack = await runUp({ dir, ca, configFile: join(dir, 'firstflight.yaml') });
    t.after(() => stack.stop());

    const expected = JSON.parse(readFileSync(join(fixturesDir, name, 'answers.json'), 'utf8'));
    assert.deepEqual(await answersOf(stack, Object.keys(expected)), expected);
    assert.equal((await stack.status()).edge.split.percents.treatment, 60);

    const before = await stack.sql(
      "SELECT toUInt32(count()) AS rows, toUInt32(uniqExact(client_id)) AS clients FROM handshakes WHERE source = 'visitor'",
    );
    await visit(stack, 1);
    await expectRows(stack, before[0].rows + 1);
    const [{ clients }] = await stack.sql(
      "SELECT toUInt32(uniqExact(client_id)) AS clients FROM handshakes WHERE source = 'visitor'",
    );
    assert.equal(clients, before[0].clients, 'a returning client keeps its id');
  });
}
