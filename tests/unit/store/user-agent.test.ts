import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as fc from 'fast-check';
import { clientTypeOf } from '../../../store/naming/user-agent.ts';

const blink = 'AppleWebKit/537.36 (KHTML, like Gecko)';
const cases: Record<string, string> = {
  [`Mozilla/5.0 (Windows NT 10.0; Win64; x64) ${blink} Chrome/140.0.0.0 Safari/537.36`]: 'Chrome|140|Windows|desktop',
  [`Mozilla/5.0 (Windows NT 10.0; Win64; x64) ${blink} Chrome/140.0.0.0 Safari/537.36 Edg/140.0.0.0`]:
    'Microsoft Edge|140|Windows|desktop',
  [`Mozilla/5.0 (Linux; Android 10; K) ${blink} Chrome/139.0.0.0 Mobile Safari/537.36`]: 'Chrome|139|Android|mobile',
  [`Mozilla/5.0 (X11; Linux x86_64) ${blink} HeadlessChrome/156.0.0.0 Safari/537.36`]: 'Chrome|156|Linux|bot',
  'Mozilla/5.0 (X11; Linux x86_64; rv:153.0) Gecko/20100101 Firefox/153.0': 'Firefox|153|Linux|desktop',
  'Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.5 Mobile/15E148 Safari/604.1':
    'Safari|17|iOS|mobile',
  'Mozilla/5.0 (iPad; CPU OS 12_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/12.1 Mobile/15E148 Safari/604.1':
    'Safari|12|iOS|tablet',
  'Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 5.1; Trident/4.0)': 'Internet Explorer|8|Windows|desktop',
  [`Mozilla/5.0 (Linux; Android 6.0.1; Nexus 5X Build/MMB29P) ${blink} Chrome/140.0.0.0 Mobile Safari/537.36 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)`]:
    'Googlebot|2.1|Android|bot',
  'Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)': 'bingbot|2.0||bot',
  'curl/7.29.0': 'curl|7.29||bot',
  'python-requests/2.32.3': 'python-requests|2.32||bot',
  'Shop%20App/3.2.1 CFNetwork/1494.0.7 Darwin/23.4.0': 'Shop-App|3.2||',
  'Dalvik/2.1.0 (Linux; U; Android 7.0; SM-G930F Build/NRD90M)': 'Dalvik|2.1|Android|',
  'okhttp/4.12.0': 'okhttp|4.12||',
};
for (const [userAgent, expected] of Object.entries(cases)) {
  test(expected, () => {
    const { family, version, os, device } = clientTypeOf(userAgent)!;
    assert.equal([family, version, os, device].join('|'), expected);
  });
}

test('a blank string has no type', () => {
  assert.deepEqual(['', '  ', '-'].map(clientTypeOf), [undefined, undefined, undefined]);
});

test('whatever a client sends, its type is short and plain', () => {
  const piece = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constantFrom('Mozilla/5.0 (', 'Chrome/', 'bot', '\t', '<b>', '/1.2 ', 'x'.repeat(3000), 'compatible; '),
  );
  const property = fc.property(fc.array(piece), (pieces) => {
    for (const value of Object.values(clientTypeOf(pieces.join('')) ?? {}))
      assert.match(value ?? '', /^[\w .-]{0,40}$/);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
