// What the summary of a span holds. Its SQL is generated, since the same text serves any set of columns.
import type { Dimensions } from './summaries/grouping.ts';
import { outcomeDimensions, outcomesFields, outcomesSql } from './summaries/outcomes.ts';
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
  readonly dimensions: Dimensions;
  /** Gives `dimension` and `fields` for the rows of one span. A client with over `mostEach` connections has no weight. */
  sql(dimensions: Dimensions, where: string, mostEach: string): string;
}

export const spanSummaries: readonly SpanSummary[] = [
  { table: 'verdict_outcomes', fields: outcomesFields, dimensions: outcomeDimensions, sql: outcomesSql },
  { table: 'verdict_timings', fields: timingsFields, dimensions: timingDimensions, sql: timingsSql },
];

/** The only dimension that is built when the store cannot manage the segments. */
export const overallDimension: Dimensions = { overall: [] };
