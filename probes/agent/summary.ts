// What a run found. The field names are those of `probe --once --json`.
import { type BudgetName, budgetNames, type ProbesConfig } from '../../model/config/probes.ts';
import type { RecordedPage } from '../browser/recorder.ts';
import { median as exactMedian } from '../monitor/visit-metrics.ts';
import type { VisitResult } from './prober.ts';

export interface Pattern {
  readonly full: number;
  readonly resumed: number;
}

export interface BudgetCheck {
  readonly budget: BudgetName;
  readonly limit_us: number;
  /** The page with the highest median, and that median. Null where nothing was measured. */
  readonly page_index: number | null;
  readonly median_us: number | null;
  readonly exceeded: boolean | null;
}

export interface Group {
  readonly journey: string;
  readonly browser: string;
  readonly arm: string | null;
  readonly visits: number;
  readonly failed_visits: number;
  readonly pages: number;
  readonly intended: Pattern;
  /** Null where no edge of ours reported on any page. */
  readonly observed: Pattern | null;
  /** Pages whose handshake the edge saw otherwise than intended, or that shared a connection. */
  readonly unexpected_pages: number | null;
  readonly first_page_tls_p50_us: number | null;
  readonly later_pages_tls_p50_us: number | null;
  readonly first_response_p50_us: number | null;
  readonly load_p50_us: number | null;
  readonly budgets: readonly BudgetCheck[];
}

/** The median of the known values, as a whole number. Null if none is known. */
export function median(values: readonly (number | null | undefined)[]): number | null {
  const known = values.filter((value) => typeof value === 'number');
  return known.length === 0 ? null : Math.round(exactMedian(known));
}

const patternOf = (resumed: readonly (boolean | null)[]): Pattern => ({
  full: resumed.filter((value) => value === false).length,
  resumed: resumed.filter((value) => value === true).length,
});

/** Checks each page's own median against the budget. Pooled, a journey's resumed handshakes would hide its full one. */
function checkBudget(budget: BudgetName, limitMs: number, visits: readonly VisitResult[]): BudgetCheck {
  const length = visits.reduce((most, { pages }) => Math.max(most, pages.length), 0);
  const medians = Array.from({ length }, (_, index) =>
    median(visits.map(({ pages }) => pages[index]?.[`${budget}_us`])),
  );
  const worst = Math.max(...medians.filter((value) => value !== null));
  const limit_us = limitMs * 1000;
  return Number.isFinite(worst)
    ? { budget, limit_us, page_index: medians.indexOf(worst), median_us: worst, exceeded: worst > limit_us }
    : { budget, limit_us, page_index: null, median_us: null, exceeded: null };
}

function compareWithEdge(pages: readonly RecordedPage[]): Pick<Group, 'observed' | 'unexpected_pages'> {
  const connections = Map.groupBy(
    pages.filter(({ resumed }) => resumed !== null),
    ({ connection_id }) => connection_id,
  );
  if (connections.size === 0) return { observed: null, unexpected_pages: null };
  const sharing = [...connections.values()];
  const isUnexpected = (page: RecordedPage, index: number): boolean =>
    page.intended_resumed !== null && (index > 0 || page.intended_resumed !== page.resumed);
  return {
    observed: patternOf(sharing.map(([first]) => first!.resumed)),
    unexpected_pages: sharing.flatMap((group) => group.filter(isUnexpected)).length,
  };
}

/** One group for each journey, browser and arm. Times come from the visits that succeeded. */
export function summariseVisits(results: readonly VisitResult[], budgets: ProbesConfig['budgets']): Group[] {
  const groups = Map.groupBy(results, ({ journey, browser, arm }) => [journey, browser, arm].join('\n'));
  return [...groups.keys()].sort().map((key) => {
    const visits = groups.get(key)!;
    const good = visits.filter(({ error }) => error === undefined);
    const pages = visits.flatMap((visit) => visit.pages);
    const timed = good.flatMap((visit) => visit.pages);
    const { journey, browser, arm } = visits[0]!;
    return {
      journey,
      browser,
      arm,
      visits: visits.length,
      failed_visits: visits.length - good.length,
      pages: pages.length,
      intended: patternOf(pages.map((page) => page.intended_resumed)),
      ...compareWithEdge(pages),
      first_page_tls_p50_us: median(good.map((visit) => visit.pages[0]?.tls_us)),
      later_pages_tls_p50_us: median(good.flatMap((visit) => visit.pages.slice(1).map((page) => page.tls_us))),
      first_response_p50_us: median(timed.map((page) => page.first_response_us)),
      load_p50_us: median(timed.map((page) => page.load_us)),
      budgets: budgetNames.flatMap((name) => (budgets[name] ? [checkBudget(name, budgets[name], good)] : [])),
    };
  });
}
