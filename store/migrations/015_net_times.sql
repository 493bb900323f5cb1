-- Summaries written before this have empty arrays in the last four places.
ALTER TABLE verdict_outcomes MODIFY COLUMN cells Array(Tuple(
    arm String, value String, clients UInt32, connections UInt64,
    failed_handshakes_connections UInt64, no_request_connections UInt64,
    failed_handshakes_clients UInt32, no_request_clients UInt32,
    unknown_resumption UInt64, family String, failure_reason String,
    groups Array(UInt8), totals Array(UInt32), failed_handshakes Array(Float32), no_request Array(Float32),
    viable Array(UInt32), locked_out Array(Float32), retried Array(Float32), viable_no_request Array(Float32)
)) CODEC(ZSTD(1));

CREATE TABLE IF NOT EXISTS edge_paths (
    edge String,
    day Date,
    records UInt64 COMMENT 'Those of the day that had arrived when it was judged',
    is_behind_balancer Bool
) ENGINE = ReplacingMergeTree(records)
ORDER BY (edge, day)
COMMENT 'Whether something between the visitors and an edge ended their TCP.';

-- Behind such a balancer the round trip is the hop to it, so `network` is unknown.
CREATE OR REPLACE VIEW named_connections AS
WITH
    (
        SELECT (groupArray(hash), groupArray(label)) FROM (
            SELECT hash, CAST(argMax(client, rules), 'String') AS label FROM user_agents GROUP BY hash
            ORDER BY 2 * toInt64(max(seen_until)) - toInt64(toStartOfDay(min(first_seen))) DESC, min(first_seen) DESC
            LIMIT 300000
        )
    ) AS agents,
    (
        SELECT (
            groupArrayIf(ja4, source = 'visitor'), groupArrayIf(label, source = 'visitor'),
            groupArrayIf(ja4, source = 'probe'), groupArrayIf(label, source = 'probe')
        ) FROM (
            SELECT ja4, source, argMax(client, decided) AS label FROM ja4_clients GROUP BY ja4, source
            HAVING label != '' ORDER BY argMax(clients, decided) DESC LIMIT 50000
        )
    ) AS fingerprints,
    (
        SELECT groupArray(cityHash64(edge, day)) FROM (SELECT edge, day FROM edge_paths FINAL WHERE is_behind_balancer)
    ) AS balanced,
    transform(cityHash64(user_agent), agents.1, agents.2, '') AS by_agent,
    transform(ja4, fingerprints.1, fingerprints.2, '') AS by_visitors,
    transform(ja4, fingerprints.3, fingerprints.4, '') AS by_probes,
    if(transform(cityHash64(edge, toDate(time)), balanced, balanced, toUInt64(0)) = 0, coalesce(first_rtt_us, rtt_us), NULL)
        AS class_rtt_us
SELECT
    *,
    nullIf(if(source = 'probe', extract(by_probes, '^[^\t]*'), extract(by_visitors, '^[^\t]*')), '') AS ja4_family,
    nullIf(if(source = 'probe', extract(by_probes, '[^\t]*$'), extract(by_visitors, '[^\t]*$')), '') AS ja4_device,
    if(had_request, nullIf(extract(by_agent, '^[^\t]*'), ''), ja4_family) AS client_family,
    nullIf(extract(by_agent, '^[^\t]*\t([^\t]*)'), '') AS client_version,
    nullIf(extract(by_agent, '([^\t]*)\t[^\t]*$'), '') AS os,
    if(had_request, nullIf(extract(by_agent, '[^\t]*$'), ''), ja4_device) AS device,
    toBool(NOT had_request AND ja4_family IS NOT NULL) AS client_inferred,
    nullIf(transform(
        roundDown(class_rtt_us, [0, 10000, 40000, 100000, 250000, 500000]),
        [0, 10000, 40000, 100000, 250000, 500000],
        ['0-10ms', '10-40ms', '40-100ms', '100-250ms', '250-500ms', '500ms+'],
        ''
    ), '') AS network
FROM connections FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;
