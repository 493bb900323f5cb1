-- Counts the clients of each family and device that sent a request with each JA4 in these minutes.
INSERT INTO ja4_evidence
SELECT
    assumeNotNull(ja4), source, assumeNotNull(client_family), ifNull(device, ''), {day_end:UInt32},
    uniqCombinedState(12)(client_id)
FROM named_connections
WHERE $IN_MINUTES AND had_request AND ja4 IS NOT NULL AND client_family IS NOT NULL
GROUP BY ja4, source, client_family, device
