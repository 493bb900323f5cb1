/**
 * SQL for `time` from one Unix second up to another. ClickHouse 26.7 takes `time < X` for `time <= X - 1 s` in its
 * indexes unless X is a DateTime64, and then skips any part or granule that lies within that last second.
 */
export const timeWithin = (from: string | number, to: string | number): string =>
  `time >= toDateTime64(${from}, 6, 'UTC') AND time < toDateTime64(${to}, 6, 'UTC')`;
