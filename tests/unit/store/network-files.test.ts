import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { BlockList } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { readNetworks } from '../../../store/naming/network-files.ts';
import { networkFiles } from '../../../store/naming/network-paths.ts';
import { parsePrefix } from '../../../store/naming/prefix.ts';
import type { NetworkKind } from '../../../model/config/networks.ts';
import { InputError } from '../../../model/errors.ts';
import { scratchDir } from '../../support/basics.ts';

async function read(kind: NetworkKind, files: Record<string, string | Buffer>) {
  const dir = scratchDir();
  for (const [name, content] of Object.entries(files)) writeFileSync(join(dir, name), content);
  return Object.fromEntries(await readNetworks(kind, networkFiles(kind, [dir])));
}

const office = parsePrefix('192.0.2.0/24')!;
const vpn = parsePrefix('2001:db8::/32')!;
const clean = 'network,label\n192.0.2.0/24,"Köln, 3rd floor"\n2001:db8::/32,vpn\n';

const asSaved: Record<string, string | Buffer> = {
  clean,
  'a BOM and CRLF': `\uFEFF${clean.replaceAll('\n', '\r\n')}`,
  'UTF-16 with tabs': Buffer.from(
    '\uFEFFnetwork\tlabel\r\n192.0.2.0/24\tKöln, 3rd floor\r\n2001:db8::/32\tvpn',
    'utf16le',
  ),
  semicolons: 'sep=;\nNetwork;Label\n192.0.2.0/24;Köln, 3rd floor\n2001:db8::/32;vpn',
  'semicolons under a title': 'Networks, all sites;\n;\nNetwork;Label\n192.0.2.0/24;Köln, 3rd floor\n2001:db8::/32;vpn',
  'tabs under a title': 'Networks\nnetwork\tlabel\n192.0.2.0/24\tKöln, 3rd floor\n2001:db8::/32\tvpn',
  'a title in Windows-1252': Buffer.concat([Buffer.from('Büros,\n', 'latin1'), Buffer.from(clean)]),
  'no header': '192.0.2.0/24;Köln, 3rd floor\n2001:DB8:0::/32;vpn\n',
  'a title, comments and empty rows': `Our networks,\n,\n# the "office\n${clean},\n\n`,
  'other columns, in another order':
    'owner, Label , CIDR ,\nit, "Köln, 3rd floor" , 192.0.2.0/24 ,\nit,vpn,2001:db8::/32,\n',
  'host bits and a netmask': 'network,label\n192.0.2.7/255.255.255.0,"Köln, 3rd floor"\n2001:db8::1/32,vpn\n',
  'two files joined': clean + clean,
};
for (const [name, content] of Object.entries(asSaved)) {
  test(`labels: ${name}`, async () => {
    assert.deepEqual(await read('labels', { 'a.csv': content }), { [office]: 'Köln, 3rd floor', [vpn]: 'vpn' });
  });
}

const geoLite = {
  'GeoLite2-ASN-Blocks-IPv4.csv':
    'network,autonomous_system_number,autonomous_system_organization\n192.0.2.0/24,64496,"A, Inc."\n',
  'GeoLite2-ASN-Blocks-IPv6.csv':
    'network,autonomous_system_number,autonomous_system_organization\n2001:db8::/32,"65,551",B\n',
  'GeoLite2-Country-Blocks-IPv4.csv':
    'network,geoname_id,registered_country_geoname_id\n192.0.2.0/24,3355338,2921044\n',
  'GeoLite2-Country-Blocks-IPv6.csv': 'network,geoname_id,registered_country_geoname_id\n2001:db8::/32,,2921044\n',
  'GeoLite2-Country-Locations-en.csv':
    'geoname_id,locale_code,continent_code,country_iso_code\n3355338,en,AF,NA\n2921044,en,EU,DE\n',
};

test("GeoLite2's files are picked out of one folder, and an owner's country is not taken for the client's", async () => {
  assert.deepEqual(await read('asn', geoLite), { [office]: '64496', [vpn]: '65551' });
  assert.deepEqual(await read('country', geoLite), { [office]: 'NA', [vpn]: '' });
});

const mistakes: [NetworkKind, string | Buffer, RegExp][] = [
  ['labels', Buffer.from(clean, 'latin1'), /a\.csv:2: this is not UTF-8/],
  ['labels', Buffer.from(clean, 'utf16le'), /a\.csv is not a text file in UTF-8/],
  ['labels', 'network,label\n\n192.0.2.0/33,a\n', /a\.csv:3: "192\.0\.2\.0\/33" is not a network/],
  ['labels', '192.0.2.300/24,a\n198.51.100.0/24,b\n', /a\.csv:1: "192\.0\.2\.300\/24" is not a network/],
  ['labels', '192.0.2.0/24,a\n192.0.2.9/24,b\n', /a\.csv:2: .* is "b" here, and "a" on an earlier line/],
  ['labels', 'network,label\n192.0.2.0/24,Köln, 3rd floor\n', /a\.csv:2: the line has more cells/],
  ['labels', 'network,label\n192.0.2.0/24\n', /a\.csv:2: .* has no value/],
  ['labels', 'network,label\n192.0.2.0/24,"open\n', /a\.csv: it is not valid CSV/],
  ['labels', 'network,owner,site\n', /a\.csv:1: the header has no column named label/],
  ['labels', '192.0.2.0/24;a, b, c\n', /a\.csv:1: "192\.0\.2\.0\/24;a" is not a network/],
  ['labels', '', /a\.csv has no networks/],
  ['labels', 'PK\x03\x04', /a\.csv is not a text file/],
  ['asn', 'network,asn\n192.0.2.0/24,64.496\n', /a\.csv:2: "64\.496" is not an AS number/],
  ['asn', '192.0.2.0/24,64,496\n', /a\.csv:1: the line has more cells/],
  ['country', 'network,country\n192.0.2.0/24,Germany\n', /"Germany" is not a two-letter country code/],
  ['country', geoLite['GeoLite2-Country-Blocks-IPv4.csv'], /no locations file has the geoname_id 3355338/],
];
for (const [kind, content, message] of mistakes) {
  test(`refused: ${message.source}`, async () => {
    await assert.rejects(
      read(kind, { 'a.csv': content }),
      (error) => error instanceof InputError && message.test(error.message),
    );
  });
}

test("two addresses share a prefix exactly when Node's block list says so", async () => {
  const pair = (address: fc.Arbitrary<string>, width: number, family: 'ipv4' | 'ipv6') =>
    fc.property(address, address, fc.oneof(fc.nat(4), fc.nat(width)), (a, b, length) => {
      const list = new BlockList();
      list.addSubnet(a, length, family);
      assert.ok(parsePrefix(`${a}/${length}`));
      assert.equal(parsePrefix(`${a}/${length}`) === parsePrefix(`${b}/${length}`), list.check(b, family));
    });
  await fc.assert(pair(fc.ipV4(), 32, 'ipv4'), { seed: 1, numRuns: 500 });
  await fc.assert(pair(fc.ipV6(), 128, 'ipv6'), { seed: 1, numRuns: 500 });
  assert.equal(parsePrefix('::ffff:192.0.2.0/120'), office);
});
