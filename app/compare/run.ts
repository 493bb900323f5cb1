// `compare`: finds or starts an edge, has the browsers compare its arms, and stores their visits.
import { readFile } from 'node:fs/promises';
import { readBundle } from '../../certs/read.ts';
import type { Surroundings } from '../../infra/host/part.ts';
import { readStatus } from '../../infra/host/status.ts';
import type { PartialConfig } from '../../model/config/index.ts';
import { siteJourneys } from '../../model/config/probes.ts';
import { InputError, UserError } from '../../model/errors.ts';
import { controlArm } from '../../model/record.ts';
import type { Environment } from '../../model/secret.ts';
import type { StackStatus } from '../../model/status.ts';
import { type Plan, planOf } from '../../probes/agent/plan.ts';
import type { Goal } from '../../probes/compare/cell.ts';
import { type BrowserComparison, runComparison } from '../../probes/compare/run.ts';
import { loadJourneys } from '../../probes/journeys/journey.ts';
import { resolveDevice } from '../../probes/link/device.ts';
import { type NetworkProfile, resolveNetwork } from '../../probes/link/profiles.ts';
import { startOwnEdge } from './own-edge.ts';
import { ComparisonStore } from './results.ts';

export interface CompareRequest extends Goal {
  /** Its `probes` section names the browsers, the journeys and the region. */
  readonly config: PartialConfig;
  readonly networks?: readonly string[] | undefined;
  readonly devices?: readonly string[] | undefined;
  /** Those to compare with control. Left out, all. */
  readonly arms?: readonly string[] | undefined;
  readonly serial?: boolean | undefined;
  readonly signal: AbortSignal;
}

export interface CompareResult extends BrowserComparison {
  /** `remote` is that of `probes.arms`. `own` and `lab` ran for this comparison, the latter with lab certificates. */
  readonly edge: 'running' | 'remote' | 'own' | 'lab';
  readonly precision_ms: number;
  readonly max_time_ms: number;
  /** The visits have reached the store, or the collector of `probes.collector`. */
  readonly stored: boolean;
}

const defaultNetworks = ['fibre', 'lte', '3g'];

const edgeNotes = {
  running: 'the running edge',
  remote: 'the edge of probes.arms',
  own: "an edge of its own, with the config's certificates",
  lab: 'an edge of its own, with lab certificates',
};

function armsToVisit({ probes, experiment }: PartialConfig, wanted: readonly string[] | undefined): string[] {
  const all = Object.keys(probes.arms ?? experiment?.arms ?? { [controlArm]: {}, treatment: {} });
  const others = all.filter((arm) => arm !== controlArm);
  if (others.length === all.length)
    throw new InputError(`probes.arms needs an arm named ${controlArm} to compare with`);
  if (others.length === 0) throw new InputError(`there is no arm besides ${controlArm}, so nothing to compare`);
  const unknown = wanted?.find((arm) => !others.includes(arm));
  if (unknown) throw new InputError(`--arm must be ${others.join(' or ')}; found ${unknown}`);
  return [controlArm, ...(wanted ?? others)];
}

/** The roots of private authorities that the config names, or that lie in its chains' files. */
function privateRoots({ certificates = {} }: PartialConfig, env: Environment): string[] {
  return Object.values(certificates).flatMap((source) => {
    try {
      return readBundle(source, env).roots.map(String);
    } catch (error) {
      // The running edge may belong to a user who alone can read its keys.
      if (error instanceof UserError) return [];
      throw error;
    }
  });
}

function planThrough(config: PartialConfig, status: StackStatus | undefined, arms: string[], env: Environment): Plan {
  const asGiven = planOf(config, env, status);
  // `probes.target` may be another site, which has no arms.
  const isOnArms = asGiven.entrances[0]?.arm !== undefined;
  const plan = isOnArms ? asGiven : planOf({ ...config, probes: { ...config.probes, target: undefined } }, env, status);
  return {
    ...plan,
    entrances: plan.entrances.filter(({ arm }) => arms.includes(arm!)),
    roots: [...new Set([...plan.roots, ...privateRoots(config, env)])],
  };
}

/** A warning if the edge on this host sends with another congestion control than the emulated networks do. */
async function congestionNotes(networks: readonly (NetworkProfile | undefined)[]): Promise<string[]> {
  if (!networks.some((network) => network && network.tcp === undefined)) return [];
  const own = await readFile('/proc/sys/net/ipv4/tcp_congestion_control', 'utf8').catch(() => 'cubic');
  const name = own.trim();
  if (name === 'cubic') return [];
  return [
    `This host sends with ${name} and the emulated networks with cubic, which can move the first response by a round ` +
      `trip. To match the host: --network rtt=70ms,rate=12Mbit,tcp=${name}`,
  ];
}

export async function compareInBrowsers(request: CompareRequest, surroundings: Surroundings): Promise<CompareResult> {
  const { config, signal, precisionMs, maxTimeMs, leastRounds, serial } = request;
  const { probes } = config;
  const { env, toolbox } = surroundings;
  const progress = (message: string): void => surroundings.progress(message);

  // Every mistake in the request shows before anything starts.
  const isRemote = Object.keys(probes.arms ?? {}).length > 0;
  const names = request.networks ?? (isRemote || probes.network !== 'real' ? [probes.network] : defaultNetworks);
  const profiles = names.map((name) => resolveNetwork(name, probes.networks));
  const networks = [...new Map(profiles.map((profile) => [profile?.name, profile])).values()];
  const devices = [...new Set((request.devices ?? [probes.device]).map(resolveDevice))];
  const arms = armsToVisit(isRemote ? config : { ...config, probes: { ...probes, arms: undefined } }, request.arms);
  const journeys = probes.journeys ?? ['page'];
  loadJourneys(journeys, env);
  const status = await readStatus(config);
  const results = new ComparisonStore(config, status, surroundings);

  const found = isRemote ? 'remote' : status?.roles.includes('edge') ? 'running' : undefined;
  const edge = found ?? (config.certificates ? 'own' : 'lab');
  const onTestSite = journeys.some((journey) => siteJourneys.includes(journey));
  const own = found ? undefined : await startOwnEdge(config, surroundings, onTestSite);
  let comparison: BrowserComparison;
  let edgeRecords: string | undefined;
  try {
    const served = own?.config ?? config;
    const plan = planThrough({ ...served, probes: { ...probes, journeys } }, own?.status ?? status, arms, env);
    // The test site is served under the real site's name, so its setup is marked to keep the two from being pooled.
    const note = own && config.edge && own.config.edge.upstream !== config.edge.upstream ? ', test site' : '';
    const entrances = plan.entrances.map((it) => ({ ...it, setup: it.setup && it.setup + note }));
    const limit = `${maxTimeMs / 1000} s${leastRounds ? ` and at least ${leastRounds} pairs` : ''}`;
    progress(`Comparing the arms of ${edgeNotes[edge]}, to ±${precisionMs} ms or for ${limit}.`);
    comparison = await runComparison(
      { plan: { ...plan, entrances }, networks, devices, precisionMs, maxTimeMs, leastRounds, serial },
      { env, toolbox, signal, progress, onVisit: (visit, plan) => results.keep(visit, plan) },
    );
  } finally {
    edgeRecords = await own?.stop();
  }

  const problem = await results.deliver(edgeRecords);
  const waiting = problem ? [`The visits wait on disk, and the next compare or probe sends them: ${problem}`] : [];
  const servesVisitors = edge === 'running' && config.edge?.upstream !== 'demo';
  return {
    ...comparison,
    edge,
    precision_ms: precisionMs,
    max_time_ms: maxTimeMs,
    stored: results.hasDestination && !problem,
    warnings: [...comparison.warnings, ...(servesVisitors ? await congestionNotes(networks) : []), ...waiting],
  };
}
