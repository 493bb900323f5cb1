// Plays an operator who follows docs/runbook.md: its commands run as written, in a scratch folder that stands for /etc.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { packagePath } from '../../infra/files.ts';
import { run, spawnChild, stopChild } from '../../infra/process/child.ts';
import { freePort } from '../../infra/process/ports.ts';
import { envoy } from '../../infra/tools/catalog.ts';
import { startAcme } from './acme.ts';
import { eventually, scratchDir } from './basics.ts';
import { firstflight } from './cli.ts';
import { merged } from './config.ts';
import { shakeHands } from './shake-hands.ts';
import { runUp } from './stack.ts';
import { answering, certificateIn, listenerFilters, socketAt, tlsSocket } from './team-envoy.ts';
import { toolbox } from './tools.ts';

export const sites = ['shop.example.com', 'api.example.com'];

/** The first block of code under a heading. */
function blockUnder(heading: string) {
  const text = readFileSync(packagePath('docs/runbook.md'), 'utf8');
  const section = text.split(/^#+ /m).find((one) => one.startsWith(`${heading}\n`));
  const [, language, code] = /```(\w+)\n([^]*?)```/.exec(section ?? '') ?? assert.fail(`no code under ${heading}`);
  return { language, code: code! };
}

/** Two sites on RSA and classical groups. Each response says which group its connection has. */
function teamConfig(etc: string, port: number) {
  const routes = [{ match: { prefix: '/' }, direct_response: { status: 200 } }];
  const response_headers_to_add = [{ header: { key: 'x-group', value: '%DOWNSTREAM_TLS_GROUP%' } }];
  const filters = [
    answering('', {
      route_config: { response_headers_to_add, virtual_hosts: [{ name: 'all', domains: ['*'], routes }] },
    }),
  ];
  const tls_params = { ecdh_curves: ['X25519', 'P-256'] };
  const filter_chains = sites.map((name) => ({
    filter_chain_match: { server_names: [name] },
    transport_socket: tlsSocket({ tls_params, tls_certificates: [certificateIn(join(etc, 'letsencrypt/live', name))] }),
    filters,
  }));
  const listener = {
    name: 'https',
    address: socketAt(port),
    listener_filters: [listenerFilters.inspector],
    filter_chains,
  };
  return `# The edge of both sites.\n${stringify({ static_resources: { listeners: [listener] } })}`;
}

/** `settings` go into the config that `init` writes. Envoy serves the team's own config when this returns. */
export async function startOperator(settings: object) {
  const [etc, dir, port] = [scratchDir(), scratchDir(), await freePort()];
  const acme = await startAcme(etc);
  for (const name of sites) await acme.certbot(['certonly', '--key-type', 'rsa', '-d', name]);
  const [teamFile, configFile, baseId] = [
    join(etc, 'envoy/envoy.yaml'),
    join(dir, 'firstflight.yaml'),
    join(etc, 'base-id'),
  ];
  mkdirSync(join(etc, 'envoy'));
  writeFileSync(teamFile, teamConfig(etc, port));
  const envoys: any[] = [];
  let up: Awaited<ReturnType<typeof runUp>> | undefined;

  async function restartEnvoy(file: string) {
    const [old, epoch] = [envoys.at(-1), envoys.length];
    const id = old ? ['--base-id', readFileSync(baseId, 'utf8')] : ['--use-dynamic-base-id', '--base-id-path', baseId];
    const args = `-c ${file} --concurrency 1 -l warn --restart-epoch ${epoch} --drain-time-s 1 --parent-shutdown-time-s 5`;
    const child = spawnChild(await toolbox.ensure(envoy), [...args.split(' '), ...id], {
      cwd: dir,
      env: {},
      stdio: ['ignore', 'ignore', 'inherit'],
    });
    envoys.push(child);
    if (old) await Promise.race([once(old, 'exit'), once(child, 'exit')]);
    assert.equal(child.exitCode, null);
    await eventually(async () => assert.notEqual((await shakeHands(port, sites[0]!, { ca: acme.ca })).key, 'failed'));
  }
  const editConfig = (edit: (config: any) => object) =>
    writeFileSync(configFile, stringify(edit(parse(readFileSync(configFile, 'utf8')))));

  async function perform([program, ...args]: string[]): Promise<string> {
    if (program === 'certbot') return (await acme.certbot(args)).stdout;
    if (program === 'envoy') return (await restartEnvoy(args[1]!), '');
    if (program !== 'firstflight') return (await run(program!, args, { cwd: dir })).stdout;
    if (args[0] === 'up') return ((up = await runUp({ dir, configFile })), '');
    const { code, stdout, stderr } = await firstflight(args, { cwd: dir, timeoutMs: 900_000 });
    assert.equal(code, 0, `firstflight ${args.join(' ')}\n${stdout}\n${stderr}`);
    if (args[0] === 'init') editConfig((config) => merged(config, settings));
    return stdout;
  }

  await restartEnvoy(teamFile);
  return {
    etc,
    dir,
    port,
    teamFile,
    ca: acme.ca,
    restartEnvoy,
    sql: (query: string) => up!.sql(query),
    cli: (...args: string[]) => firstflight(args, { cwd: dir }),
    /** Does what stands under a heading, and gives the output. `before` hears of each command, with the output so far. */
    async follow(heading: string, before: (command: string, output: string) => unknown = () => {}) {
      const { language, code } = blockUnder(heading);
      if (language === 'yaml') return (editConfig((config) => ({ ...config, ...parse(code) })), '');
      let output = '';
      for (const command of code.trim().split(/\n| && /)) {
        await before(command, output);
        const said = await perform(command.replaceAll('/etc/', `${etc}/`).split(' '));
        console.log(`$ ${command}\n${said}`);
        output += said;
      }
      return output;
    },
    stopUp: () => up?.stop(),
    stop: () => Promise.all([up?.stop(), acme.stop(), ...envoys.map((child) => stopChild(child))]),
  };
}
