// What the summary of a span holds. Its SQL is generated, since the same text serves any set of columns.
import { outcomesFields, outcomesSql } from './summaries/outcomes.ts';
import { timingDimensions, timingsFields, timingsSql } from './summaries/timings.ts';

export { comparable, mostValues, separator, sparse } from './summaries/grouping.ts';
export { clientsSql, outcomeDimensions, outcomesFields, outcomesSql } from './summaries/outcomes.ts';
export { timingDimensions, timingsFields, timingsSql } from './summaries/timings.ts';

/** Rises when a summary comes to hold more. Format 0 has no net times, and does not tell which clients are viable. */
export const summaryFormat = 1;

export interface SpanSummary {
  readonly table: string;
  /** Of the tuples in the table's `cells`, in order. */
  readonly fields: string;
  /** Gives `dimension` and `fields` for the rows of one span. A client with over `mostEach` connections has no weight. */
  sql(where: string, mostEach: string): string;
}

export const spanSummaries: readonly SpanSummary[] = [
  { table: 'verdict_outcomes', fields: outcomesFields, sql: outcomesSql },
  { table: 'verdict_timings', fields: timingsFields, sql: (...span) => timingsSql(timingDimensions, ...span) },
];
