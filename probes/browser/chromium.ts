import type { ChildProcess } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import puppeteer, { type ConnectionTransport } from 'puppeteer-core';
import { formatAddress } from '../../model/address.ts';
import type { BrowserSpec, Engine, Route, Spawn } from './engine.ts';
import { rehearsalHost } from './rehearsal.ts';
import { installRoots } from './trust.ts';

const disabledFeatures = [
  // After 250 ms without an answer, Chromium opens a second connection.
  'PermitTcpSocketPoolConnectBackupJobs',
  // These would refuse the request that warms verification, where the edge has a private address.
  'LocalNetworkAccessChecks',
  // These talk to the internet.
  'AutofillServerCommunication',
  'NetworkTimeServiceQuerying',
  'OptimizationHints',
  // These start renderers for each new window, which compete with the first handshake for the CPU.
  'SpareRendererForSitePerProcess',
  'WebUIOmniboxPopup',
  'WebUIOmniboxAimPopup',
  'WebUIOmniboxFullPopup',
  'InitialWebUI',
  'WebUIReloadButton',
  'PreloadTopChromeWebUI',
];

const flags = [
  `--disable-features=${disabledFeatures.join(',')}`,
  // Gives pages chrome.benchmarking.closeConnections().
  '--enable-net-benchmarking',
  // A pipe, because any local user could connect to a debugging port and read the secrets that a journey types.
  '--remote-debugging-pipe',
  // The edge sees TCP only, and a proxy would put its own round trips into the TLS time.
  '--disable-quic',
  '--no-proxy-server',
  '--disable-back-forward-cache',
  '--disable-component-update',
  '--disable-domain-reliability',
  '--disable-field-trial-config',
  '--disable-gpu',
  '--no-pings',
  '--no-startup-window',
];

const preferences = {
  // With prediction on, Chromium connects before the request, and the TLS time reads 0.
  net: { network_prediction_options: 2 },
  alternate_error_pages: { enabled: false },
  credentials_enable_service: false,
  safebrowsing: { enabled: false },
};

function resolverRules({ hosts, address, others }: Route): string[] {
  const own = hosts.map((host) => (address ? `MAP ${host} ${formatAddress(address)}` : `EXCLUDE ${host}`));
  const further = Object.entries(others).map(([host, to]) => (host === to ? `EXCLUDE ${host}` : `MAP ${host} ${to}`));
  return [...own, ...further, 'MAP * ~NOTFOUND'];
}

/** The DevTools protocol on descriptors 3 and 4: JSON messages, each ended by a zero byte. */
function pipeTransport(child: ChildProcess): ConnectionTransport {
  const [input, output] = [child.stdio[3] as Writable, child.stdio[4] as Readable];
  const transport: ConnectionTransport = {
    send: (message) => void input.write(`${message}\0`),
    close: () => input.end(),
  };
  let rest = '';
  output.setEncoding('utf8').on('data', (text: string) => {
    const messages = (rest + text).split('\0');
    rest = messages.pop()!;
    // Puppeteer expects the promises that one message settles to run before the next arrives.
    for (const message of messages) setImmediate(() => transport.onmessage?.(message));
  });
  output.on('close', () => transport.onclose?.());
  for (const pipe of [input, output]) pipe.on('error', () => {});
  return transport;
}

export async function startChromium(spec: BrowserSpec, spawn: Spawn): Promise<Engine> {
  const profile = join(spec.home, 'profile');
  await installRoots(join(spec.home, '.pki/nssdb'), spec.trust);
  await mkdir(join(profile, 'Default'), { recursive: true });
  await writeFile(join(profile, 'Default/Preferences'), JSON.stringify(preferences));
  const args = [...flags];
  if (!spec.sandbox) args.push('--no-sandbox');
  const rules = [`MAP ${rehearsalHost} 127.0.0.1`, ...(spec.route ? resolverRules(spec.route) : [])];
  args.push(`--host-resolver-rules=${rules.join(', ')}`);
  const child = spawn(await puppeteer.defaultArgs({ browser: 'chrome', headless: true, userDataDir: profile, args }));
  return {
    browser: await puppeteer.connect({ transport: pipeTransport(child), protocolTimeout: 0 }),
    closeConnections: async (page) => void (await page.evaluate('chrome.benchmarking.closeConnections()')),
  };
}
