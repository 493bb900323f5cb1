// Derives each container's config from the user's: its own addresses and paths, and only the secrets of its role.
import { dirname } from 'node:path';
import { collectorVariables } from '../../collector/config.ts';
import {
  hosts,
  inContainer,
  type ContainerPlan,
  ports,
  type UserFile,
  type ContainerWorkload,
  yamlText,
} from '../../infra/deploy/plan.ts';
import { isLoopback } from '../../model/address.ts';
import { filePath, withBaseDir } from '../../model/config/fields.ts';
import { ownEdgeOf } from '../../model/config/edge.ts';
import { type Config, parseConfig, parsePartialConfig } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { merged } from '../../model/merge.ts';
import { defaultUsers, exposedLogin, usersXml } from './clickhouse.ts';

export type Tree = Record<string, unknown>;

export interface Request {
  readonly config: Config;
  /** The config as the user wrote it, with its units and without the defaults. */
  readonly written: Tree;
  readonly regions: readonly string[];
  readonly image: string;
  readonly tag: string;
  /** Kubernetes' namespace for the manifests. */
  readonly namespace: string;
  readonly upstream: string | undefined;
  /** The file with a private authority's root, by certificate. */
  readonly roots: ReadonlyMap<string, string>;
}

/** What differs between Compose and Kubernetes. */
export interface Platform {
  /** The host that replaces a loopback address in a URL, which in a container would mean the container itself. */
  hostFor(what: 'site' | 'clickhouse' | 'otlp'): string;
  readonly armsHost: string;
  /** The edge's container is reached over IPv6 too. */
  readonly hasIpv6?: boolean;
  /** Names under which others call the web app, for a config that lists `web.hosts`. */
  readonly webHosts?: readonly string[];
  /** For the pods of a team's Gateway: the keys under `edge` that differ there. */
  readonly edge?: Tree;
  /** Replaces the config's certificates. */
  readonly certificates?: Tree;
  readonly collectorTls: { readonly chain: string; readonly key: string; readonly root: string };
  /** Where a container sees a file that the config names under `key`. */
  place(key: string, path: string): string;
}

export const dnsLabel = (name: string): string =>
  name
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, '-')
    .replace(/-$/, '');

export const webTokenVariable = ({ web }: Config): string => web.token_env ?? 'FIRSTFLIGHT_WEB_TOKEN';

const isTree = (value: unknown): value is Tree => typeof value === 'object' && value !== null;

/** A copy without the keys at these dotted paths. */
function without(tree: Tree, ...paths: string[]): Tree {
  const copy = structuredClone(tree);
  for (const keys of paths.map((path) => path.split('.'))) {
    const last = keys.pop()!;
    const parent = keys.reduce<unknown>((node, key) => (isTree(node) ? node[key] : undefined), copy);
    if (isTree(parent)) delete parent[last];
  }
  return copy;
}

/** Maps each string in `written`. `map` also gets its dotted key, and the value that the schema parsed it into. */
function mapTexts(
  written: unknown,
  parsed: unknown,
  map: (key: string, text: string, value: unknown) => string,
  key = '',
): unknown {
  if (typeof written === 'string') return map(key, written, Array.isArray(parsed) ? parsed[0] : parsed);
  if (!isTree(written)) return written;
  const entries = Object.entries(written).map(
    ([name, child]) =>
      [name, mapTexts(child, isTree(parsed) ? parsed[name] : undefined, map, key ? `${key}.${name}` : name)] as const,
  );
  return Array.isArray(written) ? entries.map(([, child]) => child) : Object.fromEntries(entries);
}

export function isLoopbackUrl(url: string | undefined): boolean {
  return isLoopback(URL.parse(url ?? '')?.hostname.replace(/[[\]]/g, '') ?? '');
}

function reachable(url: string, host: string): string {
  return isLoopbackUrl(url) ? Object.assign(new URL(url), { hostname: host }).href : url;
}

/** What every role shares. */
function commonConfig({ config, written, upstream }: Request, platform: Platform, armPorts: readonly number[]): Tree {
  const { store, collector, rollout, experiment } = config;
  const arms = Object.keys(experiment.arms).map(
    (arm, index) => [arm, { probe_listen: `0.0.0.0:${armPorts[index]}` }] as const,
  );
  const ownStore = {
    url: `http://${hosts.clickhouse}:${ports.clickhouse}`,
    ...defaultUsers.admin,
    ingest: defaultUsers.edge,
    reader: defaultUsers.reader,
  };
  // Keys that containers do not inherit. A webhook's URL is among them because it is a secret.
  const local = [
    'edge.name',
    'store.listen',
    'store.memory',
    'collector.listen',
    'collector.tls',
    'collector.token_env',
    'rollout.webhook.url',
  ];
  return merged(without(written, ...local, ...(platform.certificates ? ['certificates'] : [])), {
    data_dir: `${inContainer.volume}/data`,
    edge: platform.edge ?? {
      listen: `${platform.hasIpv6 ? '[::]' : '0.0.0.0'}:${ports.edge}`,
      upstream: upstream ?? reachable(ownEdgeOf(config.edge).upstream, platform.hostFor('site')),
    },
    ...(platform.certificates && { certificates: platform.certificates }),
    ...(!platform.edge && { experiment: { arms: Object.fromEntries(arms) } }),
    store: store.url === undefined ? ownStore : { url: reachable(store.url, platform.hostFor('clickhouse')) },
    ...(collector.forward && {
      collector: { forward: { url: reachable(collector.forward.url, platform.hostFor('otlp')) } },
    }),
    ...(rollout.webhook?.url && { rollout: { webhook: { url_env: 'FIRSTFLIGHT_WEBHOOK_URL' } } }),
  }) as Tree;
}

export function planFor(request: Request, platform: Platform): ContainerPlan {
  const { config, regions, image, tag } = request;
  const armNames = Object.keys(config.experiment.arms);
  const armPorts = armNames.map((_, index) => ports.firstProbe + index);
  const common = commonConfig(request, platform, armPorts);
  const token_env = config.collector.token_env ?? collectorVariables.token;
  const { chain, key, root } = platform.collectorTls;
  const webHosts = config.web.hosts.length > 0 && { hosts: [...config.web.hosts, ...(platform.webHosts ?? [])] };
  // The edge and the collector face the internet, so they never get a login that can raise the split.
  const { reader, user = 'default', password_env = defaultUsers.admin.password_env } = config.store;
  const ownReader = reader && reader.user !== user ? reader : defaultUsers.reader;
  const exposed = { store: { password_env, ingest: exposedLogin(config), reader: ownReader } };
  const logins = ['store.ingest', 'store.reader'];
  const adminPassword = 'store.password_env';

  /**
   * Builds one container. `unused` are keys that the schema requires, but whose files and secrets this role never
   * reads.
   */
  const workload = (
    role: ContainerWorkload['role'],
    name: string,
    args: string[],
    tree: unknown,
    unused: string[],
  ): ContainerWorkload => {
    const parse = role === 'probe' ? parsePartialConfig : parseConfig;
    const files: UserFile[] = [];
    const variables = new Set<string>();
    const placed = mapTexts(tree, parse(yamlText(tree as Tree), config.file), (key, text, value) => {
      const isUsed = !unused.some((prefix) => `${key}.`.startsWith(`${prefix}.`));
      if (key.endsWith('_env') && isUsed) variables.add(text);
      const url = URL.parse(text);
      const hasSecret = [...(url?.searchParams.keys() ?? [])].some((name) =>
        /pass|token|secret|key|auth|sig/i.test(name),
      );
      if (url?.username || url?.password || hasSecret)
        throw new InputError(`${key} holds a login, which would be written into a manifest`);
      const path = withBaseDir(dirname(config.file), () => filePath.safeParse(text).data);
      if (key === 'data_dir' || path === undefined || path !== value) return text;
      const file = { key, onHost: path, inContainer: platform.place(key, path) };
      if (isUsed) files.push(file);
      return file.inContainer;
    });
    const taggedImage = `${image}${role === 'probe' ? '-probe' : ''}:${tag}`;
    return { role, name, image: taggedImage, args, config: yamlText(placed as Tree), variables: [...variables], files };
  };
  const up = (
    role: 'edge' | 'collector' | 'web',
    roles: string,
    dropped: string[],
    added: Tree,
    unused: string[],
  ): ContainerWorkload =>
    workload(role, hosts[role], ['up', '--only', roles], merged(without(common, ...dropped), added), unused);

  const probe = (region: string): ContainerWorkload => {
    const { probes, hostname, aliases, edge } = config;
    const arms = armNames.map((arm, index) => [arm, `${platform.armsHost}:${armPorts[index]}`] as const);
    const onSite = edge.upstream === 'demo' && request.upstream === undefined;
    const defaults = {
      // Chromium's sandbox needs user namespaces, which container runtimes withhold by default.
      sandbox: false,
      ...(request.roots.size > 0 && probes.trust.length === 0 && { trust: [...new Set(request.roots.values())] }),
      ...(probes.target === undefined && { target: `https://${hostname.replace('*', 'www')}/` }),
      ...(!probes.arms && !probes.target && { arms: Object.fromEntries(arms) }),
      ...(onSite && !probes.journeys && { journeys: ['shopping-cart', 'financial-institution'] }),
    };
    const isLocal = probes.collector.url === undefined || isLoopbackUrl(probes.collector.url);
    const collector = isLocal ? { url: `https://${hosts.collector}:${ports.collector}`, ca: root, token_env } : {};
    const section = merged({ ...defaults, ...(common.probes as Tree) }, { region, collector });
    const tree = {
      hostname,
      aliases,
      data_dir: common.data_dir,
      probes: section,
      ...(isTree(common.monitor) && { monitor: common.monitor }),
    };
    return workload('probe', `firstflight-probe-${dnsLabel(region)}`, ['probe'], tree, []);
  };

  return {
    armPorts,
    stopSeconds: Math.ceil((config.edge.drain_notice + config.edge.drain_timeout) / 1000) + 60,
    clickhouse:
      config.store.url === undefined
        ? { usersXml: usersXml(config), variables: Object.values(defaultUsers).map((user) => user.password_env) }
        : undefined,
    workloads: [
      up('edge', 'edge,collector', ['web', 'networks', 'probes', ...logins], exposed, [adminPassword, 'edge.gateway']),
      up(
        'collector',
        'collector',
        ['web', 'networks', 'probes', 'rollout', ...logins],
        { ...exposed, collector: { listen: `0.0.0.0:${ports.collector}`, tls: { chain, key }, token_env } },
        ['edge', 'certificates', 'store.reader', adminPassword],
      ),
      up(
        'web',
        'store,web',
        ['collector', 'probes'],
        { web: { listen: `0.0.0.0:${ports.web}`, token_env: webTokenVariable(config), ...webHosts } },
        ['edge', 'certificates', 'store.ingest'],
      ),
      ...regions.map(probe),
    ],
  };
}
