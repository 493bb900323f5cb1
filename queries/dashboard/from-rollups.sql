-- Whole days from the daily rollup, and the hours around them from the hourly one.
SELECT period, stage, arm, outcome, failure_reason, resumed, connections, without_request, time_bins, time_counts
FROM (
    SELECT * FROM handshakes_daily
    WHERE period >= {days_from:DateTime64(3, 'UTC')} AND period < {days_to:DateTime64(3, 'UTC')}
    UNION ALL
    SELECT * FROM handshakes_hourly
    WHERE (period >= {from:DateTime64(3, 'UTC')} AND period < {days_from:DateTime64(3, 'UTC')})
        OR (period >= {days_to:DateTime64(3, 'UTC')} AND period < {to:DateTime64(3, 'UTC')})
)
WHERE experiment = {experiment:String} AND source = {source:String} AND arm != 'excluded'
    AND ({arm:String} = '' OR arm IN ('control', {arm:String}))
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
