-- An arm against control in the probes' browsers, by region, browser and network: the table of `compare`.
--
-- A pair is two visits that a probe made back to back, one in control and one in the arm. Rows without a pair_id are
-- paired in the order of their hour. A pair with a failed visit is counted, and enters no time. Each cell has a row for
-- tls, first_response and load, which are of a visit's first page. For each journey of several pages it has two more,
-- with the journey's name: tls and load, summed over the pages.
--
-- change_ms is the median of the pairs' differences. Its bounds are order statistics that stay valid under repeated
-- checks, at 95% for a cell's three times together: see stats/paired.ts. Each spread has twenty quantiles.
--
-- A probe on another machine does not know an arm's setup. It gets the key that the edge recorded for its connection,
-- or, where there is no such record, as after a failure, for the nearest visit before it.
WITH walked AS (
    SELECT
        ifNull(region, '') AS place, ifNull(browser, '') AS client, ifNull(network, 'real') AS link, network_emulated,
        ifNull(device, 'real') AS machine, ifNull(verification, '') AS verifying, ifNull(target, '') AS site,
        ifNull(journey, '') AS walk,
        min(time) AS started,
        ifNull(toString(any(pair_id)), toString(toStartOfHour(started))) AS pairing,
        anyIf(arm, page_index = 0) AS own_arm,
        anyIf(arm_setup, page_index = 0) AS stated_setup,
        anyIf(connection_id, page_index = 0) AS first_connection,
        min(ok) AS succeeded,
        count() AS pages,
        -- The five measures in µs, with 0 for one that the visit lacks.
        arrayMap(us -> toInt64(ifNull(us, 0)), [
            anyIf(tls_us, page_index = 0), anyIf(first_response_us, page_index = 0), anyIf(load_us, page_index = 0),
            sum(tls_us), if(count(load_us) = pages, sum(load_us), 0)
        ]) AS times
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND source = 'probe' AND ({region:String} = '' OR region = {region:String})
    GROUP BY place, client, link, network_emulated, machine, verifying, site, walk, visit_id
    HAVING own_arm IS NOT NULL
), (
    SELECT (min(time) - INTERVAL 1 HOUR, max(time) + INTERVAL 1 HOUR)
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND source = 'probe' AND connection_id IS NOT NULL AND arm_setup IS NULL
) AS unnamed, visits AS (
    SELECT
        walked.*,
        coalesce(
            stated_setup,
            anyLast(served_key) OVER (same ROWS UNBOUNDED PRECEDING),
            any(served_key) OVER (same ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)
        ) AS setup
    FROM walked
    LEFT JOIN (
        SELECT connection_id AS served_connection, toString(cert_key) AS served_key FROM handshakes
        WHERE time >= unnamed.1 AND time < unnamed.2 AND source = 'probe' AND cert_key IS NOT NULL
    ) AS edge ON first_connection = served_connection
    WINDOW same AS (PARTITION BY place, site, own_arm ORDER BY started)
), turns AS (
    SELECT *, row_number() OVER (
        PARTITION BY place, client, link, machine, verifying, site, walk, pairing, own_arm ORDER BY started
    ) AS turn
    FROM visits
), paired AS (
    SELECT *, groupArrayIf((setup, succeeded, pages, times), own_arm = 'control') OVER (
        PARTITION BY place, client, link, machine, verifying, site, walk, pairing, turn
    ) AS partners
    FROM turns
), measured AS (
    SELECT
        *, position,
        partners[1].1 AS partner_setup, partners[1].2 AS partner_succeeded,
        partners[1].4[position] AS control_us, times[position] AS treatment_us,
        succeeded AND partner_succeeded AS is_pair,
        is_pair AND control_us > 0 AND treatment_us > 0 AND (position <= 3 OR pages = partners[1].3) AS is_timed
    FROM paired
    ARRAY JOIN range(1, if(pages > 1, 6, 4)) AS position
    WHERE own_arm != 'control' AND notEmpty(partners)
), cells AS (
    SELECT
        place, client, link, network_emulated, machine, verifying, site, own_arm, partner_setup, setup, position,
        if(position > 3, walk, NULL) AS whole_journey,
        countIf(is_pair) AS good_pairs,
        countIf(NOT partner_succeeded) AS control_failures,
        countIf(NOT succeeded) AS treatment_failures,
        countIf(is_timed) AS n,
        quantilesExactInclusiveIf(
            0.025, 0.075, 0.125, 0.175, 0.225, 0.275, 0.325, 0.375, 0.425, 0.475,
            0.525, 0.575, 0.625, 0.675, 0.725, 0.775, 0.825, 0.875, 0.925, 0.975, 0.5
        )(control_us, is_timed) AS control_quantiles,
        quantilesExactInclusiveIf(
            0.025, 0.075, 0.125, 0.175, 0.225, 0.275, 0.325, 0.375, 0.425, 0.475,
            0.525, 0.575, 0.625, 0.675, 0.725, 0.775, 0.825, 0.875, 0.925, 0.975, 0.5
        )(treatment_us, is_timed) AS treatment_quantiles,
        quantilesExactInclusiveIf(
            0.025, 0.075, 0.125, 0.175, 0.225, 0.275, 0.325, 0.375, 0.425, 0.475,
            0.525, 0.575, 0.625, 0.675, 0.725, 0.775, 0.825, 0.875, 0.925, 0.975, 0.5
        )(treatment_us - control_us, is_timed) AS change_quantiles,
        arraySort(groupArrayIf(treatment_us - control_us, is_timed)) AS changes,
        arraySort(groupArrayIf(100 * (treatment_us - control_us) / control_us, is_timed)) AS percents,
        -- The number of k for which (n + 1) · C(n, k) / 2ⁿ is at most 5% / 3.
        toInt64(arrayCount(
            k -> lgamma(n + 2) - lgamma(k + 1) - lgamma(n - k + 1) - n * ln(2) <= ln(0.05 / 3), range(intDiv(n, 2))
        )) AS rank
    FROM measured
    GROUP BY
        place, client, link, network_emulated, machine, verifying, site, own_arm, partner_setup, setup, position,
        whole_journey
)
SELECT
    place AS region, client AS browser, link AS network, machine AS device, own_arm AS arm,
    whole_journey AS journey,
    ['tls', 'first_response', 'load', 'tls', 'load'][position] AS measure,
    good_pairs AS pairs, n AS timed_pairs,
    control_failures AS control_failed, treatment_failures AS treatment_failed,
    if(n > 0, round(control_quantiles[21]) / 1000, NULL) AS control_ms,
    if(n > 0, round(treatment_quantiles[21]) / 1000, NULL) AS treatment_ms,
    if(rank > 0, round(change_quantiles[21]) / 1000, NULL) AS change_ms,
    if(rank > 0, changes[rank] / 1000, NULL) AS change_low_ms,
    if(rank > 0, changes[-rank] / 1000, NULL) AS change_high_ms,
    if(rank > 0, round(arrayReduce('quantileExactInclusive(0.5)', percents), 3), NULL) AS change_percent,
    if(rank > 0, round(percents[rank], 3), NULL) AS change_low_percent,
    if(rank > 0, round(percents[-rank], 3), NULL) AS change_high_percent,
    multiIf(rank = 0, NULL, change_high_ms < 0, 'faster', change_low_ms > 0, 'slower', 'unclear') AS finding,
    partner_setup AS control_setup, setup AS treatment_setup,
    network_emulated, verifying AS verification, site AS target,
    arrayMap(us -> round(us) / 1000, arraySlice(control_quantiles, 1, if(n > 0, 20, -21))) AS control_spread_ms,
    arrayMap(us -> round(us) / 1000, arraySlice(treatment_quantiles, 1, if(n > 0, 20, -21))) AS treatment_spread_ms,
    arrayMap(us -> round(us) / 1000, arraySlice(change_quantiles, 1, if(n > 0, 20, -21))) AS change_spread_ms
FROM cells
ORDER BY
    arm, control_setup, treatment_setup, target, verification, region, browser, device, network_emulated, network,
    journey NULLS FIRST, position
