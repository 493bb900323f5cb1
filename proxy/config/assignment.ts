// Which arm a client is in. Envoy hashes the client to one of 10,000 points, and each arm owns a range of them.
import { createHash } from 'node:crypto';
import { controlArm, excludedArm } from '../../model/record.ts';
import { type ExperimentArms, percentIn, type Percents, treatmentArms } from '../../model/split.ts';
import { type EdgeModel, extension, type Message, state, stateValue, typed } from './model.ts';

const points = 10_000;

/** The whole IPv4 address, or the IPv6 /64: a host changes the rest at will. */
export const unit = stateValue(state.unit, '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT(64)%');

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

function useChain(name: string): Message {
  return { action: { name, typed_config: typed('google.protobuf.StringValue', { value: name }) } };
}

function inNetworks(networks: readonly string[]): Message {
  const cidr_ranges = networks.map((network) => {
    const [address_prefix, length] = network.split('/');
    return { address_prefix, prefix_len: Number(length) };
  });
  return {
    single_predicate: {
      input: extension('source_ip', 'matching.common_inputs.network.v3.SourceIPInput'),
      custom_match: extension('ip', 'matching.input_matchers.ip.v3.Ip', { cidr_ranges, stat_prefix: excludedArm }),
    },
  };
}

/** Undefined if every client is in control. Should the runtime files be missing, every client is. */
export function chainMatcher({ config: { experiment } }: EdgeModel): Message | undefined {
  const matchers = placesOf(experiment).map(({ arm, fromTop }): Message => {
    const below = {
      single_predicate: {
        input: extension('unit', 'matching.common_inputs.network.v3.FilterStateInput', { key: state.unit }),
        custom_match: extension('fraction', 'matching.input_matchers.runtime_fraction.v3.RuntimeFraction', {
          seed: seedOf(experiment.name),
          runtime_fraction: {
            runtime_key: keyOf(arm),
            default_value: { numerator: fromTop ? points : 0, denominator: 'TEN_THOUSAND' },
          },
        }),
      },
    };
    return { predicate: fromTop ? { not_matcher: below } : below, on_match: useChain(arm) };
  });
  if (experiment.exclude.length > 0) {
    matchers.unshift({ predicate: inNetworks(experiment.exclude), on_match: useChain(excludedArm) });
  }
  return matchers.length > 0 ? { matcher_list: { matchers }, on_no_match: useChain(controlArm) } : undefined;
}
