import assert from 'node:assert/strict';
import { test } from 'node:test';
import { rootCertificates } from 'node:tls';
import { decodeContents } from '../../../certs/decode.ts';
import { dialable, isLoopback, parseAddress } from '../../../model/address.ts';
import { decodeLossily, decodeText, nearest } from '../../../model/text.ts';
import { readYamlDocument } from '../../../model/yaml-document.ts';

const utf16 = (text: string) => Buffer.from(text, 'utf16le');
const encodings: Record<string, (text: string) => Buffer> = {
  'UTF-8': (text) => Buffer.from(text),
  'UTF-8 with a BOM': (text) => Buffer.from(`\uFEFF${text}`),
  'UTF-16LE with a BOM': (text) => utf16(`\uFEFF${text}`),
  'UTF-16BE with a BOM': (text) => utf16(`\uFEFF${text}`).swap16(),
};
const texts = ['', 'SELECT 1', 'pässwörd€', 'name: café\n', `${'10.0.0.0/8,office\n'.repeat(20_000)}10.1.0.0/16,Köln`];

for (const [name, encode] of Object.entries(encodings)) {
  test(`text in ${name} is read exactly`, () => {
    for (const text of texts) assert.ok(decodeText(encode(text), 'f') === text, text.slice(-30));
  });
}

test('text in another encoding is refused with its line and the cure, and never misread', () => {
  const refused = (line: number) => ({ message: `f:${line}: this is not UTF-8`, hint: /Save it as UTF-8/ });
  assert.throws(() => decodeText(Buffer.from("SELECT\r\n'Köln'", 'latin1'), 'f'), refused(2));
  assert.throws(() => decodeText(utf16('SELECT 1'), 'f'), refused(1));
  assert.throws(() => decodeText(utf16('SELECT 1').swap16(), 'f'), refused(1));
  assert.equal(decodeText(Buffer.from("SELECT '\uFFFD'"), 'f'), "SELECT '\uFFFD'");

  const yaml = (bytes: Buffer) => readYamlDocument('f', decodeLossily(bytes)).document.toJS();
  assert.deepEqual(yaml(Buffer.from('# Köln\na: b # Köln', 'latin1')), { a: 'b' });
  assert.throws(() => yaml(Buffer.from('# Köln\na: Köln', 'latin1')), refused(2));
  assert.throws(() => yaml(utf16('a: b')), refused(1));
  assert.throws(() => decodeContents(utf16(rootCertificates[0])), /UTF-16 without a byte order mark/);
});

test('a near word is suggested, and a far one is not', () => {
  const suggest = (word: string) => nearest(word, ['listen', 'upstream', 'name']);
  assert.deepEqual(['lisen', 'UPSTREAM', 'up_streams', 'colour'].map(suggest), [
    'listen',
    'upstream',
    'upstream',
    undefined,
  ]);
});

test('an address is the same however it is spelled, and a doubtful spelling is refused', () => {
  for (const host of ['127.9.0.1', '::1', '0:0::1', '::ffff:127.0.0.1', 'localhost']) assert.ok(isLoopback(host), host);
  for (const host of ['128.0.0.1', '::', '127.1', '127.example.com']) assert.ok(!isLoopback(host), host);
  const dialled = (text: string) => dialable(parseAddress(text)).host;
  assert.deepEqual([':443', '[::0]:443', '192.0.2.1:443'].map(dialled), ['127.0.0.1', '::1', '192.0.2.1']);
  for (const text of ['10.1:80', '010.0.0.1:80', '::1:80', '127.0.0.1:0', '127.0.0.1', '']) {
    assert.equal(parseAddress(text), undefined, text);
  }
});
