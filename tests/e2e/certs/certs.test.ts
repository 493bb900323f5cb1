import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { test } from 'node:test';
import { firstflight } from '../../support/cli.ts';
import { opensslFolder } from '../../support/openssl.ts';

const { dir, path, read, write, run } = await opensslFolder();
const certs = (command: string) => firstflight(['certs', ...command.split(' ')], { cwd: dir });
const issue =
  'issue --hostname shop.example.com,192.0.2.1 --key p256 --intermediate-key rsa2048 --root-key p384 --json';
const issued = await certs(issue);
const lab = 'lab-certs/ecdsa-p256';

test('certs issue makes a chain that OpenSSL verifies, with the keys and the size that it says', async () => {
  assert.equal(issued.code, 0, issued.stderr);
  const verify = `verify -x509_strict -purpose sslserver -CAfile ${lab}/root.pem -untrusted ${lab}/fullchain.pem`;
  assert.match(
    await run(`${verify} -verify_hostname shop.example.com -verify_ip 192.0.2.1 ${lab}/fullchain.pem`),
    /OK/,
  );
  await run(`crl2pkcs7 -nocrl -certfile ${lab}/fullchain.pem -certfile ${lab}/root.pem -out all.p7b`);
  const keySizes = (await run('pkcs7 -in all.p7b -print_certs -text')).match(/(?<=Public-Key: \()\d+/g);
  assert.deepEqual(keySizes, ['256', '2048', '384']);
  const blocks = read(`${lab}/fullchain.pem`).match(/^[\w+/=\n]+$/gm)!;
  const bytes = blocks.reduce((sum, block) => sum + Buffer.from(block, 'base64').length, 0);
  assert.equal(JSON.parse(issued.stdout).chains[0].chain_bytes, bytes);
  assert.equal(statSync(path(`${lab}/privkey.pem`)).mode & 0o777, 0o600);
});

test('certs issue replaces no key unasked', async () => {
  const before = read(`${lab}/privkey.pem`);
  const { code, stderr } = await certs(issue);
  assert.deepEqual([code, read(`${lab}/privkey.pem`)], [2, before]);
  assert.match(stderr, /already exists\n.*--force/);
});

test('certs check exits 0 for good files, 1 for a failed check and 2 for a file that it cannot read', async () => {
  const good = await certs(`check ${lab}/fullchain.pem ${lab}/privkey.pem --json`);
  assert.deepEqual([good.code, JSON.parse(good.stdout).problems], [0, []]);

  const config = {
    hostname: 'www.example.com',
    edge: { listen: '127.0.0.1:8443', upstream: 'demo' },
    certificates: { ecdsa: { chain: lab } },
    experiment: { name: 'test', arms: { control: { certificates: ['ecdsa'] } } },
  };
  write('other.yaml', JSON.stringify(config));
  const failed = await certs('check --config other.yaml');
  assert.equal(failed.code, 1);
  assert.match(failed.stdout, /ecdsa-p256\/fullchain\.pem: the certificate does not cover www\.example\.com/);

  const missing = await certs('check nothing.pem');
  assert.equal(missing.code, 2);
  assert.match(missing.stdout + missing.stderr, /nothing\.pem: there is no such file/);
});
