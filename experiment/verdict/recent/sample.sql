-- Up to {most} connections from one end of a time range, as counts of clients by what became of them.
-- A client that is served counts once, at its latest request. One that is locked out counts once as hurt, at its first
-- failure since then, so an address that fails all day is no news. If it was served before, it also counts as served
-- in each earlier slice in which it was, which gives a group that breaks as a whole a past to be compared with.
WITH
  connection AS (
    SELECT
      toUnixTimestamp64Milli(time) AS ms, client_id, stage, arm, edge, ifNull(ja4, '') AS hello,
      roundDown(intDiv(coalesce(first_rtt_us, rtt_us), 1000), [0, 10, 40, 100, 250, 500]) AS rtt_ms,
      multiIf(
        outcome = 'ok', if(had_request, 0, 5),
        failure_kind = 'negotiation', 2,
        failure_reason = 'hung up after the certificate', 3,
        -- Without its module, the edge does not know whether the certificate had gone out.
        failure_reason = 'hung up' AND handshake_bytes_sent IS NULL, 3,
        failure_kind = 'certificate' OR startsWith(failure_reason, 'certificate'), 1,
        failure_kind IS NULL AND failure_reason IS NULL, 1,
        4) AS fate
    FROM connections
    WHERE experiment = {experiment:String} AND source = 'visitor' AND arm NOT IN ('', 'excluded') AND outcome != 'not_tls'
      AND time >= fromUnixTimestamp64Milli({fromMs:Int64}) AND time < fromUnixTimestamp64Milli({toMs:Int64})
      AND has({edges:Array(String)}, toString(edge)) = {areListed:Bool}
    ORDER BY time /* direction */ LIMIT {most:UInt32}
  ),
  client AS (
    SELECT *, toUInt8({isSliced:Bool} * floor(2 * log2(1 + (newest - ms) / {sliceUnitMs:Float64}))) AS slice
    FROM (
      SELECT *, max(ms) OVER () AS newest, maxIf(ms, fate = 0) OVER own AS served_ms, max(ms) OVER own AS last_ms
      FROM connection WINDOW own AS (PARTITION BY client_id)
    )
    -- A browser's spare connections, which carry no request, open within seconds of one that does.
    WHERE if(fate = 0, ms = served_ms OR last_ms > served_ms + 10000, ms > served_ms + 10000)
    ORDER BY ms LIMIT 1 BY client_id, if(fate = 0, slice, 255)
  ),
  cell AS (
    SELECT slice, stage, arm, edge, rtt_ms, hello, any(newest) AS newest_ms, countResample(0, 6, 1)(fate) AS fates
    FROM (SELECT * FROM client ORDER BY fate = 0 LIMIT 1 BY client_id, slice)
    GROUP BY slice, stage, arm, edge, rtt_ms, hello
  )
SELECT
  slice, stage, arm, edge, if(place <= {mostFingerprints:UInt32}, hello, '') AS fingerprint,
  transform(ifNull(toInt32(rtt_ms), -1), [0, 10, 40, 100, 250, 500],
    ['0-10ms', '10-40ms', '40-100ms', '100-250ms', '250-500ms', '500ms+'], '') AS network,
  any(newest_ms) AS newestMs, sumForEach(fates) AS counts
FROM (
  SELECT *, dense_rank() OVER (ORDER BY size DESC, hello) AS place
  FROM (SELECT *, sum(arraySum(fates)) OVER (PARTITION BY hello) AS size FROM cell)
)
GROUP BY slice, stage, arm, edge, fingerprint, network
