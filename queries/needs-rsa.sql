-- Can RSA be switched off? The clients that still need it.
--
-- A client needs RSA if its ClientHello rules ECDSA out and RSA serves it, or would. So does one that rejects the ECDSA
-- chain: it ends the handshake, as without the root, or completes it and never sends a request, as with a pinned key.
-- Scanners and closed tabs do that after any certificate, so it counts only where clients with that JA4 do it clearly
-- more often after ECDSA than after RSA. If nine in ten of them do, those that were never sent ECDSA count too;
-- `seen_rejecting` leaves these out. Shares are of the clients that need RSA or completed a handshake, and `rsa-trend`
-- follows them over time. No rows means that nobody needs RSA, so knowing nothing is an error. An empty `experiment`
-- selects all.
WITH selected AS (
    SELECT
        time, client_id, ja4, client_family, os, user_agent, ecdsa_capable, had_request,
        outcome = 'ok' AS is_ok,
        ifNull(startsWith(cert_key, 'ECDSA'), 0) AS got_ecdsa,
        ifNull(startsWith(cert_key, 'RSA'), 0) AS got_rsa,
        -- How far it came after a certificate: 1 rejected, 2 completed, 3 with a request.
        multiIf(had_request, 3, is_ok, 2, failure_kind = 'certificate', 1, 0) AS reached,
        ifNull(NOT ecdsa_capable AND (is_ok OR (failure_kind = 'negotiation' AND ecdsa_outlook != 'unserved')), 0)
            AS rules_ecdsa_out
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND ({experiment:String} = '' OR experiment = {experiment:String}) AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND outcome != 'not_tls'
), fingerprints AS (
    SELECT
        ja4, stop,
        countIf(on_ecdsa > 0) AS ecdsa_all, countIf(on_ecdsa = stop) AS ecdsa_stopped,
        countIf(on_rsa > 0) AS rsa_all, countIf(on_rsa > 0 AND on_rsa <= stop) AS rsa_stopped,
        toInt64(ecdsa_stopped) AS a, toInt64(ecdsa_all) - a AS b, toInt64(rsa_stopped) AS c, toInt64(rsa_all) - c AS d,
        ecdsa_stopped >= 0.9 * ecdsa_all AS is_universal,
        -- The likelihood-ratio test of two shares. A site has many fingerprints, so it asks for 1 in 2,000.
        2 * arraySum(arrayMap((n, sign) -> sign * n * log(greatest(n, 1)),
            [a, b, c, d, a + b + c + d, a + b, c + d, a + c, b + d],
            [1, 1, 1, 1, 1, -1, -1, -1, -1])) > 10.8 AND a * d > b * c AS is_clear
    FROM (
        SELECT ja4, max(reached * got_ecdsa) AS on_ecdsa, max(reached * got_rsa) AS on_rsa
        FROM selected
        WHERE ecdsa_capable
        GROUP BY ja4, client_id
    )
    ARRAY JOIN [1, 2] AS stop
    GROUP BY ja4, stop
    -- With few clients on RSA no test can tell, and it is enough that all reject. Silence is too common for that.
    HAVING ecdsa_stopped >= 2
        AND if(stop = 1, is_clear OR (is_universal AND 2 * rsa_stopped <= rsa_all), is_clear AND is_universal)
), (
    SELECT (groupArrayIf(ja4, stop = 1), groupArrayIf(ja4, stop = 2), groupArrayIf(ja4, is_universal)) FROM fingerprints
) AS blamed, (
    SELECT uniqExactIf(client_id, ecdsa_capable IS NOT NULL)
        + throwIf(count() > 0 AND count(ecdsa_capable) = 0, 'Only an edge with its module knows who can use ECDSA')
    FROM selected
    WHERE is_ok
) AS served, candidates AS (
    SELECT
        *,
        max(reached * got_ecdsa) OVER own AS on_ecdsa,
        (on_ecdsa = 1 AND has(blamed.1, ja4)) OR (on_ecdsa = 2 AND has(blamed.2, ja4)) AS rejects,
        rules_ecdsa_out OR rejects OR (on_ecdsa = 0 AND is_ok AND has(blamed.3, ja4)) AS needs_rsa,
        -- Without a request there is no User-Agent. Take the client's own names, or those that all with its JA4 have.
        coalesce(
            client_family,
            max(client_family) OVER own,
            if(min(client_family) OVER alike = max(client_family) OVER alike, max(client_family) OVER alike, NULL)
        ) AS family,
        coalesce(
            os,
            max(os) OVER (PARTITION BY client_family, client_id),
            if(NOT had_request AND min(os) OVER alike = max(os) OVER alike, max(os) OVER alike, NULL)
        ) AS platform
    FROM selected
    WHERE rules_ecdsa_out OR has(arrayConcat(blamed.1, blamed.2), ja4)
    WINDOW own AS (PARTITION BY ja4, client_id), alike AS (PARTITION BY ja4)
), needy AS (
    SELECT *, max(is_ok) OVER (PARTITION BY client_id) AS was_served FROM candidates WHERE needs_rsa
)
SELECT
    family AS client_family, platform AS os,
    uniqExact(client_id) AS clients,
    round(100 * clients / (served + any(never_served)), 3) AS percent_of_all_clients,
    countIf(is_ok) AS connections,
    countIf(had_request) AS with_request,
    toDateTime(max(time), 'UTC') AS last_seen,
    anyHeavy(user_agent) AS example_user_agent,
    uniqExactIf(client_id, rejects) AS seen_rejecting,
    countIf(NOT is_ok) AS failed_connections
FROM (SELECT *, uniqExactIf(client_id, NOT was_served) OVER () AS never_served FROM needy)
GROUP BY family, platform
ORDER BY clients DESC, family, platform
