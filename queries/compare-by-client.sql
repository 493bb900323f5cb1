-- Handshake time of an arm against control, by client type.
--
-- Arms are compared as assigned, whatever certificate was served. Stages have different splits and different traffic,
-- so quantiles are taken within each stage that has both arms, then averaged. The query command adds the verdict's
-- `speed` and intervals, and with each interval gives the verdict's quantiles, which cap a busy client's weight.
WITH per_stage AS (
    SELECT
        client_family, stage,
        countIf(arm = 'control') AS in_control,
        countIf(arm != 'control') AS in_treatment,
        in_control * in_treatment / (in_control + in_treatment) AS weight,
        uniqExactStateIf(client_id, arm = 'control') AS control_ids,
        uniqExactStateIf(client_id, arm != 'control') AS treatment_ids,
        quantilesExactInclusiveIf(0.5, 0.95)(assumeNotNull(handshake_us), arm = 'control') AS control_us,
        quantilesExactInclusiveIf(0.5, 0.95)(assumeNotNull(handshake_us), arm != 'control') AS treatment_us
    FROM handshakes
    WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
        AND experiment = {experiment:String} AND source = {source:String}
        AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
        AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
        AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
        AND arm IN ('control', {arm:String}) AND handshake_us IS NOT NULL
        AND ({handshakes:String} = 'all' OR resumed = ({handshakes:String} = 'resumed'))
    GROUP BY client_family, stage
)
SELECT
    client_family,
    {arm:String} AS arm,
    uniqExactMerge(control_ids) AS control_clients,
    uniqExactMerge(treatment_ids) AS treatment_clients,
    sum(in_control) AS control_handshakes,
    sum(in_treatment) AS treatment_handshakes,
    round(avgWeightedOrNullIf(control_us[1], weight, weight > 0) / 1000, 2) AS control_p50_ms,
    round(avgWeightedOrNullIf(treatment_us[1], weight, weight > 0) / 1000, 2) AS treatment_p50_ms,
    round(avgWeightedOrNullIf(control_us[2], weight, weight > 0) / 1000, 2) AS control_p95_ms,
    round(avgWeightedOrNullIf(treatment_us[2], weight, weight > 0) / 1000, 2) AS treatment_p95_ms
FROM per_stage
GROUP BY client_family
ORDER BY control_handshakes + treatment_handshakes DESC, client_family
