import type { StoredBrowserCell } from '../../../queries/browsers/cell.ts';
import { findingText, intervalText } from '../../../queries/browsers/format.ts';
import { readBrowserCells } from '../../../queries/browsers/read.ts';
import { namedQuery, withValues } from '../../../queries/named.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { parametersOf } from '../../../queries/scope.ts';
import type { View } from './view.ts';

export interface BrowsersData {
  /** With the TLS change in the words of the `compare` command. */
  readonly cells: readonly (StoredBrowserCell & { readonly finding: string; readonly interval: string | null })[];
  readonly sql: string;
}

export const browsers: View<BrowsersData> = async ({ admin, config }, { from, to, region }, signal) => {
  const scope = scopeOf(config, { from: from === 'all' ? undefined : from, to, region });
  const cells = (await readBrowserCells(admin, scope, signal)).map((cell) => ({
    ...cell,
    finding: findingText(cell.tls),
    interval: cell.tls.kind === 'measured' ? intervalText(cell.tls.change_ms) : null,
  }));
  return { cells, sql: withValues(namedQuery('compare-browsers').sql, parametersOf(scope)) };
};
