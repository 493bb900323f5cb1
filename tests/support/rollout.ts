import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { runInNewContext } from 'node:vm';
import { parse, stringify } from 'yaml';
import { packagePath } from '../../infra/files.ts';
import { spawnChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { parseAddress } from '../../model/address.ts';
import { type CrowdOptions, runCrowd, visitorAddress } from '../../probes/crowd/crowd.ts';
import { brokenKind, ordinaryKinds } from '../../probes/crowd/kinds.ts';
import { eventually } from './basics.ts';
import { issueChain, labNames, writeChain } from './certs.ts';
import { launcher } from './cli.ts';
import { merged } from './config.ts';

export { brokenKind, freePort, ordinaryKinds };

/** A webhook receiver on loopback. It answers with `status`, and keeps only the messages that it accepts. */
export async function startWebhook() {
  const hook = { url: '', status: 200, messages: [] as any[], headers: {} as any, stop: () => void server.close() };
  const server = createServer(async (request, response) => {
    const body = await json(request);
    if (hook.status === 200) hook.messages.push(body);
    hook.headers = request.headers;
    response.writeHead(hook.status, { connection: 'close' }).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  hook.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/services/secret-path`;
  return hook;
}

/** An upstream in this process, which answers 200 to everything. */
export async function startPlainSite() {
  const server = createServer((_, response) => response.end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => void server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, stop };
}

interface Site {
  readonly dir: string;
  readonly ca: string;
  readonly endpoints: Record<string, string>;
}

/** Simulated visitors at a stack from `runUp`. Visitors from 64,000 on are in 127.65.0.0/16. */
export function crowdAt(site: Site, options: Partial<CrowdOptions> & { visitors: number }) {
  const root = (name: string) => readFileSync(join(site.dir, name, 'root.pem'), 'utf8');
  return runCrowd({
    edge: parseAddress(site.endpoints.edge),
    hostname: 'shop.example.com',
    roots: { rsa: root('rsa'), ecdsa: root('ecdsa') },
    kinds: ordinaryKinds,
    visitorsPerSecond: 400,
    ...options,
  });
}

/** A connection from visitor `index` that has fetched a page. `isEcdsa` is what the client saw, unless it resumed. */
export async function openVisit(site: Site, index: number, session?: Buffer) {
  const route = { ...parseAddress(site.endpoints.edge), localAddress: visitorAddress(index) };
  const socket = connect({ ...route, servername: 'shop.example.com', ca: site.ca, ecdhCurve: 'X25519', session });
  const ticket = once(socket, 'session').then(
    ([value]) => value as Buffer,
    () => undefined,
  );
  await once(socket, 'secureConnect');
  const seen = { isEcdsa: socket.getPeerCertificate().asn1Curve !== undefined, isResumed: socket.isSessionReused() };
  const request = async () => {
    socket.write('HEAD / HTTP/1.1\r\nHost: shop.example.com\r\n\r\n');
    const [answer] = await once(socket, 'data', { signal: AbortSignal.timeout(60_000) });
    assert.match(String(answer), /^HTTP\/1.1 200/);
  };
  await request();
  return { ...seen, ticket, request, close: () => void socket.end() };
}

/** Which of the visitors 0 to `count` - 1 are served ECDSA. */
export async function ecdsaVisitors(site: Site, count: number) {
  const found: number[] = [];
  for (let index = 0; index < count; index++) {
    const visit = await openVisit(site, index);
    visit.close();
    if (visit.isEcdsa) found.push(index);
  }
  return found;
}

/** The fenced block of docs/rollout.md that holds `marker`. */
export function documented(marker: string) {
  const blocks = [...readFileSync(packagePath('docs/rollout.md'), 'utf8').matchAll(/```\w+\n([^`]+)```/g)];
  return blocks.find(([, block]) => block.includes(marker))[1];
}

/** What the documented Argo Rollouts and Flagger examples make of the web role at `web`, by those controllers' rules. */
export async function askControllers(web: string, token: string) {
  const [metric] = parse(documented('kind: AnalysisTemplate')).spec.metrics;
  const { url, headers } = metric.provider.web;
  const response = await fetch(`http://${web}${new URL(url).pathname}`, {
    headers: headers.map(({ key, value }) => [key, value.replace('{{ args.token }}', token)]),
  });
  // The conditions keep to the operators that Argo's language shares with JavaScript.
  const result = response.ok ? await response.json() : undefined;
  const holds = (condition: string) => runInNewContext(condition, { result });
  const phases = [
    ['Failed', metric.failureCondition],
    ['Successful', metric.successCondition],
    ['Inconclusive', 'true'],
  ];
  const argo = result ? phases.find(([, condition]) => holds(condition))[0] : 'Error';

  const flagger: string[] = [];
  for (const hook of parse(documented('confirm-promotion')).analysis.webhooks) {
    const { pathname, username, password } = new URL(hook.url.replace('TOKEN', token));
    const { status } = await fetch(`http://${web}${pathname}`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', authorization: `Basic ${btoa(`${username}:${password}`)}` },
      body: JSON.stringify({ name: 'shop', namespace: 'prod', phase: 'Progressing', checksum: '5d8f' }),
    });
    if (status <= 202) flagger.push(hook.type);
  }
  return { argo, flagger };
}

/** Starts a command of the CLI and leaves it running. */
export function startCommand(site: { configFile: string }, args: string[], env: object = {}) {
  const child = spawnChild(launcher, [...args, '--config', site.configFile], { env: { ...process.env, ...env } });
  const run = { child, stdout: '', stderr: '', exit: once(child, 'close').then(([code]) => code as number | null) };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (run[name] += chunk));
  return run;
}

/** Changes a lab folder's config, as an operator would between restarts. */
export function editConfig(site: { configFile: string }, overrides: object) {
  writeFileSync(site.configFile, stringify(merged(parse(readFileSync(site.configFile, 'utf8')), overrides)));
}

/** Renews a running site's ECDSA chain, under a new root unless `more` names the authority, and waits for the edge. */
export async function renew(site: { dir: string; status(): Promise<any> }, more: object = {}) {
  const chain = await issueChain({ names: labNames, leaf: 'ECDSA-P256', ...more });
  writeChain(join(site.dir, 'ecdsa'), chain);
  const serial = BigInt(`0x${new X509Certificate(chain.leafPem).serialNumber}`);
  await eventually(async () => {
    const { certificates } = (await site.status()).edge;
    assert.ok(certificates.some(({ serial_number }) => BigInt(`0x${serial_number}`) === serial));
  });
}
