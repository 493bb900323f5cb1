// Which arm a client is in. Envoy hashes the client to one of 10,000 points, and each arm owns a range of them.
import { createHash } from 'node:crypto';
import ipaddr from 'ipaddr.js';
import { controlArm, excludedArm } from '../../model/record.ts';
import { type ExperimentArms, percentIn, type Percents, treatmentArms } from '../../model/split.ts';
import { type ExperimentModel, extension, type Message, state, stateValue } from './model.ts';

const points = 10_000;

/** The whole IPv4 address, as `192.0.2.1/32`, or the IPv6 /64: a host changes the rest at will. */
const network = '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT(64)%';

/**
 * Sets the text that is hashed, where there is no module to do that. Only a PROXY header can spell an IPv4 client as
 * `::ffff:192.0.2.1`, whose /64 is that of all such clients, so that spelling is turned into the usual one.
 */
export function unitValues(takesProxyHeader: boolean): Message[] {
  if (!takesProxyHeader) return [stateValue(state.unit, network)];
  const ipv4 = "re.extract(source.address, 'ffff:([0-9.]+)', r'\\1/32')";
  const unit = `%CEL(source.address.startsWith('[::ffff:') ? ${ipv4} : filter_state['${state.network}'])%`;
  return [stateValue(state.network, network), stateValue(state.unit, unit)];
}

/**
 * Arms grow towards the middle from both ends in turn, so that up to two treatments can be raised without moving each
 * other's clients. They are sorted, so that the order in the config does not matter.
 */
function placesOf(experiment: ExperimentArms): { arm: string; fromTop: boolean }[] {
  return treatmentArms(experiment)
    .sort()
    .map((arm, index) => ({ arm, fromTop: index % 2 === 1 }));
}

const keyOf = (arm: string): string => `firstflight.bound.${arm}`;

/**
 * The runtime values for a split. Each is an object, because Envoy takes a bare number for a whole percent, and
 * `0.5` for 0. The denominator is part of the hash, so it never changes.
 */
export function runtimeValues(experiment: ExperimentArms, percents: Percents): Record<string, string> {
  let [bottom, top] = [0, points];
  return Object.fromEntries(
    placesOf(experiment).map(({ arm, fromTop }) => {
      const width = Math.round(percentIn(percents, arm) * 100);
      const numerator = fromTop ? (top -= width) : (bottom += width);
      return [keyOf(arm), JSON.stringify({ numerator, denominator: 'TEN_THOUSAND' })];
    }),
  );
}

/** From the name alone: every edge agrees, and the next experiment draws other clients. */
function seedOf(experiment: string): number {
  return createHash('sha256').update(experiment).digest().readUInt32BE(0);
}

type Network = ReturnType<typeof ipaddr.parseCIDR>;
const mappedBits = 96;
const allMapped = ipaddr.IPv6.parseCIDR(`::ffff:0:0/${mappedBits}`);

function inNetworks(networks: readonly Network[]): Message {
  const cidr_ranges = networks.map(([address, prefix_len]) => ({ address_prefix: address.toString(), prefix_len }));
  return {
    single_predicate: {
      input: extension('source_ip', 'matching.common_inputs.network.v3.SourceIPInput'),
      custom_match: extension('ip', 'matching.input_matchers.ip.v3.Ip', { cidr_ranges, stat_prefix: 'firstflight' }),
    },
  };
}

/** An IPv4 network holds its clients under both spellings, and an IPv6 network, even `::/0`, holds none of them. */
function isExcluded(exclude: readonly string[]): Message {
  const networks = exclude.map((text) => ipaddr.parseCIDR(text));
  const bothSpellings = ([address, bits]: Network): Network[] => {
    if (address instanceof ipaddr.IPv4)
      return [
        [address, bits],
        [address.toIPv4MappedAddress(), bits + mappedBits],
      ];
    return bits >= mappedBits && address.isIPv4MappedAddress()
      ? bothSpellings([address.toIPv4Address(), bits - mappedBits])
      : [];
  };
  const ipv4 = networks.flatMap(bothSpellings);
  const ipv6 = networks.filter((one) => bothSpellings(one).length === 0);
  const predicate = [
    ...(ipv4.length > 0 ? [inNetworks(ipv4)] : []),
    ...(ipv6.length > 0
      ? [{ and_matcher: { predicate: [inNetworks(ipv6), { not_matcher: inNetworks([allMapped]) }] } }]
      : []),
  ];
  return predicate.length > 1 ? { or_matcher: { predicate } } : predicate[0]!;
}

export function filterStateInput(key: string): Message {
  return extension(key, 'matching.common_inputs.network.v3.FilterStateInput', { key });
}

/** Leads each client to `chainOf` its arm. Should the runtime files be missing, every client is in control. */
export function byArm({ config: { experiment } }: ExperimentModel, chainOf: (arm: string) => Message): Message {
  const matchers = placesOf(experiment).map(({ arm, fromTop }): Message => {
    const below = {
      single_predicate: {
        input: filterStateInput(state.unit),
        custom_match: extension('fraction', 'matching.input_matchers.runtime_fraction.v3.RuntimeFraction', {
          seed: seedOf(experiment.name),
          runtime_fraction: {
            runtime_key: keyOf(arm),
            default_value: { numerator: fromTop ? points : 0, denominator: 'TEN_THOUSAND' },
          },
        }),
      },
    };
    return { predicate: fromTop ? { not_matcher: below } : below, on_match: chainOf(arm) };
  });
  if (experiment.exclude.length > 0) {
    matchers.unshift({ predicate: isExcluded(experiment.exclude), on_match: chainOf(excludedArm) });
  }
  const control = chainOf(controlArm);
  return matchers.length > 0 ? { matcher: { matcher_list: { matchers }, on_no_match: control } } : control;
}
