// Starts what `render` wrote, as far as that goes without a container engine.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { parseAllDocuments } from 'yaml';
import { defaultUsers } from '../../../app/render/clickhouse.ts';
import { connectStore } from '../../../store/connect.ts';
import { prepareStore } from '../../../store/schema/prepare.ts';
import { clickhouseXml } from '../../../store/embedded/xml.ts';
import { packagePath } from '../../../infra/files.ts';
import { nodeCommand, run, spawnChild, stopChild } from '../../../infra/process/child.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { answers, supervise } from '../../../infra/host/supervisor.ts';
import { clickhouse, collector, edgeModule, envoy } from '../../../infra/tools/catalog.ts';
import { loadConfig } from '../../../model/config/index.ts';
import { Secret } from '../../../model/secret.ts';
import { sendPageLoads } from '../../../probes/delivery/collector.ts';
import { startSite } from '../../../probes/site/server.ts';
import { eventually, scratchDir } from '../../support/basics.ts';
import { labChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { labFolder } from '../../support/stack.ts';
import { toolbox } from '../../support/tools.ts';

const site = await startSite({ host: '127.0.0.1', port: 0 });
after(() => site.stop());

const secrets = Object.fromEntries(
  Object.values(defaultUsers).map(({ user, password_env }) => [password_env, `${user}'s $1`]),
);
const [port, storePort] = [await freePort(), await freePort()];
const lab = await labFolder({
  edge: { listen: `127.0.0.1:${port}`, upstream: `http://127.0.0.1:${site.address.port}` },
  experiment: { arms: { treatment: { percent: 0 } } },
  networks: { labels: 'labels.csv' },
  store: {
    url: `http://127.0.0.1:${storePort}`,
    ...defaultUsers.admin,
    ingest: defaultUsers.ingest,
    reader: defaultUsers.reader,
  },
});
const labels = 'network,label\n127.0.0.0/8,this machine\n';
writeFileSync(join(lab.dir, 'labels.csv'), labels);
const config = loadConfig(lab.configFile);
const reader = connectStore(config, secrets, 'reader');
after(() => reader.close());
const path = (name: string) => join(lab.dir, 'deploy', name);

async function cli(...args: string[]) {
  const { code, stdout, stderr } = await firstflight(args, { cwd: lab.dir, env: secrets });
  assert.equal(code, 0, stdout + stderr);
}

/** Runs a program until the test ends, and shows its output if it ends sooner. */
function start(t: any, command: string, args: string[], env: object) {
  const child = spawnChild(command, args, { env: { ...process.env, ...env } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  child.on('exit', (code) => code && t.diagnostic(`${command} ended with ${code}: ${output}`));
  t.after(() => stopChild(child, 60_000));
  return () => output;
}

const expectRows = (sql: string, expected: object[]) =>
  eventually(async () => assert.deepEqual(await reader.rows(sql), expected));

/** The embedded engine stands in for ClickHouse's server, with the rendered users and no others that may write. */
async function startClickHouse() {
  const dir = scratchDir();
  const boot = {
    password: '',
    networks: { ip: '127.0.0.1' },
    grants: { query: 'GRANT SYSTEM LISTEN, CREATE TEMPORARY TABLE, FILE ON *.*' },
  };
  writeFileSync(join(dir, 'users.xml'), clickhouseXml({ profiles: { default: {} }, users: { default: boot } }));
  cpSync(path('clickhouse/users.xml'), join(dir, 'users.d/firstflight.xml'));
  const server = {
    listen_host: '127.0.0.1',
    http_port: storePort,
    users_config: join(dir, 'users.xml'),
    background_schedule_pool_size: 16,
  };
  writeFileSync(join(dir, 'server.xml'), clickhouseXml(server));
  const query = '--query=SYSTEM START LISTEN HTTP; SELECT count() FROM file(0, LineAsString)';
  const args = [
    await toolbox.ensure(clickhouse),
    'clickhouse',
    `--path=${join(dir, 'data')}`,
    '--config-file=server.xml',
    query,
  ];
  return supervise({
    name: 'clickhouse',
    ...nodeCommand(packagePath('tests/support/engine-main.ts'), ...args),
    cwd: dir,
    env: secrets,
    logFile: join(dir, 'log'),
    ready: () => answers(`${config.store.url}/ping`),
    askToStop: (child) => child.stdin.end(),
  });
}

await cli('render', 'deploy');
const engine = await startClickHouse();
after(() => engine.stop());
await prepareStore(config, secrets);

test("ClickHouse parses the users' SQL, and the reader of users.xml sees the public views only", async () => {
  const statements = readFileSync(path('clickhouse/users.sql'), 'utf8').trim().split(/;$/m).filter(Boolean);
  for (const sql of statements) await reader.rows('SELECT formatQuery({sql:String})', { sql });
  assert.ok(statements.length > 6);
  await assert.rejects(reader.rows('SELECT * FROM client_hash_key'), /Not enough privileges/);
});

test("a team's own collector takes an agent's page loads to the store", async (t) => {
  const otlp = `127.0.0.1:${await freePort()}`;
  const freePorts = {
    receivers: { otlp: { protocols: { http: { endpoint: otlp } } } },
    extensions: { health_check: { endpoint: `127.0.0.1:${await freePort()}` } },
    service: { telemetry: { metrics: { level: 'none' } } },
  };
  writeFileSync(join(lab.dir, 'ports.yaml'), JSON.stringify(freePorts));
  const configs = [path('collector/config.yaml'), join(lab.dir, 'ports.yaml')].map((file) => `--config=${file}`);
  start(t, await toolbox.ensure(collector), configs, {
    FIRSTFLIGHT_INGEST_PASSWORD: secrets.FIRSTFLIGHT_EDGE_PASSWORD,
    FIRSTFLIGHT_COLLECTOR_TOKEN: 'token',
  });
  const page = { time_ms: Date.now(), source: 'probe', visit_id: randomUUID(), ok: false, error: 'mine' } as const;
  await eventually(() => sendPageLoads({ url: `http://${otlp}`, token: new Secret('token') }, [page]));
  await expectRows('SELECT error FROM page_loads', [{ error: 'mine' }]);
});

test("the pods' commands work together from the build context, each with only its own secrets", async (t) => {
  symlinkSync(packagePath('node_modules'), path('docker/source/node_modules'));
  rmSync(path('docker/source/package-lock.json'));
  const ports = Object.fromEntries(
    await Promise.all([8443, 9001, 9002, 4318, 8080].map(async (fixed) => [fixed, await freePort()])),
  );
  const tls = await labChain('ECDSA-P256');
  const read = (name: string) => readFileSync(join(lab.dir, name), 'utf8');
  const certificate = (name: string) => ({
    'tls.crt': read(`${name}/fullchain.pem`),
    'tls.key': read(`${name}/privkey.pem`),
  });
  const mounted = {
    'firstflight-certificate-rsa': certificate('rsa'),
    'firstflight-certificate-ecdsa': certificate('ecdsa'),
    'firstflight-collector-tls': { 'tls.crt': tls.fullchainPem, 'tls.key': tls.keyPem, 'ca.crt': tls.rootPem },
    'firstflight-files': { 'probes.trust.0.pem': read('rsa/root.pem'), 'probes.trust.1.pem': read('ecdsa/root.pem') },
  };
  const inImage = {
    FIRSTFLIGHT_ENVOY: await toolbox.ensure(envoy),
    FIRSTFLIGHT_COLLECTOR: await toolbox.ensure(collector),
    FIRSTFLIGHT_MODULE: await toolbox.ensure(edgeModule),
  };

  /** A folder stands in for the pod's file system, and loopback ports for the cluster's services. */
  function pod(manifest: string) {
    const root = scratchDir();
    const [configMap, set] = parseAllDocuments(readFileSync(path(`kubernetes/${manifest}.yaml`), 'utf8')).map((one) =>
      one.toJS(),
    );
    const { containers, volumes } = set.spec.template.spec;
    for (const { name, mountPath } of containers[0].volumeMounts) {
      mkdirSync(join(root, mountPath), { recursive: true });
      if (name === 'networks') writeFileSync(join(root, mountPath, 'labels.csv'), labels);
      const secret = volumes.find((volume) => volume.name === name)?.secret;
      for (const key of secret
        ? (secret.items?.map((item) => item.key) ?? Object.keys(mounted[secret.secretName]))
        : []) {
        writeFileSync(join(root, mountPath, key), mounted[secret.secretName][key]);
      }
    }
    const text = configMap.data['firstflight.yaml']
      .replace(/\/(etc|var\/lib)\/firstflight/g, `${root}$&`)
      .replace(/\/\/(site|clickhouse):/g, '//127.0.0.1:')
      .replace(/(0\.0\.0\.0|firstflight-[a-z-]+):(\d+)/g, (_, __, fixed) => `127.0.0.1:${ports[fixed]}`);
    writeFileSync(join(root, 'firstflight.yaml'), text);
    const env = containers[0].env.map(({ name }) => [name, secrets[name] ?? name.padEnd(40, 'x')]);
    return {
      args: ['--config', join(root, 'firstflight.yaml'), ...containers[0].args],
      env: { ...inImage, ...Object.fromEntries(env) },
    };
  }

  const launcher = path('docker/source/firstflight');
  const outputs = ['edge', 'collector', 'web'].map(pod).map(({ args, env }) => start(t, launcher, args, env));
  for (const output of outputs) await eventually(() => assert.match(output(), /Ctrl-C stops/), 180_000);
  assert.equal((await fetch(`http://127.0.0.1:${ports[8080]}/livez`)).status, 200);

  const { args, env } = pod('probes/local');
  await run(launcher, [...args, '--once'], { env: { ...process.env, ...env }, timeoutMs: 300_000 });
  await expectRows(
    `SELECT DISTINCT region, h.arm AS arm, client_family, network_label FROM page_loads JOIN handshakes AS h USING connection_id ORDER BY arm`,
    ['control', 'treatment'].map((arm) => ({
      region: 'local',
      arm,
      client_family: 'Chrome',
      network_label: 'this machine',
    })),
  );
});
