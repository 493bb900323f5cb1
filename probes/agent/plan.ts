// Works out what the browsers visit, from the config and the running stack.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { type Address, dialable, isLoopback, parseAddress } from '../../model/address.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { type ProbesConfig, siteJourneys } from '../../model/config/probes.ts';
import { CheckError, InputError } from '../../model/errors.ts';
import type { Environment } from '../../model/secret.ts';
import { readCertificates } from '../../certs/roots.ts';
import { type Journey, loadJourneys } from '../journeys/journey.ts';
import { type NetworkProfile, resolveNetwork } from '../link/profiles.ts';
import { type DeviceProfile, resolveDevice } from '../link/device.ts';
import type { StackStatus } from '../../model/status.ts';
import { setupOf } from './setup.ts';

/** A way into the site: an arm's probe port, or with neither field the target as DNS gives it. */
export interface Entrance {
  readonly arm?: string;
  readonly address?: Address;
  /** The key and TLS settings that browsers meet there, if the edge runs on this machine. */
  readonly setup?: string | undefined;
}

export interface Plan {
  readonly settings: ProbesConfig;
  readonly target: string;
  /** The names that are the site's own. */
  readonly hosts: readonly string[];
  readonly entrances: readonly Entrance[];
  readonly journeys: readonly Journey[];
  /** Extra roots, as PEM. */
  readonly roots: readonly string[];
  readonly network: NetworkProfile | undefined;
  readonly device: DeviceProfile | undefined;
  /** The visits are made for their times alone: none is tried again, and none waits for a page's first paint. */
  readonly isComparison?: boolean;
}

function rootsOf({ probes, certificates = {} }: PartialConfig): string[] {
  // `init` and `certs issue` leave a lab chain's root beside it.
  const labRoots = Object.values(certificates).map(({ chain }) => join(dirname(chain), 'root.pem'));
  const files = [...probes.trust, ...labRoots.filter((file) => existsSync(file))];
  return [...new Set(files.flatMap((file) => readCertificates(file, 'the trusted root')))];
}

/** Whether the target is the public port of the edge on this machine. Probes then use the arms' own ports instead. */
function isOwnEdge(
  target: string,
  { hostname, aliases, edge }: PartialConfig,
  status: StackStatus | undefined,
): boolean {
  if (!edge || !status?.roles.includes('edge')) return false;
  const url = new URL(target);
  const port = Number(url.port || 443);
  const listeners = Object.entries(status.endpoints).filter(([name]) => /^edge(\.\d+)?$/.test(name));
  const ports = [edge.listen?.port, ...listeners.map(([, address]) => parseAddress(address)?.port)];
  if (isLoopback(url.hostname.replace(/^\[|\]$/g, '')) && edge.listen) return ports.includes(port);
  const matches = (name = ''): boolean => name === url.hostname || name === url.hostname.replace(/^[^.]+/, '*');
  return [443, ...ports].includes(port) && [hostname, ...aliases].some(matches);
}

function entrancesOf(config: PartialConfig, status: StackStatus | undefined): Entrance[] {
  const { probes, experiment } = config;
  const remote = Object.entries(probes.arms ?? {}).map(([arm, address]) => ({ arm, address }));
  if (remote.length > 0) return remote;
  if (probes.target !== undefined && !isOwnEdge(probes.target, config, status)) return [{}];
  if (!experiment) throw new InputError('there is nothing to probe', 'Pass --target URL, or the config of an edge.');
  return Object.keys(experiment.arms).map((arm) => {
    const address = parseAddress(status?.endpoints[`probe.${arm}`] ?? '');
    if (address) return { arm, address: dialable(address), setup: setupOf(arm, config, status) };
    throw new CheckError(
      status?.roles.includes('edge') ? `the running edge has no probe port for ${arm}` : 'the edge is not running here',
      'Start it with firstflight up. For an edge elsewhere pass --arm, and for any other site --target.',
    );
  });
}

/** How many visits one round of the plan makes, not counting retries. */
export function visitsPerRound({ settings, journeys, entrances }: Plan): number {
  return settings.visits * journeys.length * entrances.length * new Set(settings.browsers).size;
}

export function planOf(config: PartialConfig, env: Environment, status: StackStatus | undefined): Plan {
  const { probes: settings, hostname, aliases, edge } = config;
  const isTestSite = edge?.upstream === 'demo' && settings.target === undefined;
  const journeys = loadJourneys(settings.journeys ?? (isTestSite ? siteJourneys : ['page']), env);
  const network = resolveNetwork(settings.network, settings.networks);
  const device = resolveDevice(settings.device);
  const roots = rootsOf(config);
  const entrances = entrancesOf(config, status);
  const target = settings.target ?? (hostname && `https://${hostname.replace('*', 'www')}/`);
  if (!target) throw new InputError("the arms need the site's URL", 'Pass --target URL, or set probes.target.');
  const host = new URL(target).hostname;
  const isOurs = entrances[0]?.arm !== undefined;
  const hosts = [...new Set([host, ...(isOurs ? [hostname ?? host, ...aliases] : [])])];
  return { settings, target, hosts, entrances, journeys, roots, network, device };
}
