// The faults that must cost no visitor, under an audience of known size. CI runs a short form, tests/long the full one.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { globSync, mkdirSync, readFileSync, rmSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { createServer } from 'node:net';
import { join } from 'node:path';
import type { TestContext } from 'node:test';
import { parse, stringify } from 'yaml';
import { packagePath } from '../../infra/files.ts';
import { readStatus } from '../../infra/host/status.ts';
import { run } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { loadConfig } from '../../model/config/index.ts';
import { startAudience, startSite } from './audience.ts';
import { eventually, isAlive, scratchDir } from './basics.ts';
import { issueChain, labCertificates, labNames, writeChain } from './certs.ts';
import { merged } from './config.ts';
import { listen } from './edge.ts';
import { fixturesDir } from './fixture.ts';
import { valuesOf } from './metrics.ts';
import { runUp } from './stack.ts';
import { expectRows } from './visits.ts';

const patienceMs = 180_000;
/** The visitors' connections in the fixture. */
const storedBefore = 40;

export function changeConfig({ configFile }, changes: object) {
  writeFileSync(configFile, stringify(merged(parse(readFileSync(configFile, 'utf8')), changes)));
}

async function reload(stack, changes: object) {
  changeConfig(stack, changes);
  const { code, stdout, stderr } = await stack.cli(['reload', '--json']);
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout);
}

/** Has the running `up` become a copy of this package that differs in one file. Gives `reload`'s answer. */
async function upgrade(stack) {
  const dir = scratchDir();
  const { files } = JSON.parse(readFileSync(packagePath('package.json'), 'utf8'));
  for (const name of ['package.json', ...files.filter((each) => !each.startsWith('!'))]) {
    await cp(packagePath(name), join(dir, name), { recursive: true, filter: (path) => !path.endsWith('/target') });
  }
  symlinkSync(packagePath('node_modules'), join(dir, 'node_modules'));
  writeFileSync(join(dir, 'model', 'later.ts'), `// ${dir}\n`);
  const args = ['reload', '--json', '--config', stack.configFile];
  return JSON.parse((await run(join(dir, 'firstflight'), args, { timeoutMs: 300_000 })).stdout);
}

/** The data folder of the last release, with a rollout at 60%, and everything damaged that the edge can do without. */
async function damagedLab(upstream: string) {
  const dir = scratchDir();
  await run('tar', ['-xzf', join(fixturesDir, 'store-v10', 'backup.tgz')], { cwd: dir });
  const { ca, ecdsa } = await labCertificates(dir);
  const lab = { dir, ca, configFile: join(dir, 'firstflight.yaml') };
  const squatter = createServer();
  const web = { listen: `127.0.0.1:${(await listen(squatter)).port}` };
  changeConfig(lab, { edge: { listen: `127.0.0.1:${await freePort()}`, upstream }, web });

  const notBefore = new Date(Date.now() - 100 * 86_400_000);
  writeChain(join(dir, 'ecdsa'), await issueChain({ names: labNames, leaf: 'ECDSA-P256', notBefore }));
  const [state, data] = ['collector/state', 'store/data'].map((path) => join(dir, '.firstflight', path));
  mkdirSync(state, { recursive: true });
  writeFileSync(join(state, 'exporter_clickhouse__logs'), Buffer.alloc(1 << 16, 'damaged'));
  const schema = join(data, 'metadata/firstflight.sql');
  const soundSchema = readFileSync(schema);
  writeFileSync(schema, 'ATTACH DATAB');
  const pages = join(data, 'data/firstflight/pages');
  for (const file of globSync(join(pages, '[0-9]*/data.bin'))) truncateSync(file, 10);
  const mend = {
    certificate: () => writeChain(join(dir, 'ecdsa'), ecdsa),
    port: () => once(squatter.close(), 'close'),
    schema: () => writeFileSync(schema, soundSchema),
    queue: () => rmSync(state, { recursive: true }),
    parts: () => globSync(join(pages, 'detached/*')).forEach((part) => rmSync(part, { recursive: true })),
  };
  return { lab, mend, state };
}

/** `kills` also damages and kills the parts while they run. */
export async function faultSuite(t: TestContext, { reloads, perSecond, kills = false }) {
  const site = await startSite();
  const { lab, mend, state } = await damagedLab(site.upstream);
  const starting = runUp(lab);
  t.after(async () => (await starting).stop());
  const status = (): Promise<any> => readStatus(loadConfig(lab.configFile));
  const { endpoints } = await eventually(async () => {
    const now = await status();
    return (assert.ok(now?.edge), now);
  }, patienceMs);
  const audience = await startAudience({ ca: lab.ca, endpoints }, site, perSecond);
  t.after(() => audience.stop().catch(() => {}));
  const stack = await starting;
  const shows = (problem: RegExp) =>
    eventually(async () => assert.match((await status()).problems.join('\n'), problem), patienceMs);
  const isHealthy = () => eventually(async () => assert.deepEqual((await status()).problems, []), patienceMs);
  const metric = async (name: string) =>
    valuesOf(await (await fetch(`http://${(await status()).endpoints.web}/metrics`)).text(), name);

  await shows(/Arm treatment gets no clients .*ecdsa\/fullchain.pem: the certificate expired/);
  await shows(/web is not running.*web\.listen.*another program/);
  await shows(/store is not running.*restore .*store\/data from a backup/);
  await mend.port();
  mend.schema();
  await shows(/collector is not running.*delete .*collector\/state/);
  await shows(/store has lost the rows of \d+ damaged part.*detached\/broken.*\(pages\)/);
  mend.queue();
  await eventually(async () => {
    assert.ok((await metric('firstflight_store_damaged_parts'))[0] > 0);
    assert.deepEqual(await metric('firstflight_edge_withheld_arms'), [1]);
  }, patienceMs);
  const mendedAt = new Date().toISOString();
  mend.parts();
  mend.certificate();
  await isHealthy();

  for (let round = 0; round < reloads; round++) {
    assert.deepEqual((await reload(stack, { experiment: { exclude: [`192.0.2.${round}`] } })).problems, []);
  }
  // An upgrade begins with this check, and must refuse what a reload would.
  const mistyped = join(stack.dir, 'mistyped.yaml');
  writeFileSync(mistyped, readFileSync(stack.configFile, 'utf8').replace('ecdsa/fullchain.pem', 'ecdsa/mistyped.pem'));
  const checked = await run(packagePath('firstflight'), ['up', '--check', '--config', mistyped], {
    mayFail: true,
    timeoutMs: 300_000,
  });
  assert.ok(checked.code === 2 && checked.stderr.includes('mistyped.pem'), checked.stderr);
  const { upgraded, problems } = await upgrade(stack);
  assert.deepEqual([upgraded, problems, (await status()).pid], [true, [], stack.child.pid]);

  for (const name of kills ? ['collector', 'store', 'web'] : []) {
    const { pid } = (await status()).processes.find((each) => each.name === name);
    if (name === 'collector') {
      process.kill(pid, 'SIGSTOP');
      for (const file of globSync(join(state, '*'))) writeFileSync(file, Buffer.alloc(1 << 16, 'damaged'));
    }
    process.kill(pid, 'SIGKILL');
    if (name === 'collector') await shows(/collector does not work.*delete .*collector\/state/).then(mend.queue);
    await eventually(async () => assert.ok((await status()).processes.find((each) => each.name === name).restarts > 0));
    await isHealthy();
  }

  const retired = (await status()).edge.retired_pids;
  assert.ok(retired.length > 0, 'an earlier Envoy has the download');
  const counts = await audience.stop();
  await eventually(() => assert.deepEqual(retired.filter(isAlive), []));
  await expectRows(stack, storedBefore + counts.connections);
  const [treated] = await stack.sql(`SELECT countIf(time < parseDateTime64BestEffort('${mendedAt}', 3)) > 0 AS early,
    count() > 0 AS any FROM handshakes WHERE arm = 'treatment' AND user_agent = 'visitor/1.0'
    AND time > parseDateTime64BestEffort('${audience.startedAt}', 3)`);
  assert.deepEqual(
    [Boolean(treated.early), Boolean(treated.any)],
    [false, true],
    'treatment has clients only once mended',
  );
  t.diagnostic(JSON.stringify(counts));
}
