-- Adds edge_us and ecdsa_outlook. Records may arrive meanwhile, so the tables change first, and each materialized view
-- is changed in place: one that was dropped and made again would lose what came between.
ALTER TABLE connections
    ADD COLUMN IF NOT EXISTS edge_us Nullable(UInt32) CODEC(T64, ZSTD(1)),
    ADD COLUMN IF NOT EXISTS ecdsa_outlook LowCardinality(Nullable(String)) CODEC(ZSTD(1));

ALTER TABLE connections_in
    ADD COLUMN IF NOT EXISTS edge_us Nullable(UInt32),
    ADD COLUMN IF NOT EXISTS ecdsa_outlook Nullable(String);

ALTER TABLE edge_records MODIFY COLUMN r Tuple(
        id String, time_us Int64, edge String, experiment String, source String, address String, stage String,
        arm String, ja4 String, sni String, handshake_us Nullable(Int64), hello_us Int64, done_us Int64, tls String,
        http String, user_agent String, error String, closed String, closed_by_edge Bool,
        resumed Nullable(Bool), cert_key String,
        ecdsa_capable Nullable(Bool), hello_retry Nullable(Bool), bytes_sent Nullable(UInt32),
        first_rtt_us Nullable(UInt32), rtt_us Nullable(UInt32), retransmits Nullable(UInt16),
        edge_us Nullable(UInt32), ecdsa_outlook String
    );

-- A view's * stands for the columns that there were when it was defined.
ALTER TABLE connections_from_records MODIFY QUERY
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

ALTER TABLE connections_from_edge MODIFY QUERY
WITH
    splitByChar(' ', r.tls) AS negotiated,
    r.tls != '' OR r.handshake_us IS NOT NULL OR r.http != '' AS completed,
    -- Without the module the stamps are of the wall clock, which may step between them.
    ifNull(r.handshake_us, if(r.hello_us > 0 AND r.done_us > 0, r.done_us - r.hello_us, -1)) AS elapsed_us,
    -- An emulated link ends at a relay on this machine, which dials from 127.192.0.0 plus the link's RTT.
    toUInt32(toIPv4OrDefault(r.address)) AS ipv4,
    r.source = 'probe' AND bitShiftRight(ipv4, 22) = 511 AS relayed,
    nullIf(bitAnd(ipv4, 0x3FFFFF), 0) AS relayed_rtt_us,
    r.cert_key != '' AS certificate_sent,
    multiIf(
        completed, '',
        r.ja4 = '', multiIf(
            multiSearchAny(r.error, ['HTTP_REQUEST', 'HTTPS_PROXY_REQUEST']), 'plain HTTP',
            position(r.error, 'SSL_routines') > 0 OR position(r.error, 'SSL routines') > 0, 'not TLS',
            'no ClientHello'),
        position(r.error, 'ALERT_UNKNOWN_CA') > 0, 'certificate rejected: unknown authority',
        position(r.error, 'ALERT_CERTIFICATE_EXPIRED') > 0, 'certificate rejected: expired',
        position(r.error, 'ALERT_UNSUPPORTED_CERTIFICATE') > 0, 'certificate rejected: unsupported',
        multiSearchAny(r.error, ['ALERT_BAD_CERTIFICATE', 'ALERT_CERTIFICATE_']), 'certificate rejected',
        multiSearchAny(r.error, ['UNSUPPORTED_PROTOCOL', 'ALERT_PROTOCOL_VERSION', 'INAPPROPRIATE_FALLBACK']),
            'no shared version',
        position(r.error, 'NO_SHARED_CIPHER') > 0, 'no shared cipher',
        position(r.error, 'NO_SHARED_GROUP') > 0, 'no shared group',
        position(r.error, 'NO_COMMON_SIGNATURE_ALGORITHMS') > 0, 'no shared signature algorithm',
        -- Under TLS 1.3, OpenSSL sends its alert in the clear, where BoringSSL expects it encrypted.
        multiSearchAny(r.error, ['BAD_PACKET_LENGTH', 'BAD_RECORD_MAC', 'BAD_DECRYPT', 'INVALID_OUTER_RECORD_TYPE'])
            AND (certificate_sent OR r.bytes_sent IS NULL), 'certificate rejected',
        certificate_sent AND position(r.error, '_ALERT_') > 0 AND position(r.error, 'USER_CANCELLED') = 0,
            'certificate rejected',
        positionCaseInsensitive(r.closed, 'timeout') > 0, 'timeout',
        match(r.error, 'SSL.routines') AND position(r.error, 'USER_CANCELLED') = 0, 'protocol error',
        r.closed != '' OR r.closed_by_edge, 'closed by the edge',
        certificate_sent, 'hung up after the certificate',
        'hung up') AS reason
SELECT
    fromUnixTimestamp64Micro(if(readable, r.time_us, 0), 'UTC') AS time,
    toUUIDOrZero(r.id) AS connection_id,
    r.edge AS edge,
    r.experiment AS experiment,
    toUInt64OrZero(splitByChar(' ', r.stage)[1]) AS stage,
    r.arm AS arm,
    r.source AS source,
    toIPv6OrDefault(r.address) AS address,
    multiIf(completed, 'ok', r.ja4 != '', 'failed', 'not_tls') AS outcome,
    nullIf(reason, '') AS failure_reason,
    multiIf(
        outcome != 'failed', NULL,
        position(reason, 'certificate') > 0, 'certificate',
        startsWith(reason, 'no shared'), 'negotiation',
        reason = 'timeout', 'timeout',
        'other') AS failure_kind,
    r.http != '' AS had_request,
    if(completed AND elapsed_us BETWEEN 0 AND 4294967295, toUInt32(elapsed_us), NULL) AS handshake_us,
    r.resumed AS resumed,
    r.hello_retry AS hello_retry,
    nullIf(r.cert_key, '') AS cert_key,
    r.ecdsa_capable AS ecdsa_capable,
    nullIf(transform(negotiated[1], ['TLSv1.3', 'TLSv1.2', 'TLSv1.1', 'TLSv1'], ['1.3', '1.2', '1.1', '1.0'], ''), '')
        AS tls_version,
    nullIf(transform(negotiated[2],
        ['ECDHE-ECDSA-AES128-GCM-SHA256', 'ECDHE-ECDSA-CHACHA20-POLY1305', 'ECDHE-RSA-AES128-GCM-SHA256',
         'ECDHE-RSA-CHACHA20-POLY1305', 'ECDHE-ECDSA-AES256-GCM-SHA384', 'ECDHE-RSA-AES256-GCM-SHA384',
         'ECDHE-ECDSA-AES128-SHA', 'ECDHE-ECDSA-AES256-SHA', 'ECDHE-RSA-AES128-SHA', 'ECDHE-RSA-AES256-SHA',
         'AES128-GCM-SHA256', 'AES256-GCM-SHA384', 'AES128-SHA', 'AES256-SHA', '-'],
        ['TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256', 'TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256',
         'TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256', 'TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256',
         'TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384', 'TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384',
         'TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA', 'TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA',
         'TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA', 'TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA',
         'TLS_RSA_WITH_AES_128_GCM_SHA256', 'TLS_RSA_WITH_AES_256_GCM_SHA384', 'TLS_RSA_WITH_AES_128_CBC_SHA',
         'TLS_RSA_WITH_AES_256_CBC_SHA', '']), '') AS cipher,
    nullIf(transform(negotiated[3], ['X25519', 'P-256', 'P-384', 'P-521', '-'],
        ['x25519', 'secp256r1', 'secp384r1', 'secp521r1', '']), '') AS key_exchange,
    nullIf(toValidUTF8(r.sni), '') AS sni,
    nullIf(transform(r.http, ['HTTP/1.1', 'HTTP/2', 'HTTP/1.0'], ['1.1', '2', '1.0'], ''), '') AS http_version,
    nullIf(r.ja4, '') AS ja4,
    r.bytes_sent AS handshake_bytes_sent,
    if(relayed, relayed_rtt_us, r.rtt_us) AS rtt_us,
    if(relayed, relayed_rtt_us, r.first_rtt_us) AS first_rtt_us,
    if(relayed, NULL, r.retransmits) AS retransmits,
    nullIf(toValidUTF8(r.user_agent), '') AS user_agent,
    r.edge_us AS edge_us,
    nullIf(r.ecdsa_outlook, '') AS ecdsa_outlook
FROM edge_records
WHERE readable;

ALTER TABLE edge_records_from_logs MODIFY QUERY
WITH concat('{"address":', splitByString('{"address":', Body)[-1]) AS line
SELECT
    Timestamp AS received,
    greatest(length(Body) - length(line), 0) AS torn_bytes,
    length(Body) AS size_bytes,
    JSONExtract(line, 'Tuple(
        id String, time_us Int64, edge String, experiment String, source String, address String, stage String,
        arm String, ja4 String, sni String, handshake_us Nullable(Int64), hello_us Int64, done_us Int64, tls String,
        http String, user_agent String, error String, closed String, closed_by_edge Bool,
        resumed Nullable(Bool), cert_key String,
        ecdsa_capable Nullable(Bool), hello_retry Nullable(Bool), bytes_sent Nullable(UInt32),
        first_rtt_us Nullable(UInt32), rtt_us Nullable(UInt32), retransmits Nullable(UInt16),
        edge_us Nullable(UInt32), ecdsa_outlook String
    )') AS r,
    toUUIDOrNull(r.id) IS NOT NULL AND toIPv6OrNull(r.address) IS NOT NULL AND r.source IN ('visitor', 'probe')
        AND r.time_us BETWEEN 1000000000000000 AND 4000000000000000 AS readable
FROM otel_logs
WHERE ServiceName = 'firstflight.edge' AND Body != '' AND NOT startsWith(Body, '{"event":');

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
    country LowCardinality(Nullable(String)) COMMENT 'ISO 3166 code, from the files in networks.country',
    edge_us Nullable(UInt32) COMMENT 'The edge''s part of handshake_us: from the ClientHello to its first flight written; NULL after a HelloRetryRequest',
    ecdsa_outlook LowCardinality(Nullable(String)) COMMENT 'What this ClientHello gets in the arm with ECDSA, known in every arm: ecdsa, rsa, steered (to RSA, where Envoy alone would fail it), breaks (but works in control) or unserved (fails in both)'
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
