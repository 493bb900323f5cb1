import { spoolPart } from '../../collector/spool/part.ts';
import { rolloutPart } from '../../experiment/rollout/part.ts';
import type { Part } from '../../infra/host/part.ts';
import { readStatus } from '../../infra/host/status.ts';
import { edgeModule, envoy } from '../../infra/tools/catalog.ts';
import { runsOwnEnvoy, sharedDirOf } from '../../model/layout.ts';
import { beaconPart } from '../../probes/beacon/part.ts';
import { sitePart } from '../../probes/site/part.ts';
import { readPorts } from '../../proxy/run/folder.ts';
import { checkEdge, edgePart } from '../../proxy/run/part.ts';
import type { Role } from './role.ts';

/** A team's Envoy has the beacon's address in its config. */
const placedBeaconPart: Part = {
  ...beaconPart,
  start(context) {
    const { config } = context;
    const placed = runsOwnEnvoy(config) ? undefined : readPorts(sharedDirOf(config)).beacon;
    return beaconPart.start({ ...context, listenOn: (name) => context.listenOn(name, placed) });
  },
};

export const edgeRole: Role = {
  parts: [placedBeaconPart, rolloutPart, sitePart, spoolPart, edgePart],
  upstreams: [sitePart, placedBeaconPart],
  beforeEdge: [rolloutPart],
  tools: (config) => (runsOwnEnvoy(config) ? [envoy, edgeModule] : []),
  async check(context) {
    // Envoy only checks the config, so nothing need listen at these.
    const nowhere = { host: '127.0.0.1', port: 1 };
    const endpoints = { site: nowhere, beacon: nowhere };
    return checkEdge({ ...context, endpoints }, (await readStatus(context.config))?.edge);
  },
};
