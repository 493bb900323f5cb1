-- Failed handshakes by client type, reason and arm, in each stage.
--
-- Each stage has its own rows, the newest first, so a stage with one arm or an earlier chain shows its failures too.
-- Every arm gets a row for a reason that any arm has: old clients fail in control too, and that is not the
-- certificate's doing. The share is of clients, since one client may retry many times. Its 95% interval is Wilson's,
-- and is for a single check. Connections that were not TLS are left out.
WITH per_client AS (
    SELECT
        ifNull(client_family, '') AS family, stage, arm, client_id, min(time) AS earliest,
        sumMapIf(map(toString(ifNull(failure_reason, 'unknown')), 1), outcome = 'failed') AS failures
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND experiment = {experiment:String} AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND outcome != 'not_tls'
    GROUP BY family, stage, arm, client_id
), per_arm AS (
    SELECT
        family, stage, arm,
        min(min(earliest)) OVER (PARTITION BY stage) AS began,
        count() AS clients,
        sumMap(failures) AS connections_by_reason,
        sumMap(mapApply((reason, n) -> (reason, 1), failures)) AS clients_by_reason
    FROM per_client
    GROUP BY family, stage, arm
), with_reasons AS (
    SELECT *, groupUniqArrayArray(mapKeys(clients_by_reason)) OVER (PARTITION BY family, stage) AS reasons
    FROM per_arm
), counted AS (
    SELECT
        family, reason, stage, began, arm, clients,
        connections_by_reason[reason] AS failed_connections,
        clients_by_reason[reason] AS failed_clients,
        1.96 * sqrt(failed_clients * (clients - failed_clients) / clients + 0.9604) AS spread
    FROM with_reasons ARRAY JOIN reasons AS reason
)
SELECT
    nullIf(family, '') AS client_family, reason AS failure_reason, arm, failed_connections, failed_clients, clients,
    round(100 * failed_clients / clients, 2) AS percent,
    round(100 * greatest(0, failed_clients + 1.9208 - spread) / (clients + 3.8416), 2) AS percent_low,
    round(100 * (failed_clients + 1.9208 + spread) / (clients + 3.8416), 2) AS percent_high,
    toBool(clients < 30) AS too_small,
    stage
FROM counted
ORDER BY began DESC, stage, sum(failed_clients) OVER (PARTITION BY stage, family, reason) DESC, family, reason, arm
