// Pebble on loopback, and a certbot that talks only to it. Pebble is told to take every challenge on trust.
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, spawnChild, stopChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { certbot, pebble } from '../../infra/tools/acme.ts';
import { eventually } from './basics.ts';
import { labChain, writeChain } from './certs.ts';
import { shakeHands } from './shake-hands.ts';
import { toolbox } from './tools.ts';

/** certbot keeps its certificates in DIR/letsencrypt. `ca` is the root of all that Pebble issues. */
export async function startAcme(dir: string) {
  const [port, management] = [await freePort(), await freePort()];
  const own = await labChain('ECDSA-P256');
  const { chain, key, root } = writeChain(join(dir, 'pebble'), own);
  const settings = {
    listenAddress: `127.0.0.1:${port}`,
    managementListenAddress: `127.0.0.1:${management}`,
    certificate: chain,
    privateKey: key,
    certificateValidityPeriod: 90 * 86_400,
  };
  writeFileSync(join(dir, 'pebble.json'), JSON.stringify({ pebble: settings }));
  const env = { PEBBLE_VA_ALWAYS_VALID: '1', PEBBLE_VA_NOSLEEP: '1', PEBBLE_WFE_NONCEREJECT: '0' };
  const child = spawnChild(await toolbox.ensure(pebble), ['-config', join(dir, 'pebble.json')], {
    env,
    stdio: 'ignore',
  });
  const ca = await eventually(async () => {
    const { body, error } = await shakeHands(management, 'localhost', { ca: own.rootPem, path: '/roots/0' });
    if (!body) throw new Error(error);
    return body;
  });
  const webroot = join(dir, 'webroot');
  mkdirSync(webroot);
  const options = [
    ...['--server', `https://127.0.0.1:${port}/dir`, '--webroot', '-w', webroot],
    ...['--config-dir', join(dir, 'letsencrypt'), '--work-dir', join(dir, 'work'), '--logs-dir', join(dir, 'logs')],
    ...['--non-interactive', '--agree-tos', '--register-unsafely-without-email', '--no-random-sleep-on-renew'],
  ];
  const program = await toolbox.ensure(certbot);
  return {
    ca,
    certbot: (args: string[]) =>
      run(program, [...args, ...options], {
        env: { PATH: process.env.PATH, REQUESTS_CA_BUNDLE: root },
        timeoutMs: 300_000,
      }),
    stop: () => stopChild(child),
  };
}
