// A team's Envoy with its listeners in a file, which they edit, and which they hot-restart.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { spawnChild, stopChild } from '../../../infra/process/child.ts';
import { freePort } from '../../../infra/process/ports.ts';
import { envoy } from '../../../infra/tools/catalog.ts';
import { eventually } from '../basics.ts';
import { firstflight } from '../cli.ts';
import { visit } from '../edge.ts';
import { answering, listenerFilters, socketAt, teamFolder, tlsSocket } from '../team-envoy.ts';
import { toolbox } from '../tools.ts';

export async function startTeam(overrides: object, wrap: string[]) {
  const address = { host: '127.0.0.1', port: await freePort() };
  const team = await teamFolder(
    {
      node: { id: 'team', cluster: 'team' },
      dynamic_resources: { lds_config: { path_config_source: { path: 'lds.yaml' } } },
    },
    overrides,
  );
  const chain = (name: string, body: string) => ({
    filter_chain_match: { server_names: [name] },
    transport_socket: tlsSocket(),
    filters: [answering(body)],
  });
  let edition = 0;
  /** Changes the page of another site on the same listener. */
  function edit() {
    const listener = {
      '@type': 'type.googleapis.com/envoy.config.listener.v3.Listener',
      name: 'https',
      address: socketAt(address.port),
      listener_filters: [listenerFilters.inspector],
      filter_chains: [chain('shop.example.com', 'shop'), chain('localhost', `edition ${++edition}`)],
    };
    team.write('lds.new', { resources: [listener] });
    renameSync(join(team.dir, 'lds.new'), join(team.dir, 'lds.yaml'));
  }
  const isEdited = () =>
    eventually(async () => assert.equal((await visit(address, { ca: team.ca })).body, `edition ${edition}`));
  edit();
  const attached = await firstflight(['attach', '--out', 'attached.yaml'], { cwd: team.dir, wrap });
  assert.equal(attached.code, 0, attached.stderr);

  const binary = await toolbox.ensure(envoy);
  let epoch = 0;
  function launch() {
    const [command, ...args] = [
      ...[...wrap, binary, '-c', 'attached.yaml', '--concurrency', '1', '--log-level', 'error'],
      ...['--base-id', address.port, '--restart-epoch', epoch++, '--drain-time-s', 3, '--parent-shutdown-time-s', 5],
    ].map(String);
    const child = spawnChild(command, args, { cwd: team.dir });
    child.stderr.pipe(process.stderr, { end: false });
    return child;
  }
  let running = launch();
  await isEdited();
  return {
    ...team,
    address,
    edit,
    isEdited,
    async hotRestart() {
      const old = running;
      running = launch();
      await Promise.race([once(old, 'exit'), once(running, 'exit')]);
      assert.equal(running.exitCode, null);
    },
    stop: () =>
      stopChild(running).then(() => rmSync(`/dev/shm/envoy_shared_memory_${address.port * 10}`, { force: true })),
  };
}
