// An edge that runs for one comparison. It listens on loopback only and has a data folder of its own, so no visitor can
// reach it and it does not affect the rollout.
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Surroundings } from '../../infra/host/part.ts';
import { freePort } from '../../infra/process/ports.ts';
import { type Config, parseConfig, type PartialConfig } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import type { StackStatus } from '../../model/status.ts';
import { issueLabChains } from '../init/lab.ts';
import { startStack } from '../up.ts';

export interface OwnEdge {
  readonly config: Config;
  readonly status: StackStatus;
  /** Stops it, removes its folder, and gives the lines in which it recorded its connections. */
  stop(): Promise<string>;
}

async function isReachable(upstream: string): Promise<boolean> {
  const { hostname, port, protocol } = new URL(upstream);
  const socket = connect(Number(port || (protocol === 'https:' ? 443 : 80)), hostname.replace(/^\[|\]$/g, ''));
  const connected = once(socket, 'connect', { signal: AbortSignal.timeout(5000) });
  return connected
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

/** The upstream settings of the config's site if that answers. Otherwise none, which leaves the test site. */
async function upstreamOf({ edge }: PartialConfig, { progress }: Pick<Surroundings, 'progress'>): Promise<object> {
  if (!edge?.upstream || edge.upstream === 'demo') return {};
  const { upstream, upstream_ca, upstream_server_name, upstream_host } = edge;
  if (await isReachable(upstream)) return { upstream, upstream_ca, upstream_server_name, upstream_host };
  progress(`${upstream} does not answer, so the browsers load the test site in its place.`);
  return {};
}

/** Takes the site's names, certificates, arms and TLS settings from `given`. All else is left at its default. */
async function configOf(given: PartialConfig, dir: string, upstream: object): Promise<Config> {
  const hostname = given.hostname ?? 'shop.example.com';
  const files = (name: string): object => ({ chain: `${name}/fullchain.pem`, key: `${name}/privkey.pem` });
  const settings = {
    hostname,
    edge: { name: 'compare', listen: `127.0.0.1:${await freePort()}`, upstream: 'demo', drain_timeout: '0' },
    certificates: { rsa: files('rsa'), ecdsa: files('ecdsa') },
    experiment: {
      name: 'compare',
      arms: { control: { certificates: ['rsa'] }, treatment: { certificates: ['rsa', 'ecdsa'], percent: 0 } },
    },
  };
  const lab = parseConfig(JSON.stringify(settings), join(dir, 'firstflight.yaml'));
  if (given.certificates && !given.experiment) {
    throw new InputError('the config has certificates and no experiment', 'Name the arms under experiment.arms.');
  }
  const { aliases, probes, certificates = lab.certificates, experiment = lab.experiment } = given;
  const arms = Object.entries(experiment.arms).map(
    ([name, arm]) => [name, { ...arm, probe_listen: undefined }] as const,
  );
  const unknown = arms.flatMap(([, arm]) => arm.certificates).find((name) => !Object.hasOwn(certificates, name));
  if (unknown) {
    throw new InputError(`there is no certificate named ${unknown}; there are ${Object.keys(certificates).join(', ')}`);
  }
  if (!given.certificates) await issueLabChains(dir, [hostname, ...aliases]);
  const edge = { ...lab.edge, ...upstream, tls: given.edge?.tls };
  return { ...lab, aliases, probes, certificates, edge, experiment: { ...experiment, arms: Object.fromEntries(arms) } };
}

function connectionLines({ data_dir }: Config): string {
  const { spool } = layoutOf(data_dir);
  const logs = readdirSync(spool).filter((name) => /^edge.*\.jsonl$/.test(name));
  const lines = logs.flatMap((name) => readFileSync(join(spool, name), 'utf8').split('\n'));
  return lines.flatMap((line) => (line.includes('"source":"probe"') ? [`${line}\n`] : [])).join('');
}

/** Starts the edge. With `onTestSite` it serves the test site, whatever the config's upstream is. */
export async function startOwnEdge(
  given: PartialConfig,
  surroundings: Surroundings,
  onTestSite: boolean,
): Promise<OwnEdge> {
  const dir = mkdtempSync(join(tmpdir(), 'firstflight-compare-'));
  const remove = (): void => {
    process.off('exit', remove);
    rmSync(dir, { recursive: true, force: true });
  };
  // The folder holds copies of private keys, so a second Ctrl-C must remove it too.
  process.on('exit', remove);
  try {
    const progress = (message: string): void => surroundings.progress(message);
    const config = await configOf(given, dir, onTestSite ? {} : await upstreamOf(given, { progress }));
    const stack = await startStack(config, surroundings, ['edge']);
    const stop = (): Promise<string> =>
      stack
        .stop()
        .then(() => connectionLines(config))
        .finally(remove);
    return { config, status: await stack.status(), stop };
  } catch (error) {
    remove();
    throw error;
  }
}
