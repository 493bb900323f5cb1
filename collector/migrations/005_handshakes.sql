-- The address ends here. The client is an IPv4 address or an IPv6 /64, as in the edge's assignment.
CREATE MATERIALIZED VIEW IF NOT EXISTS connections_from_records TO connections AS
WITH
    (SELECT argMin((k0, k1), created) FROM client_hash_key) AS hash_key
SELECT
    * EXCEPT address,
    sipHash64Keyed(
        assumeNotNull(hash_key),
        if(IPv6CIDRToRange(address, 96).1 = toIPv6('::ffff:0.0.0.0'), address, IPv6CIDRToRange(address, 64).1)
    ) AS client_id
FROM connections_in;

CREATE OR REPLACE VIEW handshakes
DEFINER = CURRENT_USER SQL SECURITY DEFINER
AS (SELECT * FROM connections FINAL)
COMMENT 'Public. One row for each TCP connection to the edge.';
