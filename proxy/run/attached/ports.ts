// The loopback ports that `attach` adds: the same for the same folder, and none that the team's config mentions.
import { createHash } from 'node:crypto';
import { isFree } from '../../../infra/process/ports.ts';
import { listeningPortsOf } from '../../../infra/process/proc.ts';
import type { Address } from '../../../model/address.ts';
import type { Config } from '../../../model/config/index.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import type { ExperimentModel } from '../../config/model.ts';
import { envoyProcesses } from '../envoys.ts';

type Ports = Pick<ExperimentModel, 'probes' | 'beacon'>;

const host = '127.0.0.1';
/** The range to choose from. It lies below the ports of `freePort` and the kernel's ephemeral ones. */
const range = { first: 10_300, size: 1600 };

/** Chooses the probe and beacon ports. Those from `before` are kept, even if Envoy is listening on them. */
export async function choosePorts(
  { experiment, beacon }: Config,
  { bootstrap, lds }: EnvoyConfig,
  dir: string,
  before: Partial<Ports>,
): Promise<Ports> {
  const configured = Object.values(experiment.arms).map(({ probe_listen }) => probe_listen?.port);
  const taken = new Set([...configured, ...(JSON.stringify([bootstrap, lds]).match(/\b\d{5}\b/g) ?? []).map(Number)]);
  const held = [...Object.values(before.probes ?? {}), before.beacon].map((address) => address?.port);
  // If the shared folder was removed, only the running Envoy's sockets show which ports it was given.
  const envoys = envoyProcesses().filter((one) => one.dir === dir);
  const inUse = envoys.flatMap(({ pid }) => listeningPortsOf(pid) ?? []);
  const isAvailable = async (port: number): Promise<boolean> => inUse.includes(port) || isFree({ host, port });
  async function choose(purpose: string, earlier: Address | undefined): Promise<Address> {
    let port = earlier?.host === host && !taken.has(earlier.port) ? earlier.port : undefined;
    const drawn =
      range.first + (createHash('sha256').update(`${dir} ${purpose}`).digest().readUInt32BE(0) % range.size);
    for (let next = drawn; port === undefined; next++) {
      if (!taken.has(next) && !held.includes(next) && (await isAvailable(next))) port = next;
    }
    taken.add(port);
    return { host, port };
  }
  const probes: Record<string, Address> = {};
  for (const [arm, { probe_listen }] of Object.entries(experiment.arms)) {
    probes[arm] = probe_listen ?? (await choose(`probe ${arm}`, before.probes?.[arm]));
  }
  return { probes, beacon: beacon.enabled ? await choose('beacon', before.beacon) : undefined };
}
