// `certs check` and the monitor against Chromium and Firefox, on the same chains.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { test } from 'node:test';
import { createSecureContext } from 'node:tls';
import { inspect } from '../../../certs/check-config.ts';
import { certutil, chromium, firefox } from '../../../infra/tools/catalog.ts';
import { launchBrowser } from '../../../probes/browser/launch.ts';
import { checkTarget } from '../../../probes/monitor/check.ts';
import { scratchDir } from '../../support/basics.ts';
import { listen } from '../../support/edge.ts';
import { makeOddChains } from '../../support/odd-chains.ts';
import { toolbox } from '../../support/tools.ts';

const chains = await makeOddChains();
// At any higher security level, Node would not send the weak chains.
const ciphers = 'DEFAULT:@SECLEVEL=0';
const contexts = new Map(
  chains.map(({ host, chainPem, keyPem }) => [host, createSecureContext({ cert: chainPem, key: keyPem, ciphers })]),
);
const address = await listen(
  createServer({ ciphers, SNICallback: (host, done) => done(null, contexts.get(host)) }, (_, response) =>
    response.setHeader('connection', 'close').setHeader('content-type', 'text/html').end('<p>'),
  ),
);
const urlOf = ({ host }) => `https://${host}:${address.port}/`;

/** For each chain, whether the browser loads something from its host. */
async function acceptedBy(name: 'chromium' | 'firefox'): Promise<boolean[]> {
  const { browser, process: child } = await launchBrowser(
    {
      name,
      executable: await toolbox.ensure({ chromium, firefox }[name]),
      home: scratchDir(),
      trust: { roots: [...new Set(chains.map(({ rootPem }) => rootPem))], certutil: await toolbox.ensure(certutil) },
      route: { hosts: chains.map(({ host }) => host), ports: [address.port], address, others: {} },
      verification: 'warm',
      sandbox: false,
    },
    process.env.PATH,
  );
  try {
    const page = await browser.newPage();
    await page.goto(urlOf(chains[0]), { timeout: 120_000 });
    const accepted = [];
    for (const url of chains.map(urlOf)) {
      accepted.push(await page.evaluate(`fetch('${url}', { mode: 'no-cors' }).then(() => true, () => false)`));
    }
    return accepted;
  } finally {
    await browser.close().catch(() => child.kill('SIGKILL'));
  }
}

const [byChromium, byFirefox] = [await acceptedBy('chromium'), await acceptedBy('firefox')];

/** Those that refuse it, going by a message: the ones that it names, and otherwise both. */
const refusers = (message: string) => ({
  chromium: !/Firefox refuses/.test(message),
  firefox: !/Chromium refuses/.test(message),
});

for (const [index, chain] of chains.entries()) {
  test(`${chain.name}: the check and the monitor agree with the browsers`, async () => {
    const refused = { chromium: !byChromium[index], firefox: !byFirefox[index] };
    const isRefused = refused.chromium || refused.firefox;

    const dir = scratchDir();
    const save = (name: string, pem: string) => (writeFileSync(join(dir, name), pem), join(dir, name));
    const source = { chain: save('c', chain.chainPem), key: save('k', chain.keyPem), root: save('r', chain.rootPem) };
    const { problems } = inspect(source, {}, { hostnames: [chain.host], now: new Date(), needsKey: true });
    const grave = problems.filter(({ severity, code }) => severity !== 'warning' || code === 'key_not_for_browsers');
    assert.equal(grave.length > 0, isRefused, JSON.stringify({ refused, problems }));
    for (const { message } of grave.filter(({ code }) => code.endsWith('_browsers'))) {
      assert.deepEqual(refusers(message), refused, message);
    }

    const target = { url: urlOf(chain), address, ca: chain.rootPem };
    const watched = await checkTarget(target, { timeout: 60_000, min_validity: 0 });
    assert.equal(watched.ok, !isRefused, JSON.stringify({ refused, problems: watched.problems }));
  });
}
