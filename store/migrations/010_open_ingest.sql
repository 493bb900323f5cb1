-- A Null table takes a batch and loses it if the materialized views behind it are not there yet. Without this column
-- the collector's insert fails, and is tried again.
ALTER TABLE otel_logs ADD COLUMN IF NOT EXISTS TraceFlags UInt8 AFTER SpanId;
