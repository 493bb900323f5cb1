-- Each distinct User-Agent, parsed once a day while it is in use. Rows are joined to it when they are read, so a row
-- is visible before its string is parsed. The string itself stays in `connections`.
CREATE TABLE IF NOT EXISTS user_agents (
    hash UInt64 COMMENT 'cityHash64 of the string',
    client SimpleAggregateFunction(anyLast, String) COMMENT 'Family, version, OS and device, with tabs between',
    first_seen SimpleAggregateFunction(min, DateTime('UTC')),
    seen_until SimpleAggregateFunction(max, DateTime('UTC')) COMMENT 'The end of the last day on which it was seen'
) ENGINE = AggregatingMergeTree
ORDER BY hash
COMMENT 'The client type of each User-Agent. Retention: raw by seen_until.';

-- Clients are counted, not connections, so that one busy crawler cannot outvote a browser's users. A distinct count
-- also lets the same rows be read twice.
CREATE TABLE IF NOT EXISTS ja4_evidence (
    ja4 String,
    source String,
    family String,
    device String,
    seen_until DateTime('UTC') COMMENT 'The end of the day',
    clients AggregateFunction(uniqCombined(12), UInt64)
) ENGINE = AggregatingMergeTree
ORDER BY (ja4, source, family, device, seen_until)
COMMENT 'Who sent requests with each JA4. Retention: raw by seen_until.';

CREATE TABLE IF NOT EXISTS ja4_clients (
    ja4 String,
    source String,
    client String COMMENT 'Family and device with a tab between; empty where ambiguous',
    clients UInt64,
    decided DateTime64(6, 'UTC')
) ENGINE = ReplacingMergeTree(decided)
ORDER BY (ja4, source)
COMMENT 'What each JA4 says about the client. Retention: raw by decided.';

CREATE TABLE IF NOT EXISTS client_progress (
    step String,
    arrived DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree(arrived)
ORDER BY step
COMMENT 'How far into `arrivals` the two tables above have been filled.';

CREATE TABLE IF NOT EXISTS network_prefixes (
    version String COMMENT 'A hash of the files',
    kind LowCardinality(String),
    prefix String COMMENT 'IPv4 as ::ffff:a.b.c.d/n',
    value String COMMENT 'Empty where the file says that it is unknown'
) ENGINE = ReplacingMergeTree
ORDER BY (version, kind, prefix)
COMMENT 'The networks in the user''s CSV files.';

-- Empty until the config names files. Reading `network_prefixes` takes a login, which a migration does not have.
CREATE DICTIONARY IF NOT EXISTS network_labels (prefix String, value String)
PRIMARY KEY prefix SOURCE(NULL()) LAYOUT(IP_TRIE()) LIFETIME(0);

CREATE DICTIONARY IF NOT EXISTS network_asn (prefix String, value String)
PRIMARY KEY prefix SOURCE(NULL()) LAYOUT(IP_TRIE()) LIFETIME(0);

CREATE DICTIONARY IF NOT EXISTS network_country (prefix String, value String)
PRIMARY KEY prefix SOURCE(NULL()) LAYOUT(IP_TRIE()) LIFETIME(0);
