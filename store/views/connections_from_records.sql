-- Hashes a connection's address and looks up its network. The address is not stored. The client is an IPv4 address or
-- an IPv6 /64, as in the edge's assignment.
CREATE MATERIALIZED VIEW connections_from_records TO connections
DEFINER = CURRENT_USER SQL SECURITY DEFINER AS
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
FROM connections_in
