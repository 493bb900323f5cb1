-- compared_handshakes_in, with no range and no filter. That view has the rule.
CREATE VIEW compared_handshakes (
    time DateTime64(6, 'UTC') COMMENT 'As in handshakes',
    connection_id UUID COMMENT 'As in handshakes',
    edge LowCardinality(String) COMMENT 'As in handshakes',
    experiment LowCardinality(String) COMMENT 'As in handshakes',
    stage Nullable(UInt64) COMMENT 'As in handshakes',
    arm LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    source LowCardinality(String) COMMENT 'As in handshakes',
    client_id String COMMENT 'As in handshakes',
    outcome LowCardinality(String) COMMENT 'As in handshakes',
    failure_reason LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    failure_kind LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    had_request Bool COMMENT 'As in handshakes',
    handshake_us Nullable(UInt32) COMMENT 'As in handshakes',
    resumed Nullable(Bool) COMMENT 'As in handshakes',
    hello_retry Nullable(Bool) COMMENT 'As in handshakes',
    cert_key LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    ecdsa_capable Nullable(Bool) COMMENT 'As in handshakes',
    tls_version LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    cipher LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    key_exchange LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    sni LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    http_version LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    ja4 LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    handshake_bytes_sent Nullable(UInt32) COMMENT 'As in handshakes',
    rtt_us Nullable(UInt32) COMMENT 'As in handshakes',
    first_rtt_us Nullable(UInt32) COMMENT 'As in handshakes',
    retransmits Nullable(UInt16) COMMENT 'As in handshakes',
    client_family Nullable(String) COMMENT 'As in handshakes',
    client_version LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    os LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    device Nullable(String) COMMENT 'As in handshakes',
    client_inferred Bool COMMENT 'As in handshakes',
    ja4_family Nullable(String) COMMENT 'As in handshakes',
    ja4_device Nullable(String) COMMENT 'As in handshakes',
    user_agent LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    network Nullable(String) COMMENT 'As in handshakes',
    network_label LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    asn Nullable(UInt32) COMMENT 'As in handshakes',
    country LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    edge_us Nullable(UInt32) COMMENT 'As in handshakes',
    ecdsa_outlook LowCardinality(Nullable(String)) COMMENT 'As in handshakes',
    second_chance Bool COMMENT 'As in handshakes',
    weight UInt64 COMMENT 'Gives every arm the same mix of stages, among full handshakes and among resumed ones. Use it in quantileExactWeighted, avgWeighted and sum'
) DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (
    SELECT * EXCEPT compared
    FROM compared_handshakes_in(
        experiment = '', source = 'visitor', from = '2002-01-01', to = '2100-01-01', arm = '', handshakes = 'all',
        client_family = '', network = '', country = '', per = []
    )
    WHERE compared
)
COMMENT 'Public. Visitors'' TLS connections in the stages of the present attempt that have both arms and serve what is served now.'
