// Stands in for a kubelet. It runs a pod template's containers as they are written, with this machine's programs for
// their images, each in a root of its own and all in the pod's network namespace.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, mkdtempSync, openSync, readFileSync, readlinkSync } from 'node:fs';
import { symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { packageRoot } from '../../../infra/files.ts';
import { repeat } from '../../../infra/host/repeat.ts';
import { collector, edgeModule } from '../../../infra/tools/catalog.ts';
import { oldestEnvoy } from '../../../infra/tools/edge.ts';
import { bubblewrap, envoyGateway } from '../../../infra/tools/gateway.ts';
import { replaceLink } from '../../../proxy/run/swap.ts';
import { eventually, scratchDir } from '../basics.ts';
import { launcher } from '../cli.ts';
import { toolbox } from '../tools.ts';

/** Where the control plane and the store listen, as pods see it. */
export const nodeAddress = '10.77.0.1';

const ipCommand = (command: string, pid = process.pid) =>
  execFileSync('nsenter', ['-t', String(pid), '-n', 'ip', ...command.split(' ')]);

export async function startNode(api) {
  for (const command of ['link set lo up', `addr add ${nodeAddress} dev lo`, 'addr add 10.99.0.0/16 dev lo'])
    ipCommand(command);
  const image = scratchDir();
  const [bwrap, envoy, gateway, module, otelcol] = await Promise.all(
    [bubblewrap, oldestEnvoy, envoyGateway, edgeModule, collector].map((tool) => toolbox.ensure(tool)),
  );
  for (const [name, path] of Object.entries({ envoy, 'envoy-gateway': gateway, firstflight: launcher }))
    symlinkSync(path, join(image, name));
  writeFileSync(
    join(image, 'hosts'),
    `127.0.0.1 localhost\n${nodeAddress} envoy-gateway.envoy-gateway-system.svc.cluster.local envoy-gateway.envoy-gateway-system.svc.cluster.local.\n`,
  );
  /** As the Dockerfile has it. The compiled code is shared, which only saves time. */
  const imageEnv = {
    PATH: `${image}:/usr/bin:/bin`,
    HOME: '/var/lib/firstflight',
    FIRSTFLIGHT_CACHE: '/var/lib/firstflight/cache',
    FIRSTFLIGHT_NODE: process.execPath,
    FIRSTFLIGHT_MODULE: module,
    FIRSTFLIGHT_COLLECTOR: otelcol,
    NODE_COMPILE_CACHE: '/compiled',
  };
  const compiled = scratchDir();
  const readOnly = [
    '/usr',
    '/bin',
    '/lib',
    '/lib64',
    '/sys',
    '/etc/ssl',
    '/etc/alternatives',
    '/etc/ld.so.cache',
    packageRoot,
    toolbox.cacheDir,
    image,
    join(process.execPath, '../..'),
  ];
  let count = 0;

  /** A volume's files by name. Undefined for one that is not made from a resource. */
  async function filesOf({ secret, configMap, downwardAPI }, metadata) {
    if (downwardAPI)
      return Object.fromEntries(downwardAPI.items.map(({ path, fieldRef }) => [path, fieldOf(metadata, fieldRef)]));
    if (!secret && !configMap) return undefined;
    const found = await api.get(
      `/api/v1/namespaces/${metadata.namespace}/${secret ? `secrets/${secret.secretName}` : `configmaps/${configMap.name}`}`,
    );
    assert.ok(found ?? secret?.optional, `the pod cannot start without ${secret?.secretName ?? configMap.name}`);
    return Object.fromEntries(
      Object.entries(found?.data ?? {}).map(([key, value]: [string, string]) => [key, secret ? atob(value) : value]),
    );
  }

  const fieldOf = (metadata, { fieldPath }) =>
    metadata[fieldPath.split('.')[1]] ?? metadata.annotations?.[/'(.*)'/.exec(fieldPath)[1]] ?? '';

  /** Changes a volume as the kubelet does, with one rename of the link that all of its files go through. */
  function project(dir: string, files: Record<string, string>) {
    const holds = ([name, content]) => existsSync(join(dir, name)) && readFileSync(join(dir, name), 'utf8') === content;
    if (Object.entries(files).every(holds)) return;
    const version = mkdtempSync(join(dir, '..version'));
    for (const [name, content] of Object.entries(files)) writeFileSync(join(version, name), content, { mode: 0o444 });
    replaceLink(join(dir, '..data'), version.slice(dir.length + 1));
    for (const name of Object.keys(files))
      if (!existsSync(join(dir, name))) symlinkSync(`..data/${name}`, join(dir, name));
  }

  async function startPod(workload, name = `${workload.metadata.name.slice(0, 40)}-${count + 1}`) {
    const number = ++count;
    const [dir, address, { spec }] = [scratchDir(), `10.77.${number}.2`, workload.spec.template];
    const metadata = { ...workload.spec.template.metadata, name, namespace: workload.metadata.namespace };
    const sandbox = spawn('unshare', ['-n', 'sleep', 'infinity']);
    sandbox.unref();
    await eventually(() =>
      assert.notEqual(readlinkSync(`/proc/${sandbox.pid}/ns/net`), readlinkSync('/proc/self/ns/net')),
    );
    for (const command of [
      `link add pod${number} type veth peer name eth0 netns ${sandbox.pid}`,
      `addr add 10.77.${number}.1/24 dev pod${number}`,
      `link set pod${number} up`,
    ])
      ipCommand(command);
    for (const command of [
      'link set lo up',
      `addr add ${address}/24 dev eth0`,
      'link set eth0 up',
      `route add default via 10.77.${number}.1`,
    ])
      ipCommand(command, sandbox.pid);

    const volumes = [
      ...(spec.volumes ?? []),
      ...(workload.spec.volumeClaimTemplates ?? []).map((claim) => claim.metadata),
    ];
    for (const volume of volumes) mkdirSync(join(dir, volume.name));
    async function refresh() {
      for (const volume of volumes) project(join(dir, volume.name), (await filesOf(volume, metadata)) ?? {});
    }
    await refresh();

    const logs = [];
    async function run(
      container,
      command = [...(container.command ?? ['tini', '--', 'firstflight']), ...(container.args ?? [])],
    ) {
      const env = { ...imageEnv };
      for (const { name: key, value, valueFrom: { fieldRef, secretKeyRef: ref } = {} } of container.env ?? []) {
        const secret = ref && (await filesOf({ secret: { secretName: ref.name, optional: ref.optional } }, metadata));
        env[key] = ref ? secret[ref.key] : fieldRef ? fieldOf(metadata, fieldRef) : value;
      }
      const { runAsUser } = { ...spec.securityContext, ...container.securityContext };
      const mounts = (container.volumeMounts ?? []).flatMap((mount) => [
        volumes.find((one) => one.name === mount.name).downwardAPI ? '--ro-bind' : '--bind',
        join(dir, mount.name),
        mount.mountPath,
      ]);
      const isolation = `--unshare-user --uid ${runAsUser ?? 0} --unshare-pid --as-pid-1 --unshare-uts --hostname ${name} --proc /proc --dev /dev --tmpfs /tmp --info-fd 3`;
      const root = [
        ...isolation.split(' '),
        ...readOnly.flatMap((path) => ['--ro-bind-try', path, path]),
        '--ro-bind',
        join(image, 'hosts'),
        '/etc/hosts',
        '--bind',
        compiled,
        '/compiled',
      ];
      const workdir = ['--dir', '/etc/firstflight/config', '--chdir', '/etc/firstflight/config'];
      const words = command.map((word) => word.replace(/\$\((\w+)\)/g, (whole, key) => env[key] ?? whole));
      // Envoy opens /dev/stdout by name, which a socket does not allow.
      const files = ['stdout', 'stderr'].map((stream) => join(dir, `${logs.length}.${stream}`));
      logs.push(...files);
      const stdio = ['ignore', ...files.map((file) => openSync(file, 'a')), 'pipe'];
      const child = spawn(
        '/usr/bin/nsenter',
        ['-t', String(sandbox.pid), '-n', bwrap, ...root, ...workdir, ...mounts, ...words],
        { env, stdio },
      );
      const ended = once(child, 'close').then(([code]) => ({
        code,
        stdout: readFileSync(files[0], 'utf8'),
        stderr: readFileSync(files[1], 'utf8'),
      }));
      const pid = JSON.parse(await text(child.stdio[3]))['child-pid'];
      return {
        pid,
        ended,
        isRunning: () => child.exitCode === null,
        signal: (signal) => child.exitCode === null && process.kill(pid, signal),
      };
    }

    const containers = {};
    // Envoy Gateway's shutdown manager only delays the end, which `end` does by itself.
    const declared = [...(spec.initContainers ?? []), ...spec.containers].filter(
      (one) => one.name !== 'shutdown-manager',
    );
    for (const container of declared) {
      const started = await run(container);
      if (spec.containers.includes(container) || container.restartPolicy === 'Always')
        containers[container.name] = started;
      else assert.equal((await started.ended).code, 0, `${container.name} failed: ${(await started.ended).stderr}`);
    }
    const { httpGet } = spec.containers[0].readinessProbe ?? {};
    const pod = {
      name,
      address,
      containers,
      /** A Service sends visitors only to such a pod. */
      isReady: false,
      log: () =>
        logs
          .filter((file) => file.endsWith('stderr'))
          .map((file) => readFileSync(file, 'utf8'))
          .join(''),
      volume: (volume: string) => join(dir, volume),
      exec: async (container: string, command: string[]) =>
        (
          await run(
            declared.find((one) => one.name === container),
            command,
          )
        ).ended,
      ready: () =>
        eventually(() => assert.ok(pod.isReady, `${name} is not ready:\n${pod.log().slice(-3000)}`), 240_000),
      /** Out of service first, and then each container in turn, the sidecar last. */
      async end(drained = async () => {}) {
        await probing.stop();
        pod.isReady = false;
        await drained();
        for (const container of Object.values(containers).reverse())
          await (container.signal('SIGTERM'), container.ended);
        sandbox.kill();
      },
    };
    const probing = repeat(1000, async () => {
      const answer =
        httpGet && (await fetch(`http://${address}:${httpGet.port}${httpGet.path}`).catch(() => undefined));
      await answer?.arrayBuffer();
      pod.isReady = (!httpGet || answer?.ok === true) && Object.values(containers).every((one) => one.isRunning());
      await refresh();
    });
    return pod;
  }

  /** Runs a program that needs a Secret at a fixed path, in the node's own network. */
  async function startWithSecret(
    command: string[],
    secret: { name: string; namespace: string; mountPath: string },
    env: object,
  ) {
    const dir = scratchDir();
    project(dir, await filesOf({ secret: { secretName: secret.name } }, secret));
    const root = [...readOnly, tmpdir()].flatMap((path) => ['--ro-bind-try', path, path]);
    const args = [
      ...root,
      '--proc',
      '/proc',
      '--dev',
      '/dev',
      '--dir',
      '/var/lib',
      '--bind',
      dir,
      secret.mountPath,
      '--die-with-parent',
      ...command,
    ];
    const child = spawn(bwrap, args, { env: { ...imageEnv, ...env } });
    let log = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (log = (log + chunk).slice(-1e6)));
    return { log: () => log, stop: () => (child.kill(), once(child, 'close')) };
  }
  return { startPod, startWithSecret };
}
