import type { Config } from '../../../model/config/index.ts';
import type { Environment } from '../../../model/secret.ts';
import type { Store } from '../../../model/store.ts';
import { filterNames } from '../../../queries/scope-options.ts';

export interface ViewContext {
  readonly config: Config;
  readonly env: Environment;
  readonly admin: Store;
}

/** The named queries' filters, and those that only pages have. */
export const viewFilterNames = [...filterNames, 'target', 'journey', 'quantile'] as const;
export type ViewFilters = Partial<Record<(typeof viewFilterNames)[number], string>>;

/** Loads the data of one part of a page. The result goes through JSON. */
export type View<Data> = (context: ViewContext, filters: ViewFilters, signal?: AbortSignal) => Promise<Data>;

export type FilterChoices = Record<string, string[]>;

export function choicesOf(rows: readonly { filter: string; value: string }[]): FilterChoices {
  const groups = [
    ...Map.groupBy(
      rows.filter(({ value }) => value !== ''),
      ({ filter }) => filter,
    ),
  ];
  return Object.fromEntries(groups.map(([filter, group]) => [filter, [...new Set(group.map(({ value }) => value))]]));
}
