-- The address ends here. The client is an IPv4 address or an IPv6 /64, as in the edge's assignment.
CREATE MATERIALIZED VIEW IF NOT EXISTS connections_from_records TO connections AS
WITH
    (SELECT argMin((k0, k1), created) FROM client_hash_key) AS hash_key
SELECT
    * EXCEPT (address, user_agent),
    leftUTF8(connections_in.user_agent, 512) AS user_agent,
    sipHash64Keyed(
        assumeNotNull(hash_key),
        if(IPv6CIDRToRange(address, 96).1 = toIPv6('::ffff:0.0.0.0'), address, IPv6CIDRToRange(address, 64).1)
    ) AS client_id,
    nullIf(dictGet(network_labels, 'value', address), '') AS network_label,
    toUInt32OrNull(dictGet(network_asn, 'value', address)) AS asn,
    nullIf(dictGet(network_country, 'value', address), '') AS country
FROM connections_in;

-- `transform` on a LowCardinality column runs once for each distinct value in a block, and not at all for a column
-- that the query leaves out; a JOIN would run for every row of every query. The limits bound what a flood of made-up
-- strings costs, and favour those that have been in use for long.
CREATE OR REPLACE VIEW named_connections AS
WITH
    (
        SELECT (groupArray(hash), groupArray(label)) FROM (
            SELECT hash, CAST(anyLast(client), 'String') AS label FROM user_agents GROUP BY hash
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
    transform(cityHash64(user_agent), agents.1, agents.2, '') AS by_agent,
    transform(ja4, fingerprints.1, fingerprints.2, '') AS by_visitors,
    transform(ja4, fingerprints.3, fingerprints.4, '') AS by_probes,
    coalesce(first_rtt_us, rtt_us) AS class_rtt_us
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

CREATE OR REPLACE VIEW handshakes (
    time DateTime64(6, 'UTC') COMMENT 'When the edge accepted the connection',
    connection_id UUID COMMENT 'Unique for each TCP connection; joins page_loads',
    edge LowCardinality(String) COMMENT 'The name of the edge',
    experiment LowCardinality(String) COMMENT 'The name of the experiment',
    stage Nullable(UInt64) COMMENT 'The span with one split that the connection fell in. Compare within a stage',
    arm LowCardinality(Nullable(String)) COMMENT 'The assigned arm, or excluded; NULL, like stage, if the client sent nothing. Compare by this, not by cert_key',
    source LowCardinality(String) COMMENT 'visitor or probe',
    client_id String COMMENT 'Keyed hash of the IPv4 address or IPv6 /64, as 16 hex digits',
    outcome LowCardinality(String) COMMENT 'ok, failed (ClientHello seen, handshake not completed) or not_tls',
    failure_reason LowCardinality(Nullable(String)) COMMENT 'Why the outcome is not ok, in plain words',
    failure_kind LowCardinality(Nullable(String)) COMMENT 'certificate, negotiation, timeout or other; NULL unless failed',
    had_request Bool COMMENT 'An HTTP request followed',
    handshake_us Nullable(UInt32) COMMENT 'From the complete ClientHello to the client''s Finished, signing included; NULL unless ok',
    resumed Nullable(Bool) COMMENT 'An earlier session was resumed, so no certificate was sent',
    hello_retry Nullable(Bool) COMMENT 'The edge sent a HelloRetryRequest, which costs a round trip',
    cert_key LowCardinality(Nullable(String)) COMMENT 'Key of the certificate that was sent, such as RSA-2048 or ECDSA-P256; NULL if none was',
    ecdsa_capable Nullable(Bool) COMMENT 'The client could have used the ECDSA certificate; known in every arm',
    tls_version LowCardinality(Nullable(String)) COMMENT '1.2 or 1.3, or older where the config allows',
    cipher LowCardinality(Nullable(String)) COMMENT 'IANA name of the cipher suite',
    key_exchange LowCardinality(Nullable(String)) COMMENT 'IANA name of the key-exchange group',
    sni LowCardinality(Nullable(String)) COMMENT 'The host name that the client asked for',
    http_version LowCardinality(Nullable(String)) COMMENT 'Of the first request',
    ja4 LowCardinality(Nullable(String)) COMMENT 'JA4 fingerprint of the ClientHello',
    handshake_bytes_sent Nullable(UInt32) COMMENT 'Bytes that the edge had sent when the handshake ended',
    rtt_us Nullable(UInt32) COMMENT 'Least TCP round trip when the handshake ended',
    first_rtt_us Nullable(UInt32) COMMENT 'TCP round trip before the edge sent anything, so the arm cannot influence it',
    retransmits Nullable(UInt16) COMMENT 'Segments that the edge had sent again when the handshake ended',
    client_family Nullable(String) COMMENT 'Browser, app, library or bot: from the User-Agent, or from the JA4 if no request followed',
    client_version LowCardinality(Nullable(String)) COMMENT 'Major version of a browser; major.minor of anything else',
    os LowCardinality(Nullable(String)) COMMENT 'Operating system, from the User-Agent',
    device Nullable(String) COMMENT 'desktop, mobile, tablet, tv or bot',
    client_inferred Bool COMMENT 'client_family and device come from other connections with this JA4',
    ja4_family Nullable(String) COMMENT 'The family that the JA4 alone points to. Unlike client_family, the arm cannot influence it',
    ja4_device Nullable(String) COMMENT 'The device that the JA4 alone points to',
    user_agent LowCardinality(Nullable(String)) COMMENT 'Of the first request, up to 512 characters',
    network Nullable(String) COMMENT 'Class of the first round trip: 0-10ms, 10-40ms, 40-100ms, 100-250ms, 250-500ms or 500ms+',
    network_label LowCardinality(Nullable(String)) COMMENT 'From the files in networks.labels',
    asn Nullable(UInt32) COMMENT 'Autonomous system, from the files in networks.asn',
    country LowCardinality(Nullable(String)) COMMENT 'ISO 3166 code, from the files in networks.country'
) DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    -- As a number, the client's hash would lose digits in JSON and in spreadsheets.
    SELECT * REPLACE (
        lower(hex(reinterpretAsFixedString(client_id))) AS client_id,
        nullIf(stage, 0) AS stage,
        nullIf(arm, '') AS arm
    )
    FROM named_connections
)
COMMENT 'Public. One row for each TCP connection to the edge.';
