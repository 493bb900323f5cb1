// The state: one JSON file in the shared folder, with all that changes while Envoy runs. The module reads it.
import ipaddr from 'ipaddr.js';
import type { Config } from '../../model/config/index.ts';
import type { ArmServed, Percents } from '../../model/split.ts';
import { digestOf, type Message } from './model.ts';

/** An arm as this edge can serve it, whatever the rollout says. */
export interface ArmInventory {
  /** The arm's id from `armIds`. If Envoy's config has another id for an arm with clients, everyone gets control. */
  readonly id: string;
  /**
   * The earliest expiry, in Unix seconds, of the certificates that control lacks. The arm's clients then get control.
   */
  readonly expires: number | null;
  /** The copies of its keys. If Envoy cannot read one, its clients get control. */
  readonly files: readonly string[];
  readonly served: Omit<ArmServed, 'has_clients'>;
}

/** The part of the state that follows from the config and the certificates. */
export interface Inventory {
  readonly edge: string;
  readonly experiment: string;
  readonly log_limit: number;
  /** The first and the last address of each excluded network. */
  readonly exclude: readonly (readonly [string, string])[];
  readonly arms: Readonly<Record<string, ArmInventory>>;
  /** The arms that must get no clients, each with the reason. */
  readonly withheld: Readonly<Record<string, string>>;
  readonly certificates: Readonly<Record<string, { readonly key: string; readonly names: readonly string[] }>>;
  /** The offers, by id, whose TLS settings a control plane has changed from those in the module's config. */
  readonly offers?: Readonly<Record<string, Message>> | undefined;
}

export interface SplitState extends Inventory {
  /** The id of the rollout stage that this state applies. */
  readonly decision: number;
  /** The stage id that records get. It differs from `decision` if the edge serves something other than was decided. */
  readonly stage: number;
  /** The newest abort that was known at that decision. A newer one overrides this state. */
  readonly last_abort: number;
  readonly percents: Percents;
  /** The arms, each with its half-open ranges of the hash that assigns clients. */
  readonly arms: Readonly<Record<string, ArmInventory & { readonly ranges: readonly (readonly [number, number])[] }>>;
}

/** By arm, a digest of what its filter chains serve. Adding or removing one arm leaves the others' as they are. */
export function armIds({ experiment }: Pick<Config, 'experiment'>): Record<string, string> {
  const arms = Object.entries(experiment.arms).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.fromEntries(arms.map(([name, arm]) => [name, digestOf([arm.certificates.toSorted(), arm.tls])]));
}

/**
 * The certificates as the module sees them. It needs their names only to repeat Envoy's choice by SNI, so the names are
 * left out if all certificates have the same ones.
 */
export function describeCertificates(
  certificates: Readonly<Record<string, { keyType: string; names: readonly string[] }>>,
): Inventory['certificates'] {
  const entries = Object.entries(certificates);
  const areAlike = new Set(entries.map(([, { names }]) => names.toSorted().join())).size === 1;
  return Object.fromEntries(
    entries.map(([name, { keyType, names }]) => [name, { key: keyType, names: areAlike ? [] : names }]),
  );
}

const mappedBits = 96;

/**
 * The first and last address of each network. An IPv4-mapped network becomes an IPv4 one. An IPv4 client matches either
 * spelling, and no other IPv6 network, not even `::/0`.
 */
export function addressRanges(networks: readonly string[]): Inventory['exclude'] {
  return networks.map((text) => {
    const [address, bits] = ipaddr.parseCIDR(text);
    const isMapped = address instanceof ipaddr.IPv6 && bits >= mappedBits && address.isIPv4MappedAddress();
    const cidr = isMapped ? `${address.toIPv4Address().toString()}/${bits - mappedBits}` : text;
    const family = cidr.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4;
    return [family.networkAddressFromCIDR(cidr).toString(), family.broadcastAddressFromCIDR(cidr).toString()];
  });
}
