-- Visitors' TLS time, first response and page load from the beacon, in an arm against control, by client type.
--
-- Visitors cannot be paired, so the unit is the client, with the median of its pages. It counts once, in the first
-- stage with both arms in which it reported, and in the arm that it was assigned there. With handshakes = full or
-- resumed, only the first page of each such connection counts. Each arm's median gets the bounds of compare-browsers,
-- which stay valid under repeated checks. A stage counts if it has such bounds in both arms, with the weight
-- nc · nt / (nc + nt), and the bounds add in quadrature. Pages that failed or were left early are counted, and enter no
-- time. A client whose handshake fails sends no report, so this says nothing about safety.
WITH reports AS (
    SELECT
        connection_id, time AS reported, ok, tls_us, first_response_us, load_us,
        row_number() OVER (PARTITION BY connection_id ORDER BY time) AS place
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND source = 'beacon' AND connection_id IS NOT NULL
), served AS (
    SELECT connection_id, client_id, stage, arm = 'control' AS in_control, ifNull(client_family, 'unknown') AS own_family
    FROM compared_handshakes_in(
        experiment = {experiment:String}, source = 'visitor', arm = {arm:String}, handshakes = {handshakes:String},
        from = {from:DateTime64(3, 'UTC')} - INTERVAL 1 DAY, to = {to:DateTime64(3, 'UTC')},
        client_family = {client_family:String}, network = {network:String}, country = {country:String},
        per = []
    )
), by_client AS (
    SELECT
        family, position, stage, client_id,
        argMin(in_control, reported) AS is_control, min(reported) AS first_seen,
        countIf(NOT ok) AS failed,
        quantileExactInclusiveOrNullIf(0.5)([tls_us, first_response_us, load_us][position], ok) AS us
    FROM (
        SELECT * FROM served JOIN reports USING connection_id WHERE {handshakes:String} = 'all' OR place = 1
    )
    ARRAY JOIN [1, 2, 3] AS position
    ARRAY JOIN ['all', own_family] AS family
    GROUP BY family, position, stage, client_id
), in_stages AS (
    SELECT *, uniqExact(is_control) OVER (PARTITION BY family, position, stage) AS arms FROM by_client
), once AS (
    SELECT * FROM in_stages WHERE arms = 2 ORDER BY first_seen LIMIT 1 BY family, position, client_id
), by_arm AS (
    SELECT
        family, position, stage, is_control, sum(failed) AS failures,
        arraySort(groupArray(us)) AS sorted, length(sorted) AS n,
        -- The number of k for which (n + 1) · C(n, k) / 2ⁿ is at most 5% / 3.
        toInt64(arrayCount(
            k -> lgamma(n + 2) - lgamma(k + 1) - lgamma(n - k + 1) - n * ln(2) <= ln(0.05 / 3), range(intDiv(n, 2))
        )) AS rank,
        (sorted[intDiv(n + 1, 2)] + sorted[intDiv(n, 2) + 1]) / 2 AS middle,
        (n, middle, middle - sorted[rank], sorted[-rank] - middle, failures) AS figures
    FROM once
    GROUP BY family, position, stage, is_control
), by_stage AS (
    SELECT
        family, position,
        -- Each arm's clients, median, distance to the lower and to the upper bound, and failed pages.
        anyIf(figures, is_control) AS c, anyIf(figures, NOT is_control) AS t,
        if(countIf(rank > 0) = 2, c.1 * t.1 / (c.1 + t.1), 0) AS weight
    FROM by_arm
    GROUP BY family, position, stage
), combined AS (
    SELECT
        family, position, nullIf(sum(weight), 0) AS total,
        sum(c.1) AS control_clients, sum(t.1) AS treatment_clients,
        sum(c.5) AS control_failed, sum(t.5) AS treatment_failed,
        sum(weight * c.2) / total AS control_us, sum(weight * t.2) / total AS treatment_us,
        sqrt(sum(pow(weight, 2) * (pow(t.3, 2) + pow(c.4, 2)))) / total AS below_us,
        sqrt(sum(pow(weight, 2) * (pow(t.4, 2) + pow(c.3, 2)))) / total AS above_us
    FROM by_stage
    GROUP BY family, position
)
SELECT
    family AS client_family, ['tls', 'first_response', 'load'][position] AS measure,
    control_clients, treatment_clients, control_failed, treatment_failed,
    round(control_us / 1000, 2) AS control_ms,
    round(treatment_us / 1000, 2) AS treatment_ms,
    round((treatment_us - control_us) / 1000, 2) AS change_ms,
    floor((treatment_us - control_us - below_us) / 10) / 100 AS change_low_ms,
    ceil((treatment_us - control_us + above_us) / 10) / 100 AS change_high_ms,
    multiIf(total IS NULL, NULL, change_high_ms < 0, 'faster', change_low_ms > 0, 'slower', 'unclear') AS finding
FROM combined
ORDER BY family != 'all', family, position
