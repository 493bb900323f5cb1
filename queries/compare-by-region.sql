-- TLS time in the probes' browsers, by region, browser and arm, with each arm's change against control.
--
-- Only each visit's first page counts: it has the full handshake, and visits are independent where their pages are not.
-- The 95% interval of an arm's median comes from the order statistics, and is for a single check. The change is that of
-- compare-browsers: the median difference within pairs of visits that succeeded, with bounds that stay valid under
-- repeated checks. Probes interleave the arms, so stages do not matter. A slow phone, warm verification and another
-- site are measurements of their own, and so is each experiment: give its time range. For visitors, see
-- compare-by-country.
WITH walked AS (
    SELECT
        region, network, browser, device, verification, target, journey,
        min(time) AS started,
        ifNull(toString(any(pair_id)), toString(toStartOfHour(started))) AS pairing,
        anyIf(arm, page_index = 0) AS own_arm,
        toInt64(ifNull(anyIf(tls_us, page_index = 0), 0)) AS first_us,
        if(min(ok), first_us, 0) AS good_us
    FROM page_loads
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND source = 'probe' AND ({region:String} = '' OR region = {region:String})
    GROUP BY region, network, browser, device, verification, target, journey, visit_id
), turns AS (
    SELECT *, row_number() OVER (
        PARTITION BY region, network, browser, device, verification, target, journey, pairing, own_arm ORDER BY started
    ) AS turn
    FROM walked
), paired AS (
    SELECT *, max(if(own_arm = 'control', good_us, 0)) OVER (
        PARTITION BY region, network, browser, device, verification, target, journey, pairing, turn
    ) AS control_us
    FROM turns
), groups AS (
    SELECT
        region, network, browser, device, verification, target, own_arm AS arm,
        count() AS visits,
        arraySort(groupArray(first_us)) AS sorted_us,
        toInt64(floor((visits + 1) / 2 - 0.98 * sqrt(visits))) AS low_rank,
        arraySort(groupArrayIf(good_us - control_us, own_arm != 'control' AND good_us > 0 AND control_us > 0)) AS changes,
        length(changes) AS n,
        -- The number of k for which (n + 1) · C(n, k) / 2ⁿ is at most 5% / 3.
        toInt64(arrayCount(
            k -> lgamma(n + 2) - lgamma(k + 1) - lgamma(n - k + 1) - n * ln(2) <= ln(0.05 / 3), range(intDiv(n, 2))
        )) AS rank
    FROM paired
    WHERE first_us > 0
    GROUP BY region, network, browser, device, verification, target, own_arm
)
SELECT
    region, network, browser, arm, visits,
    round(arrayReduce('quantileExactInclusive(0.5)', sorted_us) / 1000, 2) AS p50_ms,
    if(too_small, NULL, round(sorted_us[low_rank] / 1000, 2)) AS p50_low_ms,
    if(too_small, NULL, round(sorted_us[visits + 1 - low_rank] / 1000, 2)) AS p50_high_ms,
    toBool(visits < 10) AS too_small,
    device, verification, target,
    if(arm != 'control', n, NULL) AS pairs,
    if(rank > 0, round(arrayReduce('quantileExactInclusive(0.5)', changes)) / 1000, NULL) AS p50_change_ms,
    if(rank > 0, changes[rank] / 1000, NULL) AS p50_change_low_ms,
    if(rank > 0, changes[-rank] / 1000, NULL) AS p50_change_high_ms,
    multiIf(rank = 0, NULL, p50_change_high_ms < 0, 'faster', p50_change_low_ms > 0, 'slower', 'unclear') AS p50_finding
FROM groups
ORDER BY region, network, browser, device, verification, target, arm
