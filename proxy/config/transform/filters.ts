// The network filters of an arm's chain: the original ones, with the recording added and their own logs unchanged.
import { fieldsOf, kindOf, listOf, messagesOf, settingsOf, withSettings } from '../fields.ts';
import { type ArmChain, type ExperimentModel, extension, flushInterval, isYoung } from '../model.ts';
import type { Message, Recording } from '../model.ts';
import { pageTiming, probeTiming, takesBeaconRoute, withBeaconRoute } from './beacon.ts';

/** A filter for an access log, in the Common Expression Language. */
export function logIf(expression: string): Message {
  const type = 'access_loggers.filters.cel.v3.ExpressionFilter';
  return { extension_filter: extension('envoy.access_loggers.extension_filters.cel', type, { expression }) };
}

/** What stands for a request where the protocol is not HTTP: the client sent something through the tunnel. */
export const sentData = 'request.size > 0';

/** The settings of the chain's HTTP connection manager, if it has one. */
export function managerOf(chain: Message): Message | undefined {
  const last = listOf(chain.filters).at(-1);
  return kindOf(last) === 'HttpConnectionManager' ? settingsOf(last) : undefined;
}

/** The option that makes Envoy log at each of these moments. */
const moments = {
  DownstreamStart: { flush_access_log_on_new_request: true },
  DownstreamPeriodic: { access_log_flush_interval: flushInterval },
  TcpPeriodic: { access_log_flush_interval: flushInterval },
};

/** Adds a log that needs an extra moment. That would reach the filter's other logs too, so they are told to skip it. */
function withLog(settings: Message, log: Message, moment: keyof typeof moments): Message {
  // The options once stood in the filter itself, and Envoy refuses to have both forms.
  const { access_log_flush_interval, flush_access_log_on_new_request, flush_access_log_on_connected, ...rest } =
    settings;
  const older = { access_log_flush_interval, flush_access_log_on_new_request, flush_access_log_on_connected };
  const options = { ...fieldsOf(older), ...fieldsOf(settings.access_log_options) };
  const logs = messagesOf(settings.access_log);
  if (Object.keys(moments[moment]).every((option) => options[option]))
    return { ...settings, access_log: [...logs, log] };
  const skip = { log_type_filter: { types: [moment], exclude: true } };
  const skipping = logs.map((one) => ({
    ...one,
    filter: one.filter ? { and_filter: { filters: [skip, one.filter] } } : skip,
  }));
  return { ...rest, access_log_options: { ...options, ...moments[moment] }, access_log: [...skipping, log] };
}

function recordedHttp(model: ExperimentModel, manager: Message, chain: ArmChain, recording: Recording): Message {
  const hasBeacon = model.beacon !== undefined && takesBeaconRoute(manager);
  const timing = chain.source === 'probe' ? [probeTiming(model, chain.arm)] : hasBeacon ? [pageTiming()] : [];
  // An upgrade with filters of its own does not pass through the others.
  const upgrades = messagesOf(manager.upgrade_configs).map((upgrade) =>
    listOf(upgrade.filters).length > 0
      ? { ...upgrade, filters: [...recording.httpFilters, ...listOf(upgrade.filters)] }
      : upgrade,
  );
  return {
    ...withLog(manager, recording.requestLog, recording.requestMoment),
    ...(hasBeacon && { route_config: withBeaconRoute(manager, chain) }),
    ...(upgrades.length > 0 && { upgrade_configs: upgrades }),
    http_filters: [...recording.httpFilters, ...timing, ...listOf(manager.http_filters)],
  };
}

/** `statPrefix` replaces that of the last filter. */
export function recordedFilters(
  model: ExperimentModel,
  original: Message,
  chain: ArmChain,
  recording: Recording,
  statPrefix: string | undefined,
): unknown[] {
  const filters = listOf(original.filters);
  const last = filters.at(-1);
  const settings = { ...settingsOf(last), ...(statPrefix && { stat_prefix: statPrefix }) };
  const replacing = (recorded: Message): unknown[] => [...filters.slice(0, -1), withSettings(last, recorded)];
  const recordingFilters = recording.networkFilters(chain);
  if (managerOf(original)) return [...recordingFilters, ...replacing(recordedHttp(model, settings, chain, recording))];
  if (kindOf(last) !== 'TcpProxy') return [...recordingFilters, ...filters];
  // A tunnel may stay open for days. The listener's log has those that close sooner, or speak later.
  const early = {
    and_filter: { filters: [{ log_type_filter: { types: ['TcpPeriodic'] } }, isYoung, logIf(sentData)] },
  };
  return [...recordingFilters, ...replacing(withLog(settings, recording.dataLog(early), 'TcpPeriodic'))];
}
