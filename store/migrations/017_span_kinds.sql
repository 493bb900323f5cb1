-- A span gets a kind, and its cells are keyed by both of its ends. Until now a piece was marked by starting a second
-- late, which also kept its cells apart from those of the span that it was joined into.
ALTER TABLE verdict_spans
    ADD COLUMN IF NOT EXISTS kind LowCardinality(String)
        DEFAULT multiIf(starts % 60 = 1, 'piece', ends = 4294967295, 'open', 'whole') COMMENT 'open, piece or whole',
    ADD COLUMN IF NOT EXISTS format UInt8 DEFAULT 0 COMMENT 'Of its cells',
    ADD COLUMN IF NOT EXISTS has_segments Bool DEFAULT true COMMENT 'False if only the overall cells could be built',
    ADD COLUMN IF NOT EXISTS found UInt64 DEFAULT records COMMENT 'The distinct rows that the build could read',
    ADD COLUMN IF NOT EXISTS checked UInt64 DEFAULT build COMMENT 'When those were last counted, in Unix milliseconds';

ALTER TABLE rollup_builds
    ADD COLUMN IF NOT EXISTS found UInt64 DEFAULT records COMMENT 'The distinct rows that the build could read',
    ADD COLUMN IF NOT EXISTS checked UInt64 DEFAULT build COMMENT 'When those were last counted, in Unix milliseconds';

ALTER TABLE verdict_timings ADD COLUMN IF NOT EXISTS ends UInt32 AFTER starts,
    MODIFY ORDER BY (experiment, dimension, stage, starts, ends);

ALTER TABLE verdict_outcomes ADD COLUMN IF NOT EXISTS ends UInt32 AFTER starts,
    MODIFY ORDER BY (experiment, dimension, stage, starts, ends);

-- The cells so far end at 0, and move to their span's range. A row holds a whole span, hence the small blocks.
INSERT INTO verdict_timings (experiment, dimension, stage, starts, ends, last_minute, build, cells)
SELECT experiment, dimension, stage, starts - starts % 60, span_ends, last_minute, build, cells
FROM (SELECT * FROM verdict_timings FINAL WHERE ends = 0) AS old
JOIN (
    SELECT experiment, stage, starts, ends AS span_ends FROM verdict_spans FINAL
    WHERE format = 0 AND (kind = 'piece') = (starts % 60 = 1)
) AS span USING (experiment, stage, starts)
SETTINGS max_block_size = 8, max_threads = 1, min_insert_block_size_bytes = 30000000;

INSERT INTO verdict_outcomes (experiment, dimension, stage, starts, ends, last_minute, build, cells)
SELECT experiment, dimension, stage, starts - starts % 60, span_ends, last_minute, build, cells
FROM (SELECT * FROM verdict_outcomes FINAL WHERE ends = 0) AS old
JOIN (
    SELECT experiment, stage, starts, ends AS span_ends FROM verdict_spans FINAL
    WHERE format = 0 AND (kind = 'piece') = (starts % 60 = 1)
) AS span USING (experiment, stage, starts)
SETTINGS max_block_size = 8, max_threads = 1, min_insert_block_size_bytes = 30000000;

-- The newest build at a start wins: a piece over the open span that it was cut from, and a joined span over its piece.
INSERT INTO verdict_spans (experiment, stage, kind, starts, ends, first_minute, last_minute, records, build, took_ms)
SELECT experiment, stage, 'piece', starts - 1, ends, first_minute, last_minute, records, build, took_ms
FROM verdict_spans FINAL WHERE starts % 60 = 1;

ALTER TABLE verdict_timings DELETE WHERE ends = 0;

ALTER TABLE verdict_outcomes DELETE WHERE ends = 0;

ALTER TABLE verdict_spans DELETE WHERE starts % 60 = 1;
