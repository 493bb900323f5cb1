-- To filter by country too, read handshakes_hourly instead.
SELECT period, stage, arm, outcome, failure_reason, resumed, connections, without_request, time_bins, time_counts
FROM clients_hourly
WHERE period >= {from:DateTime64(3, 'UTC')} AND period < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String} AND arm != 'excluded'
    AND ({arm:String} = '' OR arm IN ('control', {arm:String}))
    AND ({client_family:String} = '' OR ifNull(client_family, 'unknown') = {client_family:String})
    AND ({network:String} = '' OR ifNull(network, 'unknown') = {network:String})
