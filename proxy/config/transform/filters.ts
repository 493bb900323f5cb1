// The network filters of an arm's chain: the original ones, with the recording added.
import { kindOf, listOf, messagesOf, settingsOf, withSettings } from '../fields.ts';
import type { ArmChain, ExperimentModel, Message } from '../model.ts';
import { networkFilters, requestFilter } from '../module.ts';
import { pageTiming, probeTiming, takesBeaconRoute, withBeaconRoute } from './beacon.ts';

/** The settings of the chain's HTTP connection manager, if it has one. */
export function managerOf(chain: Message): Message | undefined {
  const last = listOf(chain.filters).at(-1);
  return kindOf(last) === 'HttpConnectionManager' ? settingsOf(last) : undefined;
}

function recordedHttp(model: ExperimentModel, manager: Message, chain: ArmChain): Message {
  const hasBeacon = model.beacon !== undefined && takesBeaconRoute(manager);
  const timing = chain.source === 'probe' ? [probeTiming(chain.arm)] : hasBeacon ? [pageTiming()] : [];
  // An upgrade with filters of its own does not pass through the others.
  const upgrades = messagesOf(manager.upgrade_configs).map((upgrade) =>
    listOf(upgrade.filters).length > 0 ? { ...upgrade, filters: [requestFilter, ...listOf(upgrade.filters)] } : upgrade,
  );
  return {
    ...manager,
    ...(hasBeacon && { route_config: withBeaconRoute(manager, chain) }),
    ...(upgrades.length > 0 && { upgrade_configs: upgrades }),
    http_filters: [requestFilter, ...timing, ...listOf(manager.http_filters)],
  };
}

/** A chain's network filters with the recording added. `statPrefix` replaces that of its HTTP manager or TCP proxy. */
export function recordedFilters(
  model: ExperimentModel,
  original: Message,
  chain: ArmChain,
  statPrefix: string | undefined,
): unknown[] {
  const filters = listOf(original.filters);
  const last = filters.at(-1);
  const isHttp = managerOf(original) !== undefined;
  const recording = networkFilters(model, chain, isHttp);
  if (!isHttp && kindOf(last) !== 'TcpProxy') return [...recording, ...filters];
  const settings = { ...settingsOf(last), ...(statPrefix && { stat_prefix: statPrefix }) };
  const recorded = withSettings(last, isHttp ? recordedHttp(model, settings, chain) : settings);
  return [...recording, ...filters.slice(0, -1), recorded];
}
