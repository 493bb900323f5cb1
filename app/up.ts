import { collectorPart } from '../collector/part.ts';
import { spoolPart } from '../collector/spool/part.ts';
import { guardPart } from '../experiment/rollout/guard.ts';
import { rolloutPart } from '../experiment/rollout/part.ts';
import { makePrivateDir } from '../infra/files.ts';
import { clickhouse, collector, edgeModule, envoy } from '../infra/tools/catalog.ts';
import type { Tool } from '../infra/tools/toolbox.ts';
import type { Config } from '../model/config/index.ts';
import { type RoleName, roleNames } from '../model/status.ts';
import { printable } from '../model/text.ts';
import type { Part, Surroundings } from '../infra/host/part.ts';
import { PartContexts } from '../infra/host/context.ts';
import { Stack, type StackOptions } from '../infra/host/stack.ts';
import { readStatus } from '../infra/host/status.ts';
import { beaconPart } from '../probes/beacon/part.ts';
import { sitePart } from '../probes/site/part.ts';
import { attachedPathsOf, readAttachment } from '../proxy/run/attached/folder.ts';
import { checkAttachedEdge, startAttachedEdge } from '../proxy/run/attached/part.ts';
import { checkEdge, edgePart } from '../proxy/run/part.ts';
import { dashboardRollupsPart } from '../queries/rollups/dashboard-part.ts';
import { verdictRollupsPart } from '../queries/rollups/verdict-part.ts';
import { deliveryParts } from '../store/delivery-part.ts';
import { clientsPart } from '../store/naming/clients-part.ts';
import { networksPart } from '../store/naming/networks-part.ts';
import { storePart } from '../store/part.ts';
import { webPart } from './web/part.ts';

/** firstflight's own Envoy, or the work beside a team's. */
const eitherEdgePart: Part = {
  ...edgePart,
  start(context) {
    const paths = attachedPathsOf(context.config);
    return paths ? startAttachedEdge(context, paths) : edgePart.start(context);
  },
};

/** A team's Envoy has the beacon's address in its config. */
const placedBeaconPart: Part = {
  ...beaconPart,
  start(context) {
    const paths = attachedPathsOf(context.config);
    const listenOn = (name: string) => context.listenOn(name, paths && readAttachment(paths.dir)?.beacon);
    return beaconPart.start({ ...context, listenOn });
  },
};

/**
 * The edge starts first, after its helpers, and stops first. The others start in this order and stop in the reverse,
 * so that each can flush into those before it.
 */
const allParts: readonly Part[] = [
  { ...storePart, uses: ({ store }) => store },
  networksPart,
  verdictRollupsPart,
  dashboardRollupsPart,
  clientsPart,
  ...deliveryParts,
  guardPart,
  collectorPart,
  placedBeaconPart,
  rolloutPart,
  sitePart,
  spoolPart,
  eitherEdgePart,
  webPart,
];

/** Installs what the roles need, all at once. */
export async function installRoles(
  config: Config,
  { toolbox }: Surroundings,
  roles: readonly RoleName[],
  optional: readonly Tool[] = [],
): Promise<void> {
  const runsEnvoy = roles.includes('edge') && config.edge.envoy_config === undefined;
  const needed = [
    ...(roles.includes('store') && config.store.url === undefined ? [clickhouse] : []),
    ...(roles.includes('collector') ? [collector] : []),
    ...(runsEnvoy ? [envoy] : []),
  ];
  // Without its module the edge still serves, and says why.
  await toolbox.ensureAll(needed, [...(runsEnvoy && config.edge.module ? [edgeModule] : []), ...optional]);
}

export function startStack(
  config: Config,
  surroundings: Surroundings,
  wanted: readonly RoleName[] = roleNames,
  options: StackOptions = {},
): Promise<Stack> {
  const roles = roleNames.filter((role) => wanted.includes(role));
  const plan = {
    roles,
    parts: allParts.filter(({ role }) => roles.includes(role)),
    upstreams: [sitePart, placedBeaconPart],
    beforeEdge: [rolloutPart],
    install: (latest: Config, role: RoleName) => installRoles(latest, surroundings, [role]),
  };
  return Stack.start(config, surroundings, plan, options);
}

/** Installs the tools, and throws what would keep the edge from starting. An `up` may be running meanwhile. */
export async function checkStack(
  config: Config,
  surroundings: Surroundings,
  roles: readonly RoleName[],
): Promise<void> {
  await installRoles(config, surroundings, roles);
  if (!roles.includes('edge')) return;
  makePrivateDir(config.data_dir);
  const context = new PartContexts(surroundings, roles).of(config);
  // Envoy only checks the config, so nothing need listen at these.
  const nowhere = { host: '127.0.0.1', port: 1 };
  const endpoints = { site: nowhere, beacon: nowhere };
  const paths = attachedPathsOf(config);
  const troubles = paths
    ? checkAttachedEdge(context, paths)
    : await checkEdge({ ...context, endpoints }, (await readStatus(config))?.edge);
  for (const trouble of troubles) surroundings.progress(printable(`Warning: ${trouble}`));
}
