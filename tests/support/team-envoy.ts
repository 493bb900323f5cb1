// An Envoy that a team runs itself, and pieces of configs for it.
import assert from 'node:assert/strict';
import { globSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { stringify } from 'yaml';
import { startStack } from '../../app/up.ts';
import { readIfPresent } from '../../infra/files.ts';
import { spawnChild, stopChild } from '../../infra/process/child.ts';
import { envoy } from '../../infra/tools/catalog.ts';
import { Toolbox } from '../../infra/tools/toolbox.ts';
import { loadConfig } from '../../model/config/index.ts';
import { extension, typed } from '../../proxy/config/model.ts';
import { attachTo } from '../../proxy/run/attached/install.ts';
import { attachedPathsOf } from '../../proxy/run/attached/paths.ts';
import { scratchDir } from './basics.ts';
import { labCertificates } from './certs.ts';
import { merged, writeConfig } from './config.ts';
import { recordLines } from './records.ts';
import { toolbox } from './tools.ts';

/** Starts Envoy as a service manager would, with an empty environment, and waits until it serves. */
export async function runEnvoy(
  cwd: string,
  file: string,
  { binary = undefined as string | undefined, flags = [] as string[], ...options }: any = {},
) {
  const args = ['-c', file, '--disable-hot-restart', '--concurrency', '1', '--file-flush-interval-msec', '100'];
  const child = spawnChild(binary ?? (await toolbox.ensure(envoy)), [...args, ...flags], { cwd, env: {}, ...options });
  let output = '';
  child.stderr.on('data', (chunk) => (output += chunk));
  child.stdout.resume();
  // Its listeners accept from just before the worker's thread starts.
  const threads = () => globSync(`/proc/${child.pid}/task/*/comm`).map((file) => readIfPresent(file));
  while (!threads().includes('wrk:worker_0\n')) {
    assert.ok(child.exitCode === null && child.signalCode === null, `Envoy ended:\n${output.slice(-2000)}`);
    await sleep(25);
  }
  return { pid: child.pid, output: () => output, stop: () => stopChild(child) };
}

export const socketAt = (port: number, address = '127.0.0.1') => ({ socket_address: { address, port_value: port } });

export const listenerFilters = {
  proxy: extension('proxy', 'filters.listener.proxy_protocol.v3.ProxyProtocol'),
  inspector: extension('inspector', 'filters.listener.tls_inspector.v3.TlsInspector'),
};

export const certificateIn = (dir: string) => ({
  certificate_chain: { filename: `${dir}/fullchain.pem` },
  private_key: { filename: `${dir}/privkey.pem` },
});

/** Ends TLS with the lab's RSA certificate, unless `common` says otherwise. */
export function tlsSocket(common: object = {}, context: object = {}) {
  const common_tls_context = { tls_certificates: [certificateIn('rsa')], ...common };
  return extension('tls', 'transport_sockets.tls.v3.DownstreamTlsContext', { common_tls_context, ...context });
}

/** Answers every request with `body`. */
export function answering(body: string, settings: object = {}) {
  const routes = [{ match: { prefix: '/' }, direct_response: { status: 200, body: { inline_string: body } } }];
  return extension('http', 'filters.network.http_connection_manager.v3.HttpConnectionManager', {
    stat_prefix: 'site',
    delayed_close_timeout: '0s',
    route_config: { virtual_hosts: [{ name: 'all', domains: ['*'], routes }] },
    http_filters: [extension('router', 'filters.http.router.v3.Router')],
    ...settings,
  });
}

export function clusterAt(name: string, port: number) {
  const endpoints = [{ lb_endpoints: [{ endpoint: { address: socketAt(port) } }] }];
  return { name, load_assignment: { cluster_name: name, endpoints } };
}

/** The content of an LDS file. */
export const listenerFile = (...listeners: object[]) => ({
  resources: listeners.map((listener) => typed('envoy.config.listener.v3.Listener', { ...listener })),
});

export const fromFile = (path: string) => ({ path_config_source: { path } });

export const fileLog = (path: string, format: string) =>
  extension('file', 'access_loggers.file.v3.FileAccessLog', {
    path,
    log_format: { text_format_source: { inline_string: `${format}\n` } },
  });

export const proxyHeader = (source: string, { sourcePort = 40_000, to = '', port = 443 } = {}) =>
  source.includes(':')
    ? `PROXY TCP6 ${source} ${to || '2001:db8::443'} ${sourcePort} ${port}\r\n`
    : `PROXY TCP4 ${source} ${to || '198.51.100.1'} ${sourcePort} ${port}\r\n`;

/** A folder with lab certificates, the team's envoy.yaml, and a config (see config.ts) that names it. Starts nothing. */
export async function teamFolder(bootstrap: object | string, overrides: object = {}, dir = scratchDir()) {
  const { ca } = await labCertificates(dir);
  const write = (name: string, content: object | string) =>
    writeFileSync(
      join(dir, name),
      typeof content === 'string' ? content : stringify(content, { aliasDuplicateObjects: false }),
    );
  write('envoy.yaml', bootstrap);
  const edge = { listen: undefined, upstream: undefined, envoy_config: 'envoy.yaml' };
  const configure = (more: object = {}) => writeConfig(dir, merged(merged({ edge }, overrides), more));
  configure();
  const configFile = join(dir, 'firstflight.yaml');
  const shared = join(dir, 'firstflight-envoy');
  const surroundings = (more: object = {}) => {
    const env = { ...process.env, ...more };
    return { env, toolbox: new Toolbox(env, console.error), progress() {} };
  };
  return {
    dir,
    ca,
    configFile,
    shared,
    write,
    /** By a rename, which is the only change that Envoy notices. */
    publish(name: string, content: object | string) {
      write('next', content);
      renameSync(join(dir, 'next'), join(dir, name));
    },
    configure,
    surroundings,
    config: () => loadConfig(configFile),
    /** The edge role alone, in this process. */
    up: () => startStack(loadConfig(configFile), surroundings(), ['edge']),
    attach(out = 'attached.yaml', env: object = {}) {
      const config = loadConfig(configFile);
      return attachTo(config, attachedPathsOf(config), surroundings(env), { out: join(dir, out) });
    },
    records: (): any[] => recordLines(join(shared, 'records')).map((line) => JSON.parse(line)),
  };
}
