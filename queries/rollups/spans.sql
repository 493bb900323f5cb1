-- The newest build of each span, and whether every table has its cells. Builds of format 0 left no markers.
SELECT
  experiment, stage, kind, starts, ends, toUInt32(first_minute) AS first_minute, toUInt32(last_minute) AS last_minute,
  records, build, took_ms, format, has_segments, found, checked,
  toBool(format = 0 OR (tables = {tables:UInt8} AND oldest >= build)) AS isReadable
FROM (
  SELECT * FROM verdict_spans WHERE {experiment:String} IN ('', experiment)
  ORDER BY build DESC, checked DESC LIMIT 1 BY experiment, stage, starts
) AS span
LEFT JOIN (
  SELECT experiment, stage, starts, ends, count() AS tables, min(build) AS oldest
  FROM (/* markers */)
  GROUP BY experiment, stage, starts, ends
) AS marker USING (experiment, stage, starts, ends)
