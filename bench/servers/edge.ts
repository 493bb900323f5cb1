// The product's own edge with one worker, recording as it does in service, in front of the test site.
import { join } from 'node:path';
import { makePrivateDir } from '../../infra/files.ts';
import { PartContexts } from '../../infra/host/context.ts';
import { freePort } from '../../infra/process/ports.ts';
import { run } from '../../infra/process/child.ts';
import { envoy } from '../../infra/tools/catalog.ts';
import { formatAddress } from '../../model/address.ts';
import { parseConfig } from '../../model/config/index.ts';
import { ciphers, findCode, groups } from '../../model/tls.ts';
import type { ClientTls } from '../load/runner.ts';
import { sumOf } from '../../proxy/run/own/admin.ts';
import { Edge } from '../../proxy/run/part.ts';
import { startPlainSite } from './node.ts';
import type { StartServer } from './server.ts';

/** The edge's TLS settings, so that it prefers what the client was told to ask for. */
function edgeTls({ version, cipher, groups: wanted }: ClientTls): object {
  const known = wanted?.filter((group) => findCode(groups, group));
  return {
    min_version: version === '1.0' ? version : undefined,
    ciphers: cipher && findCode(ciphers, cipher) ? [cipher] : undefined,
    groups: known?.length ? known : undefined,
  };
}

export const startEdge: StartServer = async (lab, { serverName, chainFile, keyFile }, tls) => {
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
  makePrivateDir(config.data_dir);
  const { toolbox } = lab;
  const context = new PartContexts({ toolbox, env: toolbox.env, progress: (message) => lab.warn(message) }, [
    'edge',
  ]).of(config);
  const edge = await new Edge(context, { prefix: lab.onServerCore }).start();
  lab.defer(() => edge.stop());
  const version = /\/(\d+\.\d+\.\d+)/.exec((await run(await lab.toolbox.ensure(envoy), ['--version'])).stdout)?.[1];
  return {
    software: `firstflight's edge (Envoy ${version})`,
    address,
    serverName,
    pids: [edge.process()!.pid!],
    pathFor: (bytes) => `/bytes/${bytes}`,
    async counts() {
      const stats = await edge.own!.admin.stats('^listener\\..*ssl\\.(handshake|session_reused)$');
      const resumed = sumOf(stats, /session_reused$/);
      return { full: sumOf(stats, /handshake$/) - resumed, resumed };
    },
  };
};
