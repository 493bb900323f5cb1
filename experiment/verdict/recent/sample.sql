-- Up to {most} connections from one end of a time range, as counts of visits and of clients. periods.ts has the terms.
-- A device is an address with one list of ciphers, which a session ticket does not change. Its run is its connections
-- since its own arm last served it. Only the first failure of a run counts, so failing all day counts once.
WITH
  connection AS (
    SELECT
      toUnixTimestamp64Milli(time) AS ms, client_id, stage, arm, edge, second_chance, ifNull(ja4, '') AS hello,
      cityHash64(client_id, substring(hello, 12, 12)) AS device,
      roundDown(intDiv(coalesce(first_rtt_us, rtt_us), 1000), [0, 10, 40, 100, 250, 500]) AS rtt_ms,
      CAST(multiIf(
        outcome = 'ok', if(had_request, 0, 4),
        failure_kind = 'negotiation', 2,
        failure_reason = 'hung up after the certificate', 3,
        -- Without its module, the edge did not know whether the certificate had gone out.
        failure_reason = 'hung up' AND handshake_bytes_sent IS NULL, 3,
        failure_kind = 'certificate' OR startsWith(failure_reason, 'certificate'), 1,
        failure_kind IS NULL AND failure_reason IS NULL, 1,
        5), 'Enum8(\'served\' = 0, \'rejected\' = 1, \'unmatched\' = 2, \'hung_up\' = 3, \'silent\' = 4, \'stalled\' = 5)') AS result,
      result = 'served' AND NOT second_chance AS is_served
    FROM connections
    WHERE experiment = {experiment:String} AND source = 'visitor' AND arm NOT IN ('', 'excluded') AND outcome != 'not_tls'
      AND time >= fromUnixTimestamp64Milli({fromMs:Int64}) AND time < fromUnixTimestamp64Milli({toMs:Int64})
      AND has({edges:Array(String)}, toString(edge)) = {areListed:Bool}
      -- Clients that have been excluded since they failed are left out, so that they hold nothing up.
      AND client_id NOT IN (
        SELECT client_id FROM connections
        WHERE {isSliced:Bool} AND experiment = {experiment:String} AND arm = 'excluded'
          AND time >= fromUnixTimestamp64Milli({fromMs:Int64})
      )
    ORDER BY time /* direction */ LIMIT {most:UInt32}
  ),
  attempt AS (
    SELECT *, ms > served_ms AND NOT second_chance AS is_failure, ms > served_ms AND second_chance AS is_chance
    FROM (
      SELECT *, max(ms) OVER () AS newest, maxIf(ms, is_served) OVER own AS served_ms,
        minIf(ms, is_served) OVER own AS first_served_ms,
        maxIf(ms, is_served) OVER (PARTITION BY device ORDER BY ms) AS prior_ms
      FROM connection WINDOW own AS (PARTITION BY device)
    )
    -- A browser's spare connections, which carry no request, open within seconds of one that does.
    WHERE second_chance OR result NOT IN ('hung_up', 'silent') OR ms > prior_ms + 10000
  ),
  visit AS (
    SELECT ms, client_id, stage, arm, edge, rtt_ms, hello, newest, result,
      ms = if(failures > 0, onset_ms, served_ms) AS is_latest,
      first_served_ms > 0 AND first_served_ms < ms - 10000 AS is_regular,
      multiIf(
        NOT is_failure, 1 + is_regular,
        chances > 0 AND (rescued_ms = 0 OR first_chance NOT IN ('served', 'silent')), 0,
        is_regular AND if(chances > 0, last_failure_ms > rescued_ms, failures >= 3 AND last_failure_ms > ms + 60000), 4,
        chances > 0, 3,
        1 + is_regular) AS known,
      is_latest * (1 + is_failure * (1 + known)) AS weight
    FROM (
      SELECT *, countIf(is_failure) OVER own AS failures, minIf(ms, is_failure) OVER own AS onset_ms,
        maxIf(ms, is_failure) OVER own AS last_failure_ms, countIf(is_chance) OVER own AS chances,
        argMinIf(result, ms, is_chance) OVER own AS first_chance,
        minIf(ms, is_chance AND result = 'served') OVER own AS rescued_ms
      FROM attempt WINDOW own AS (PARTITION BY device)
    )
    WHERE NOT second_chance AND (failures = 0 OR ms <= onset_ms)
    ORDER BY weight DESC, ms DESC, result LIMIT 1 BY client_id, intDiv(ms, 60000)
  ),
  cell AS (
    SELECT toUInt8({isSliced:Bool} * floor(2 * log2(1 + (newest - ms) / {sliceUnitMs:Float64}))) AS slice,
      stage, arm, edge, rtt_ms, hello, result, known, any(newest) AS newest_ms, count() AS own_visits,
      countIf(turn = 1) AS own_clients
    FROM (SELECT *, row_number() OVER (PARTITION BY client_id ORDER BY weight DESC, ms DESC) AS turn FROM visit)
    GROUP BY slice, stage, arm, edge, rtt_ms, hello, result, known
  )
SELECT
  slice, stage, arm, edge, if(place <= {mostFingerprints:UInt32} AND size >= 3, hello, '') AS fingerprint,
  transform(ifNull(toInt32(rtt_ms), -1), [0, 10, 40, 100, 250, 500],
    ['0-10ms', '10-40ms', '40-100ms', '100-250ms', '250-500ms', '500ms+'], '') AS network,
  toInt8(result) AS outcomeCode, known AS historyCode, any(newest_ms) AS newestMs,
  toUInt32(sum(own_visits)) AS visits, toUInt32(sum(own_clients)) AS clients
FROM (
  SELECT *, dense_rank() OVER (ORDER BY size DESC, hello) AS place
  FROM (SELECT *, sum(own_visits) OVER (PARTITION BY hello) AS size FROM cell)
)
GROUP BY slice, stage, arm, edge, fingerprint, network, result, known
