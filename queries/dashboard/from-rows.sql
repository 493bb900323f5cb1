-- The rows in view, in the shape of the rollups.
SELECT
    time AS period, stage, arm, outcome, failure_reason, resumed, 1 AS connections,
    toUInt64(outcome = 'ok' AND NOT had_request) AS without_request,
    if(handshake_us IS NULL, [], [toUInt16(25 * log(greatest(assumeNotNull(handshake_us), 1)))]) AS time_bins,
    if(handshake_us IS NULL, [], [1]) AS time_counts
FROM handshakes
WHERE time >= {from:DateTime64(3, 'UTC')} AND time < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String} AND arm != 'excluded'
    AND ({arm:String} = '' OR arm IN ('control', {arm:String}))
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
    AND ({country:String} = '' OR ifNull(country, 'unknown') = {country:String})
