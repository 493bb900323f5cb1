import { printable } from '../../model/text.ts';
import { formatTable } from '../../infra/table.ts';
import { describeChecks } from '../monitor/check.ts';
import type { RunReport } from './once.ts';
import type { BudgetCheck, Group, Pattern } from './summary.ts';

const ms = (micros: number | null): string | null => (micros === null ? null : `${(micros / 1000).toFixed(1)} ms`);
const pattern = (counts: Pattern | null): string | null => counts && `${counts.full} + ${counts.resumed}`;

export const labelOf = ({ journey, browser, arm }: Pick<Group, 'journey' | 'browser' | 'arm'>): string =>
  [journey, browser, arm].filter((part) => part !== null).join(', ');

export function budgetLine(group: Group, { budget, limit_us, page_index, median_us, exceeded }: BudgetCheck): string[] {
  if (exceeded === null) return [`NO ANSWER ${labelOf(group)}: nothing was measured for the ${budget} budget`];
  const measured = `${budget} of page ${page_index! + 1} took ${ms(median_us)} at the median`;
  return exceeded ? [`OVER BUDGET ${labelOf(group)}: ${measured}; the budget is ${ms(limit_us)}`] : [];
}

export function formatReport(report: RunReport): string {
  const { groups, failures } = report;
  const header = [
    'journey',
    'browser',
    'arm',
    'visits',
    'failed',
    'intended',
    'edge saw',
    'first TLS',
    'later TLS',
    'load',
  ];
  const rows = groups.map((group) => [
    group.journey,
    group.browser,
    group.arm,
    group.visits,
    group.failed_visits,
    pattern(group.intended),
    pattern(group.observed),
    ms(group.first_page_tls_p50_us),
    ms(group.later_pages_tls_p50_us),
    ms(group.load_p50_us),
  ]);
  const network = report.network_emulated ? `emulated network ${report.network}` : 'real network';
  const device = report.device_emulated ? `, emulated ${report.device}` : '';
  const alike = Map.groupBy(
    failures,
    (failure) => `${labelOf(failure)}${failure.retried ? ', and was tried again' : ''}: ${failure.error}`,
  );
  const findings = [
    ...[...alike].flatMap(([text, same]) => [
      `FAILED${same.length > 1 ? ` ${same.length}×` : ''} ${text}`,
      ...(same.at(-1)?.screenshot ? [`  screenshot: ${same.at(-1)?.screenshot}`] : []),
    ]),
    ...groups.flatMap((group) => group.budgets.flatMap((check) => budgetLine(group, check))),
    ...report.certificates.flatMap(describeChecks),
    ...report.warnings,
  ];
  return [
    `${report.target} from ${report.region}: ${network}${device}, ${report.verification} verification`,
    '',
    formatTable(header, rows),
    '',
    'Handshakes are full + resumed. Times are medians; "first" is the first page of a visit.',
    ...findings.map(printable),
  ].join('\n');
}
