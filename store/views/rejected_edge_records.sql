-- Sets aside the edge's lines that could not be read. It keeps no sample, since any part of a line may be an address.
CREATE MATERIALIZED VIEW rejected_edge_records TO rejected_records
DEFINER = CURRENT_USER SQL SECURITY DEFINER AS
SELECT
    received AS time,
    'firstflight.edge' AS service,
    if(readable, 'a torn record', 'not a connection record') AS reason,
    if(readable, torn_bytes, edge_records.size_bytes) AS size_bytes,
    '' AS sample
FROM edge_records
WHERE NOT readable OR torn_bytes > 0
