// `detach` on real Envoy. tests/long/experiment/runbook.test.ts has it at the end of whole rollouts.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { test } from 'node:test';
import { stringify } from 'yaml';
import { freePort } from '../../../infra/process/ports.ts';
import { loadConfig } from '../../../model/config/index.ts';
import { recordsDirOf } from '../../../model/layout.ts';
import { typed } from '../../../proxy/config/model.ts';
import { describeUndelivered, exceedsControl } from '../../../proxy/run/detach/dependents.ts';
import { detach } from '../../../proxy/run/detach/detach.ts';
import { eventually } from '../../support/basics.ts';
import { issueChain, labChain, labNames, writeChain } from '../../support/certs.ts';
import { firstflight } from '../../support/cli.ts';
import { clientKinds, shakeHands } from '../../support/shake-hands.ts';
import { labFolder, runUp } from '../../support/stack.ts';
import * as envoy from '../../support/team-envoy.ts';
import { toolbox } from '../../support/tools.ts';

const name = 'shop.example.com';
const around = { env: process.env, toolbox, progress() {} };
const read = (dir: string, file: string) => readFileSync(join(dir, file), 'utf8');
const keep = (site, arm: string, out = 'out.yaml', force = false) =>
  detach(loadConfig(site.configFile), around, { keep: arm, out: join(site.dir, out), force });
const keysAt = (port: number, ca: string, host = name) =>
  Promise.all(
    ['current', 'rsaOnly'].map(async (kind) => (await shakeHands(port, host, { ca, ...clientKinds[kind] })).key),
  );
const listener = (port: number, socket: object) => ({
  name: 'https',
  address: envoy.socketAt(port),
  filter_chains: [{ transport_socket: socket, filters: [envoy.answering('shop')] }],
});

const handWritten = (port: number) => `# Our edge.
static_resources:
  listeners:
  - address: { socket_address: { address: 127.0.0.1, port_value: ${port} } }
    listener_filters: [${JSON.stringify(envoy.listenerFilters.inspector)}]
    filter_chains:
    - filter_chain_match: { server_names: [${name}] }  # the shop
      filters: &filters [${JSON.stringify(envoy.answering('hello'))}]
      transport_socket:
        name: tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
          common_tls_context:
            tls_certificates:
            - &rsa
              certificate_chain: { filename: rsa/fullchain.pem }
              private_key: { filename: rsa/privkey.pem }  # from certbot
    # Not part of the experiment.
    - filter_chain_match: { server_names: [localhost] }
      filters: *filters
      transport_socket: ${JSON.stringify(envoy.tlsSocket({ tls_certificates: ['RSA'] })).replace('"RSA"', '*rsa')}
`;

test("the team's text gains the arm's certificate and nothing else, and control gives it back as it was", async (t) => {
  const port = await freePort();
  const input = handWritten(port);
  const team = await envoy.teamFolder(input);
  const { code, stdout, stderr } = await firstflight(['detach', '--keep', 'treatment', '--out', 'out.yaml'], {
    cwd: team.dir,
  });
  assert.equal(code, 0, stderr);
  const added = [
    '            - certificate_chain:',
    `                filename: ${team.dir}/ecdsa/fullchain.pem`,
    '              private_key:',
    `                filename: ${team.dir}/ecdsa/privkey.pem`,
  ];
  assert.equal(read(team.dir, 'out.yaml'), input.replace('# from certbot\n', `$&${added.join('\n')}\n`));
  assert.deepEqual(
    stdout.match(/^[+-] .*/gm),
    added.map((line) => `+${line}`),
  );
  assert.match(stdout, /only when it starts[^]*treatment has 50% of clients/);
  assert.equal(read(team.dir, 'envoy.yaml'), input);
  assert.ok(!existsSync(team.shared));
  t.after((await envoy.runEnvoy(team.dir, 'out.yaml')).stop);
  assert.deepEqual(await keysAt(port, team.ca), ['ec', 'rsa']);
  assert.deepEqual(await keysAt(port, team.ca, 'localhost'), ['rsa', 'rsa']);

  await assert.rejects(keep(team, 'control'), /out.yaml exists/);
  await assert.rejects(keep(team, 'control', 'envoy.yaml', true), /is an input/);
  await assert.rejects(keep(team, 'other'), /no arm named other/);
  rmSync(join(team.dir, 'ecdsa'), { recursive: true });
  await assert.rejects(keep(team, 'treatment', 'broken.yaml', true), /ecdsa/);
  assert.equal((await keep(team, 'control', 'back.yaml')).difference, '');
  assert.equal(read(team.dir, 'back.yaml'), input);
});

test('listeners and secrets from files get new files, and a renewal is loaded as detach says', async (t) => {
  const port = await freePort();
  const secrets = {
    tls_certificates: undefined,
    tls_certificate_sds_secret_configs: [{ name: 'site', sds_config: envoy.fromFile('sds.yaml') }],
  };
  const tls = { groups: ['X25519', 'P-256'] };
  const team = await envoy.teamFolder(
    { node: { id: 'a', cluster: 'b' }, dynamic_resources: { lds_config: envoy.fromFile('lds.json') } },
    { experiment: { arms: { treatment: { certificates: ['ecdsa'], tls } } } },
  );
  const secret = { name: 'site', tls_certificate: envoy.certificateIn(join(team.dir, 'rsa')) };
  team.write('sds.yaml', { resources: [typed('envoy.extensions.transport_sockets.tls.v3.Secret', secret)] });
  const listeners = JSON.stringify(envoy.listenerFile(listener(port, envoy.tlsSocket(secrets))), null, 2);
  team.write('lds.json', listeners);
  const { files, renewals } = await keep(team, 'treatment');
  assert.deepEqual(
    files,
    ['out.secret-ecdsa.yaml', 'out.listeners.json', 'out.yaml'].map((file) => join(team.dir, file)),
  );
  assert.equal(read(team.dir, 'lds.json'), listeners);
  for (const file of files) assert.doesNotMatch(readFileSync(file, 'utf8'), /firstflight/);
  t.after((await envoy.runEnvoy(team.dir, 'out.yaml')).stop);
  assert.deepEqual(await keysAt(port, team.ca), ['ec', 'failed']);
  assert.equal((await shakeHands(port, name, { ca: team.ca, ...clientKinds.hybridOnly })).key, 'failed');

  assert.match(renewals[0]!, /ecdsa && touch .renewed.new && mv .renewed.new .renewed$/);
  const renewed = await issueChain({ names: labNames, leaf: 'ECDSA-P256' });
  writeChain(join(team.dir, 'ecdsa'), renewed);
  writeFileSync(join(team.dir, 'ecdsa/.renewed.new'), '');
  renameSync(join(team.dir, 'ecdsa/.renewed.new'), join(team.dir, 'ecdsa/.renewed'));
  await eventually(async () => assert.equal((await shakeHands(port, name, { ca: renewed.rootPem })).key, 'ec'));
});

test('a key in the config is not printed, and files that Envoy would serve wrongly are refused', async () => {
  const { fullchainPem, keyPem } = await labChain('RSA-2048');
  const inline = { certificate_chain: { inline_string: fullchainPem }, private_key: { inline_string: keyPem } };
  const bootstrap = {
    static_resources: { listeners: [listener(443, envoy.tlsSocket({ tls_certificates: [inline] }))] },
  };
  const team = await envoy.teamFolder(stringify(bootstrap));
  const { difference } = await keep(team, 'treatment');
  assert.match(difference!, /\(hidden\)/);
  for (const line of keyPem.split('\n').slice(1, -2)) assert.ok(!difference!.includes(line));

  const [leaf, intermediate] = read(team.dir, 'ecdsa/fullchain.pem').split(/(?<=END CERTIFICATE-----\n)/);
  team.write('leaf.pem', leaf!);
  team.write('intermediate.pem', intermediate!);
  team.configure({ certificates: { ecdsa: { chain: 'leaf.pem', intermediates: 'intermediate.pem' } } });
  await assert.rejects(keep(team, 'treatment', 'apart.yaml'), /is not sent the intermediates/);
  assert.ok(!existsSync(join(team.dir, 'apart.yaml')));
});

test('second chances count where they are more common than in control', () => {
  const among = (clients: number, in_control: number) =>
    exceedsControl({ clients, of_clients: 19_000, in_control, of_control: 1000 });
  assert.deepEqual([among(0, 0), among(1, 0), among(210, 10), among(900, 10)], [false, true, false, true]);
});

test('records that have long waited on disk are an objection, and recent ones or heartbeats are not', async () => {
  const config = loadConfig((await labFolder()).configFile);
  const dir = recordsDirOf(config);
  const inAnHour = Date.now() + 3_600_000;
  assert.deepEqual(describeUndelivered(config, inAnHour), []);
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'events.jsonl'), '{}\n');
  writeFileSync(join(dir, 'edge-a.jsonl'), '');
  assert.deepEqual(describeUndelivered(config, inAnHour), []);
  writeFileSync(join(dir, 'edge-b.jsonl'), '{}\n');
  assert.deepEqual(describeUndelivered(config), []);
  assert.match(describeUndelivered(config, inAnHour)[0], /^Records have waited in .* since .* Run up/);
});

test('our own edge becomes a plain config, once the clients that depend on it are accepted', async (t) => {
  const originPort = await freePort();
  const origin = createServer((_, response) => response.end('origin')).listen(originPort, '127.0.0.1');
  t.after(() => origin.close());
  const edge = { upstream: `http://127.0.0.1:${originPort}`, drain_timeout: '1s' };
  const lab = await labFolder({ edge, experiment: { arms: { treatment: { percent: 100 } } } });
  const site = await runUp(lab);
  t.after(site.stop);
  const { port } = site.config.edge.listen!;
  const headers = { 'user-agent': 'curl/7.29.0' };
  assert.equal((await shakeHands(port, name, { ca: lab.ca, ...clientKinds.steered, headers })).key, 'rsa');
  const { rootPem } = await labChain('RSA-2048');
  const distrusting = { ca: rootPem, localAddress: '127.0.0.9', headers: { 'user-agent': 'Wget/1.21' } };
  await eventually(async () => assert.equal((await shakeHands(port, name, distrusting)).key, 'rsa'));
  const named = 'SELECT 1 FROM handshakes WHERE had_request AND client_family IS NOT NULL';
  await eventually(async () => assert.equal((await site.sql(named)).length, 2));
  await assert.rejects(keep(lab, 'treatment'), (error: any) => {
    assert.match(error.message, /steered to RSA.*: curl \(1\)/);
    assert.match(error.message, /second chance.*: Wget \(1\)/i);
    return error.exitCode === 1 && !existsSync(join(lab.dir, 'out.yaml'));
  });
  await keep(lab, 'control', 'back.yaml');
  await keep(lab, 'treatment', 'out.yaml', true);
  await site.stop();
  rmSync(site.config.data_dir, { recursive: true });
  assert.doesNotMatch(read(lab.dir, 'out.yaml'), /firstflight/);
  t.after((await envoy.runEnvoy(lab.dir, 'out.yaml')).stop);
  assert.deepEqual(await keysAt(port, lab.ca), ['ec', 'rsa']);
  assert.equal((await shakeHands(port, name, { ca: lab.ca })).body, 'origin');
});

test('an arm that would fail clients whom control serves is not kept without --force', async (t) => {
  const arms = { control: { certificates: ['rsa', 'ecdsa'] }, treatment: { certificates: ['ecdsa'], percent: 0 } };
  const origin = createServer((_, response) => response.end()).listen(await freePort(), '127.0.0.1');
  await once(origin, 'listening');
  t.after(() => origin.close());
  const edge = { upstream: `http://127.0.0.1:${origin.address().port}`, drain_timeout: '1s' };
  const lab = await labFolder({ edge, experiment: { arms } });
  const site = await runUp(lab, { only: 'edge,collector,store' });
  t.after(site.stop);
  const rsaOnly = { ca: lab.ca, maxVersion: 'TLSv1.2', ciphers: 'ECDHE-RSA-AES128-GCM-SHA256' };
  const headers = { 'user-agent': 'curl/7.29.0' };
  assert.equal((await shakeHands(site.config.edge.listen!.port, name, { ...rsaOnly, headers })).key, 'rsa');
  await eventually(async () => assert.equal((await site.sql('SELECT 1 FROM handshakes WHERE had_request')).length, 1));
  await assert.rejects(keep(lab, 'treatment'), /would fail in this arm: \S+ \(1\)/);
  assert.equal(existsSync(join(lab.dir, 'out.yaml')), false);
});
