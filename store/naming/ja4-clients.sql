-- Decides anew, for each JA4 of these minutes, which family and device enough of its clients agree on.
INSERT INTO ja4_clients
WITH
    sumMap(map(family, clients)) AS families,
    sumMap(map(device, clients)) AS devices,
    sum(clients) AS total,
    mapKeys(mapFilter((name, n) -> n >= {agreement:Float64} * total, families))[1] AS agreed_family,
    mapKeys(mapFilter((name, n) -> n >= {agreement:Float64} * total, devices))[1] AS agreed_device
SELECT
    ja4, source, if(agreed_family = '' AND agreed_device = '', '', concat(agreed_family, '\t', agreed_device)),
    total, now64(6)
FROM (
    SELECT ja4, source, family, device, uniqCombinedMerge(12)(ja4_evidence.clients) AS clients
    FROM ja4_evidence
    WHERE ja4 GLOBAL IN (SELECT DISTINCT assumeNotNull(ja4) FROM connections WHERE $IN_MINUTES)
    GROUP BY ja4, source, family, device
)
GROUP BY ja4, source
