import assert from 'node:assert/strict';
import { test } from 'node:test';
import { secretsOf } from '../../../infra/host/secrets.ts';
import { parseDuration, parsePercent, parseSize } from '../../../model/config/fields.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { decodeLossily } from '../../../model/text.ts';

const clean = `hostname: shop.example.com
edge:
  listen: 127.0.0.1:8443
  upstream: http://127.0.0.1:3000
certificates:
  rsa:   { chain: rsa/fullchain.pem,   key: rsa/privkey.pem }
  ecdsa: { chain: ecdsa/fullchain.pem, key: ecdsa/privkey.pem }
experiment:
  name: ecdsa-rollout
  arms:
    control:   { certificates: [rsa] }
    treatment: { certificates: [rsa, ecdsa], percent: 5 }
web:
  listen: 127.0.0.1:8080
`;
const parse = (text: string | Buffer) => parseConfig(decodeLossily(Buffer.from(text)), '/site/firstflight.yaml');

test('paths are relative to the file', () => {
  const config = parse(clean);
  assert.equal(config.data_dir, '/site/.firstflight');
  assert.equal(config.certificates.rsa.chain, '/site/rsa/fullchain.pem');
  assert.deepEqual(config.edge.listen, { host: '127.0.0.1', port: 8443 });
  assert.equal(config.experiment.arms.treatment.percent, 5);
});

for (const [name, saved] of Object.entries({
  'CRLF and a BOM': `\uFEFF${clean.replaceAll('\n', '\r\n')}`,
  'UTF-16': Buffer.from(`\uFEFF${clean}`, 'utf16le'),
  'Windows-1252': Buffer.from(`# caf\xe9\n${clean}`, 'latin1'),
  'no-break spaces': clean.replaceAll('\n  ', '\n\u00a0\u00a0').replace('hostname: ', 'hostname:\u00a0'),
  'a code fence': '```yaml\n' + clean + '```\n',
  'a percent sign': clean.replace('percent: 5', 'percent: "5%"'),
  'an empty section': `${clean}store:\n  # url: https://clickhouse.example.com\n`,
  'a capitalised host name': clean.replace('shop.example.com', 'Shop.Example.com.'),
})) {
  test(`a config with ${name} reads as the clean one`, () => assert.deepEqual(parse(saved), parse(clean)));
}

for (const [from, to, expected] of [
  [
    '  listen: 127.0.0.1:8443',
    '  lisen: 127.0.0.1:8443',
    /:3: edge\.lisen: unknown key; did you mean listen\? Allowed/,
  ],
  ['127.0.0.1:8443', '127.0.0.1:84430', /:3: edge\.listen: must be an IP address and a port.*84430/],
  ['percent: 5', 'percent: 150', /:12: experiment\.arms\.treatment\.percent: must be a percentage from 0 to 100/],
  ['percent: 5', 'percent: 0.001', /:12: .*steps of 0\.01/],
  ['[rsa, ecdsa]', '[rsa, ecsda]', /:12: .*no certificate named ecsda; certificates has rsa, ecdsa/],
  ['hostname: shop.example.com\n', '', /:1: hostname: is missing/],
  ['shop.example.com', 'https://shop.example.com', /:1: hostname: must be a host name/],
  ['web:', 'edge:', /:13: Map keys must be unique/],
  ['  upstream', '\tupstream', /:4: Tabs/],
  ['web:', 'store: { user: me }\nweb:', /:13: store\.user: .*needs store\.url/],
  ['web:', 'collector: { listen: "0.0.0.0:4318" }\nweb:', /:13: collector\.listen: .*needs collector\.tls/],
] as const) {
  test(`the mistake ${JSON.stringify(to)} is reported with its line`, () => {
    assert.throws(
      () => parse(clean.replace(from, to)),
      (error) => error instanceof InputError && (assert.match(error.message, expected), true),
    );
  });
}

test('quantities carry their units', () => {
  assert.deepEqual(['1h30m', '250ms', '7d', '30', 'soon'].map(parseDuration), [
    54e5,
    250,
    6048e5,
    undefined,
    undefined,
  ]);
  assert.deepEqual(['1kB', '2 MiB', '5'].map(parseSize), [1000, 2 << 20, undefined]);
  assert.deepEqual(['0.01', '100%', '-1', '1e1', '2,5'].map(parsePercent), [
    0.01,
    100,
    undefined,
    undefined,
    undefined,
  ]);
});

test('a token that the collector would cut at its first space is refused', () => {
  const config = parse(`${clean}collector: { token_env: TOKEN }`);
  assert.equal(secretsOf(config, { TOKEN: 'abc123\n' }).collectorToken.reveal(), 'abc123');
  assert.throws(() => secretsOf(config, { TOKEN: 'two words' }).collectorToken, /TOKEN must be one word/);
});
