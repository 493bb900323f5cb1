// Recording with Envoy's own filters alone.
import type { EdgeRecord } from '../../model/record.ts';
import {
  type ExperimentModel,
  isYoung,
  setOnConnection,
  extension,
  fileLog,
  fromState,
  type Message,
  negotiated,
  type Recording,
  setAfterHandshake,
  setOnAccept,
  state,
  stateValue,
} from './model.ts';

const now = '%EMIT_TIME(%s%6f)%';

// Lua cannot write to a connection, so each worker remembers its latest 50,000 to 100,000 connections. One that it has
// forgotten is logged again, and the store keeps one row.
const markFirstRequest = `local recent, older, count = {}, {}, 0
function envoy_on_request(handle)
  local id = handle:streamInfo():filterState():get("${state.id}")
  if id == nil or recent[id] then return end
  if not older[id] then handle:streamInfo():dynamicMetadata():set("firstflight", "first", true) end
  recent[id], count = true, count + 1
  if count >= 50000 then recent, older, count = {}, recent, 0 end
end
`;

const isFirstRequest = {
  metadata_filter: {
    matcher: { filter: 'firstflight', path: [{ key: 'first' }], value: { bool_match: true } },
    match_if_key_not_found: false,
  },
};

/** `probeArm` is the arm of a probe port, and undefined on the public one. */
export function stockRecording(model: ExperimentModel, probeArm: string | undefined): Recording {
  const log = (fields: Partial<Record<keyof EdgeRecord, string>>, filter?: Message): Message => {
    const json_format: Partial<Record<keyof EdgeRecord, string>> = {
      // %CONNECTION_ID% restarts at 1, and is 0 for a connection that ends early.
      id: fromState(state.id),
      time_us: fromState(state.acceptedAt),
      edge: model.edgeName,
      experiment: model.config.experiment.name,
      source: probeArm === undefined ? 'visitor' : 'probe',
      address: '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%',
      arm: probeArm ?? fromState(state.arm),
      stage: `%FILTER_STATE(${state.stamp}:PLAIN):17%`,
      ja4: '%TLS_JA4_FINGERPRINT%',
      sni: '%REQUESTED_SERVER_NAME%',
      hello_us: fromState(state.helloAt),
      done_us: fromState(state.doneAt),
      tls: fromState(state.tls),
      ...fields,
    };
    return fileLog(model, { json_format, omit_empty_values: true }, filter);
  };
  // A request is logged when it ends or, if it is still open after 3 s, by Envoy's periodic flush and again at its end.
  // The store drops the copy. Logging at its start would be too early: Lua has not yet marked it as the first.
  const endedOrYoung = { or_filter: { filters: [{ log_type_filter: { types: ['DownstreamEnd'] } }, isYoung] } };
  return {
    firstListenerFilters: [setOnAccept(stateValue(state.id, '%UNIQUE_ID%'), stateValue(state.acceptedAt, now))],
    needsInspector: true,
    // Envoy's own handshake durations start at accept, or after the server has signed.
    lastListenerFilters: () => [setOnAccept(stateValue(state.helloAt, now))],
    networkFilters: ({ arm }) => [
      setOnConnection(stateValue(state.arm, arm)),
      setAfterHandshake(stateValue(state.doneAt, now), stateValue(state.tls, negotiated(model))),
    ],
    // Under a name of its own, so that a route's settings for another Lua filter do not reach it.
    httpFilters: [
      extension('firstflight.first_request', 'filters.http.lua.v3.Lua', {
        stat_prefix: 'firstflight',
        default_source_code: { inline_string: markFirstRequest },
      }),
    ],
    requestMoment: 'DownstreamPeriodic',
    requestLog: log(
      { http: '%PROTOCOL%', user_agent: '%REQ(USER-AGENT):512%' },
      { and_filter: { filters: [isFirstRequest, endedOrYoung] } },
    ),
    dataLog: (filter) => log({ http: 'TCP' }, filter),
    closeLog: (filter) =>
      log({ error: '%DOWNSTREAM_TRANSPORT_FAILURE_REASON%', closed: '%DOWNSTREAM_LOCAL_CLOSE_REASON%' }, filter),
  };
}
