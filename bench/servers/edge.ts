// The product's own edge with one worker, recording as it does in service, in front of the test site.
import { dirname, join } from 'node:path';
import { freePort } from '../../infra/process/ports.ts';
import { run } from '../../infra/process/child.ts';
import { envoy } from '../../infra/tools/catalog.ts';
import { formatAddress } from '../../model/address.ts';
import { parseConfig } from '../../model/config/index.ts';
import { configuredSplit } from '../../model/split.ts';
import { ciphers, findCode, groups } from '../../model/tls.ts';
import type { ClientTls } from '../load/runner.ts';
import { sumOf } from '../../proxy/run/admin.ts';
import { startEnvoy } from '../../proxy/run/envoy.ts';
import { startPlainSite } from './node.ts';
import type { StartServer } from './server.ts';

/** The edge prefers what the client was told to ask for. */
function edgeTls({ version, cipher, groups: wanted }: ClientTls): object {
  const known = wanted?.filter((group) => findCode(groups, group));
  return {
    min_version: version === '1.0' ? version : undefined,
    ciphers: cipher && findCode(ciphers, cipher) ? [cipher] : undefined,
    groups: known?.length ? known : undefined,
  };
}

export const startEdge: StartServer = async (lab, { keyType, serverName, chainFile, keyFile }, tls) => {
  const dir = lab.makeDir();
  const address = { host: '127.0.0.1', port: await freePort() };
  const upstream = `http://${formatAddress(await startPlainSite(lab))}`;
  const settings = {
    hostname: serverName,
    edge: { listen: formatAddress(address), upstream, workers: 1, drain_timeout: '0', tls: edgeTls(tls) },
    certificates: { only: { chain: chainFile, key: keyFile } },
    experiment: { name: 'bench', arms: { control: { certificates: ['only'] } } },
  };
  const config = parseConfig(JSON.stringify(settings), join(dir, 'firstflight.yaml'));
  const [pin = '', ...pinArgs] = lab.onServerCore;
  const running = await startEnvoy({
    toolbox: lab.toolbox,
    dir,
    outputFile: join(dir, 'envoy.log'),
    split: configuredSplit(config.experiment),
    wrap: (command, args) => ({ command: pin, args: [...pinArgs, command, ...args] }),
    notify: (message) => lab.warn(message),
    model: {
      config,
      edgeName: 'bench',
      listen: address,
      probes: {},
      upstream,
      certificates: {
        only: { keyType, names: [serverName], chainFile, keyFile, watchedDirectory: dirname(chainFile) },
      },
      logFile: join(dir, 'edge.jsonl'),
      adminSocket: join(dir, 'admin.sock'),
    },
  });
  lab.defer(() => running.stop());
  if (running.moduleProblem) lab.warn(`The edge ran without its module: ${running.moduleProblem}`);
  const version = /\/(\d+\.\d+\.\d+)/.exec((await run(await lab.toolbox.ensure(envoy), ['--version'])).stdout)?.[1];
  return {
    software: `firstflight's edge (Envoy ${version})`,
    address,
    serverName,
    pids: [running.status().pid!],
    pathFor: (bytes) => `/bytes/${bytes}`,
    async counts() {
      const stats = await running.admin.stats('^listener\\..*ssl\\.(handshake|session_reused)$');
      const resumed = sumOf(stats, /session_reused$/);
      return { full: sumOf(stats, /handshake$/) - resumed, resumed };
    },
  };
};
