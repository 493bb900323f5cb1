-- What the filters can be set to, the commonest first.
SELECT choice.1 AS filter, choice.2 AS value, sum(total) AS n
FROM (
    SELECT experiment, client_family, network, country, sum(connections) AS total
    FROM handshakes_daily
    WHERE outcome != 'not_tls' AND arm != 'excluded'
    GROUP BY ALL
)
ARRAY JOIN [
    ('experiment', toString(experiment)),
    ('client_family', ifNull(toString(client_family), 'unknown')),
    ('network', ifNull(toString(network), 'unknown')),
    ('country', ifNull(toString(country), 'unknown'))
] AS choice
WHERE filter = 'experiment' OR experiment = {experiment:String}
GROUP BY filter, value
ORDER BY filter, n DESC, value
LIMIT 250 BY filter
