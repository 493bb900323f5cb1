-- To filter by client family or network too, read handshakes_hourly instead.
SELECT period, stage, arm, outcome, failure_reason, resumed, connections, without_request, time_bins, time_counts
FROM countries_hourly
WHERE period >= {from:DateTime64(3, 'UTC')} AND period < {to:DateTime64(3, 'UTC')}
    AND experiment = {experiment:String} AND source = {source:String} AND arm != 'excluded'
    AND ({arm:String} = '' OR arm IN ('control', {arm:String}))
    AND ifNull(country, 'unknown') = {country:String}
