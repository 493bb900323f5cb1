import { isIPv6 } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import {
  type Files,
  hosts,
  images,
  inContainer,
  type ContainerPlan,
  ports,
  type ContainerWorkload,
  yamlText,
} from './plan.ts';

export interface ComposeSettings {
  /** Where the host publishes the edge and the web app. */
  readonly edge: Address;
  readonly web: Address;
  /** The `uid:gid` that the containers run as, which must be able to read the private keys. */
  readonly user: string;
  /** The host's paths that a workload needs, which it sees under the same names. */
  mountsOf(workload: ContainerWorkload): { source: string; target: string }[];
}

/** Escapes `$`, which Compose expands in every value. */
const literal = (text: string): string => text.replaceAll('$', () => '$$');
const required = (variables: readonly string[]): Record<string, string> =>
  Object.fromEntries(variables.map((name) => [name, `\${${name}:?set it in .env}`]));
const readOnly = (source: string, target: string): object => ({
  type: 'bind',
  source: literal(source),
  target: literal(target),
  read_only: true,
});
const ulimits = { nofile: { soft: 262_144, hard: 262_144 } };

/** The port mappings for an address. To Envoy `[::]` means both IPv4 and IPv6, but to Docker only IPv6. */
function publish(at: Address, port: number): string[] {
  const each = at.host === '::' ? ['0.0.0.0', '::'] : [at.host];
  return each.map((host) => `${formatAddress({ ...at, host })}:${port}`);
}

export function composeFiles(plan: ContainerPlan, settings: ComposeSettings): Files {
  const published: Partial<Record<ContainerWorkload['role'], string[]>> = {
    edge: publish(settings.edge, ports.edge),
    web: publish(settings.web, ports.web),
  };
  const service = (workload: ContainerWorkload): object => ({
    image: workload.image,
    // Only the first service with an image builds it, since two concurrent builds of one image can fail.
    ...(plan.workloads.find(({ image }) => image === workload.image) === workload
      ? { build: { context: '../docker', dockerfile: workload.role === 'probe' ? 'probe.Dockerfile' : 'Dockerfile' } }
      : { pull_policy: 'never' }),
    // The edge's name in the records.
    hostname: workload.name,
    command: workload.args,
    user: settings.user,
    environment: required(workload.variables),
    ports: published[workload.role],
    volumes: [
      `${workload.name}:${inContainer.volume}`,
      readOnly(`./${workload.name}.yaml`, inContainer.config),
      ...settings.mountsOf(workload).map(({ source, target }) => readOnly(source, target)),
    ],
    extra_hosts: ['host.docker.internal:host-gateway'],
    cap_drop: ['ALL'],
    security_opt: ['no-new-privileges:true'],
    restart: 'unless-stopped',
    stop_grace_period: `${plan.stopSeconds}s`,
    ...(workload.role === 'edge' && { ulimits }),
    ...(workload.role === 'probe' && { shm_size: '1gb' }),
  });
  const clickhouse = plan.clickhouse && {
    [hosts.clickhouse]: {
      image: images.clickhouse,
      environment: required(plan.clickhouse.variables),
      volumes: [
        `${hosts.clickhouse}:${inContainer.clickhouseVolume}`,
        readOnly('../clickhouse/users.xml', inContainer.usersFile),
      ],
      ulimits,
      restart: 'unless-stopped',
      stop_grace_period: '60s',
    },
  };
  const services = { ...Object.fromEntries(plan.workloads.map((one) => [one.name, service(one)])), ...clickhouse };
  const volumes = Object.fromEntries(Object.keys(services).map((name) => [name, {}]));
  // On a network without IPv6, Docker relays IPv6 visitors through its own proxy, so they all have one address.
  const networks = isIPv6(settings.edge.host) ? { default: { enable_ipv6: true } } : undefined;
  return {
    'compose/compose.yaml': yamlText({ services, volumes, networks }),
    ...Object.fromEntries(plan.workloads.map(({ name, config }) => [`compose/${name}.yaml`, config])),
  };
}
