import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { expectationOf, inspect, inspectPlan } from '../../../certs/check-config.ts';
import { type Chain, issueChain } from '../../../certs/issue.ts';
import { keyTypes, parseKeyType, servedAlgorithm } from '../../../certs/key-types.ts';
import { covers } from '../../../certs/path.ts';
import type { Problem } from '../../../certs/problem.ts';
import { normalised } from '../../../certs/read.ts';
import { run } from '../../../infra/process/child.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import type { CertificateSource } from '../../../model/config/certificates.ts';
import { scratchDir } from '../../support/basics.ts';
import { labChain, writeChain } from '../../support/certs.ts';
import { opensslFolder } from '../../support/openssl.ts';
import { toolbox } from '../../support/tools.ts';

const dayMs = 86_400_000;
const names = ['shop.example.com'];
const saved = (chain: Chain) => writeChain(scratchDir(), chain);
const brief = (problems: Problem[]) => problems.map(({ severity, code }) => `${severity} ${code}`);
const check = (source: CertificateSource, now = new Date()) =>
  inspect(source, {}, { hostnames: names, now, needsKey: true });
const found = (source: CertificateSource, now?: Date) => brief(check(source, now).problems);

const made = await opensslFolder();
const authority = ['basicConstraints=critical,CA:TRUE'];
const server = ['subjectAltName=DNS:shop.example.com'];
const topPem = await made.certify('top', { extensions: authority });
const middlePem = await made.certify('middle', { issuer: 'top', extensions: authority });
async function leafWith(extensions: string[], key = '') {
  const leafPem = await made.certify('leaf', { issuer: 'middle', extensions, key });
  return { chain: made.write('chain', leafPem + middlePem + topPem), key: made.path(key || 'leaf.key') };
}

async function envoyLoads(source: CertificateSource) {
  const { fullchainPem, keyPem } = normalised(check(source).bundle!);
  const tls_certificates = [
    { certificate_chain: { inline_string: fullchainPem }, private_key: { inline_string: keyPem } },
  ];
  const typed_config = {
    '@type': 'type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext',
    common_tls_context: { tls_certificates },
  };
  const address = { socket_address: { address: '127.0.0.1', port_value: 0 } };
  const listeners = [{ address, filter_chains: [{ transport_socket: { name: 'tls', typed_config } }] }];
  const file = made.write('envoy.json', JSON.stringify({ static_resources: { listeners } }));
  const { code } = await run(await toolbox.ensure(envoy), ['--mode', 'validate', '-c', file], {
    mayFail: true,
    timeoutMs: 120_000,
  });
  return code === 0;
}

for (const leaf of keyTypes.filter((type) => type !== 'RSA-3072' && type !== 'RSA-4096')) {
  test(`${leaf}: the check refuses it exactly if Envoy does`, async () => {
    const source = saved(await issueChain({ names, leaf, intermediate: 'ECDSA-P256' }));
    const loads = await envoyLoads(source);
    const usable = /RSA|P256|P384/.test(leaf) ? [] : ['warning key_not_for_browsers'];
    assert.equal(servedAlgorithm(leaf) !== undefined, loads);
    assert.deepEqual(found(source), loads ? usable : ['fatal key_refused']);
  });
}

test('Envoy and the check both refuse spelled-out curves, other curves and Must-Staple', async () => {
  await made.run('ecparam -name prime256v1 -param_enc explicit -genkey -out explicit.key');
  await made.run('ecparam -name secp256k1 -genkey -out koblitz.key');
  const cases = [
    [server, 'explicit.key', 'key_refused'],
    [server, 'koblitz.key', 'key_refused'],
    [[...server, 'tlsfeature=status_request'], '', 'must_staple'],
  ] as const;
  for (const [extensions, key, code] of cases) {
    const source = await leafWith([...extensions], key);
    assert.deepEqual(found(source), [`fatal ${code}`]);
    assert.equal(await envoyLoads(source), false);
  }
});

test('a key of another certificate is named, with both files', async () => {
  const [one, other] = [saved(await labChain('ECDSA-P256')), saved(await labChain('RSA-2048'))];
  const [problem] = check({ chain: one.chain, key: other.key }).problems;
  assert.equal(problem!.file, other.key);
  assert.equal(problem!.message, `this RSA-2048 key does not match the ECDSA-P256 certificate in ${one.chain}`);
  assert.match(check({ chain: one.key, key: one.chain }).problems[0]!.message, /no certificate, only a private key/);
});

test('expiry, with a warning that suits the lifetime', async () => {
  const after = (days: number) => new Date(Date.now() + days * dayMs);
  const source = saved(await labChain('ECDSA-P256'));
  assert.deepEqual(
    [-1, 70, 80, 91].map((days) => found(source, after(days))),
    [['fatal not_yet_valid'], [], ['warning expires_soon'], ['fatal expired']],
  );
  const short = saved(await issueChain({ names, leaf: 'ECDSA-P256', days: 6 }));
  assert.deepEqual([found(short, after(3)), found(short, after(5))], [[], ['warning expires_soon']]);
});

test('names are matched as browsers match them', async () => {
  assert.deepEqual(found(saved(await labChain('ECDSA-P256', { names: ['example.com'] }))), [
    'fatal hostname_not_covered',
  ]);
  assert.deepEqual(found(await leafWith(['subjectAltName=DNS:*.EXAMPLE.com'])), []);
  assert.deepEqual(found(await leafWith(['keyUsage=digitalSignature'])), ['fatal hostname_not_covered']);
  assert.deepEqual(found(await leafWith([...server, 'extendedKeyUsage=clientAuth'])), ['fatal not_for_servers']);
  const hosts = ['a.example.com', '*.example.com', 'example.com', 'a.b.example.com', '0:0::1'];
  assert.deepEqual(
    hosts.map((host) => covers(['*.example.com', '::1'], host)),
    [true, true, false, false, true],
  );
});

test('a missing intermediate is fatal where that is certain, and otherwise asks for the root', async () => {
  const lab = await labChain('ECDSA-P256');
  const key = made.write('lab.key', lab.keyPem);
  const chain = made.write('lab.pem', lab.leafPem);
  assert.deepEqual(found({ chain, key }), ['error missing_intermediate']);
  assert.deepEqual(found({ chain, key, root: saved(lab).root }), ['fatal missing_intermediate']);
  assert.deepEqual(found({ chain: made.write('lab.pem', lab.fullchainPem), key }), ['warning unknown_root']);

  const certbot = await opensslFolder();
  writeChain(certbot.dir, lab);
  const [problem] = check({ chain: certbot.write('cert.pem', lab.leafPem), key }).problems;
  assert.ok(problem!.severity === 'fatal' && problem!.hint!.startsWith(join(certbot.dir, 'fullchain.pem')));

  const { key: publicKey } = await leafWith([...server, 'authorityInfoAccess=caIssuers;URI:http://ca.example/1']);
  assert.deepEqual(found({ chain: made.path('leaf.pem'), key: publicKey }), ['fatal missing_intermediate']);
  await made.certify('direct', { issuer: 'top', extensions: server });
  assert.deepEqual(
    found({ chain: made.path('direct.pem'), key: made.path('direct.key'), root: made.path('top.pem') }),
    [],
  );
});

test('a cross-signed root is sent, even once it has lapsed, and a stray certificate is not', async () => {
  await made.certify('old', { extensions: authority });
  const crossPem = await made.certify('cross', {
    issuer: 'old',
    subject: 'top',
    key: 'top.key',
    extensions: authority,
    days: 1,
  });
  const { key } = await leafWith(server);
  const stray = (await labChain('RSA-2048')).intermediatePem;
  const chain = made.write('chain', stray + crossPem + topPem + made.read('leaf.pem') + middlePem);
  const { bundle, problems } = check({ chain, key }, new Date(Date.now() + 2 * dayMs));
  assert.equal(normalised(bundle!).fullchainPem, made.read('leaf.pem') + middlePem + crossPem);
  assert.deepEqual(brief(problems), ['warning expired', 'warning unrelated_certificate']);
});

async function armProblems(
  hostnames: string[],
  control: Record<string, string[]>,
  treatment: Record<string, string[]>,
) {
  const certificates = {};
  for (const [name, names] of Object.entries({ ...control, ...treatment })) {
    // The RSA keys are slow to make, and the intermediate's is beside the point.
    certificates[name] = saved(await labChain(parseKeyType(name.split('/')[0]), { names, intermediate: 'ECDSA-P256' }));
  }
  const arms = { control: { certificates: Object.keys(control) }, treatment: { certificates: Object.keys(treatment) } };
  const plan = { hostname: hostnames[0], aliases: hostnames.slice(1), certificates, experiment: { arms } };
  return inspectPlan(plan, Object.keys(certificates), {}, new Date()).problems;
}

test('arms must cover the same names, with one certificate of each key type', async () => {
  const rsa = [...names, 'www.example.com'];
  const found = async (control, treatment, hostnames = names) =>
    brief(await armProblems(hostnames, control, treatment));
  assert.deepEqual(await found({ rsa }, { rsa, p256: rsa }), []);
  const [lacking] = await armProblems(names, { rsa }, { p256: names });
  assert.deepEqual(brief([lacking]), ['fatal arms_differ']);
  assert.match(lacking.message, /treatment lacks www\.example\.com/);
  assert.deepEqual(await found({ p256: names }, { rsa }), ['error arms_differ']);
  assert.deepEqual(await found({ rsa }, { rsa, p256: names }), ['error arms_differ']);
  assert.deepEqual(await found({ rsa }, { rsa, p256: names }, rsa), [
    'fatal hostname_not_covered',
    'error arms_differ',
  ]);
  assert.deepEqual(await found({ p256: names }, { p256: names, p384: names }), ['fatal duplicate_key_type']);
  assert.deepEqual(await found({ p256: names }, { p521: names }), [
    'warning key_not_for_browsers',
    'error key_not_for_browsers',
  ]);
});

test('several sites each bring their own pair, and a renewal must keep its names', async () => {
  const [a, b] = [names, ['b.example.org']];
  const control = { 'rsa/a': a, 'rsa/b': b };
  const found = async (treatment) => brief(await armProblems([...a, ...b], control, { ...control, ...treatment }));
  assert.deepEqual(await found({ 'p256/a': a, 'p256/b': b }), []);
  assert.deepEqual(await found({ 'p256/ab': [...a, ...b] }), []);
  assert.deepEqual(await found({ 'p256/a': a }), ['fatal hostname_not_covered']);
  assert.deepEqual(await found({ 'p256/a': a, 'p256/ab': [...a, ...b] }), ['fatal duplicate_key_type']);

  const plan = { hostname: a[0], aliases: b, certificates: {}, experiment: { arms: {} } };
  const served = check(saved(await labChain('ECDSA-P256', { names: [...a, ...b] }))).bundle;
  const renewal = saved(await labChain('ECDSA-P256', { names: a }));
  assert.deepEqual(brief(inspect(renewal, {}, expectationOf(plan, new Date())).problems), []);
  assert.deepEqual(brief(inspect(renewal, {}, expectationOf(plan, new Date(), served)).problems), [
    'fatal hostname_not_covered',
  ]);
});

test('an exact name in the RSA certificate is said to hide a wildcard in the ECDSA one', async () => {
  const wildcard = ['*.example.com'];
  const rsa = [...names, ...wildcard];
  const problems = await armProblems(names, { rsa }, { rsa, p256: wildcard });
  assert.deepEqual(brief(problems), ['error ecdsa_hidden']);
  assert.match(problems[0].message, /treatment will not serve this ECDSA certificate for shop\.example\.com/);
  assert.deepEqual(brief(await armProblems(['a.example.com'], { rsa }, { rsa, p256: wildcard })), [
    'warning ecdsa_hidden',
  ]);
  assert.deepEqual(await armProblems(names, { rsa: wildcard }, { rsa: wildcard, p256: rsa }), []);
});

test('an address that is written as a host name covers nothing', async () => {
  const source = await leafWith(['subjectAltName=DNS:192.0.2.1,IP:192.0.2.2']);
  assert.deepEqual(check(source).bundle.names, ['192.0.2.2']);
});

test('key types are taken in the spellings of other tools', () => {
  assert.deepEqual(
    ['rsa:3072', 'P-256', 'prime256v1', 'ec-384', 'mldsa44', 'rsa-512', 'constructor'].map(parseKeyType),
    ['RSA-3072', 'ECDSA-P256', 'ECDSA-P256', 'ECDSA-P384', 'ML-DSA-44', undefined, undefined],
  );
});
