// The witness for tests/support/http-cases.ts.
import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { httpCases, startCaseSite } from '../../support/http-cases.ts';
import { startNginx } from '../../support/nginx.ts';

const site = await startCaseSite();
const { address, ca, stop } = await startNginx(site.upstream);
after(stop);

for (const [name, one] of Object.entries(httpCases)) {
  test(name, () => (one.beyondNginx ? assert.rejects(site.check(address, ca, one)) : site.check(address, ca, one)));
}
