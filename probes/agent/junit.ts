import junit, { type Builder } from 'junit-report-builder';
import { printable } from '../../model/text.ts';
import { describeChecks } from '../monitor/check.ts';
import type { RunReport } from './once.ts';
import type { VisitResult } from './prober.ts';
import { budgetLine, labelOf } from './report.ts';

/** The text without what XML cannot hold even as entities: control characters, lone surrogates, U+FFFE and U+FFFF. */
const xmlText = (text: string): string => printable(text.toWellFormed().replace(/[\ufffe\uffff]/g, '\ufffd'));

/** A run as JUnit XML: a case for each visit, budget and certificate check. A try that was repeated is in its output. */
export function junitOf(report: RunReport, visits: readonly VisitResult[]): string {
  // The package's types put the builder under `default`, where its code does not.
  const builder = (junit as unknown as Builder).newBuilder().name(`firstflight probe ${report.target}`);
  for (const group of report.groups) {
    const label = xmlText(labelOf(group));
    const suite = builder.testSuite().name(label);
    let [number, earlier] = [0, [] as string[]];
    for (const visit of visits.filter((each) => labelOf(each) === labelOf(group))) {
      if (visit.retried) {
        earlier.push(`An earlier try failed: ${xmlText(visit.error!)}`);
        continue;
      }
      const test = suite
        .testCase()
        .className(label)
        .name(`visit ${++number}`)
        .time(Math.round(visit.durationMs) / 1000);
      const steps = (visit.steps ?? []).map(({ verb, subject, duration_us }) =>
        xmlText(`${verb} ${subject}: ${Math.round(duration_us / 1000)} ms`),
      );
      test.standardOutput([...earlier, ...steps].join('\n'));
      if (visit.error !== undefined) test.failure(xmlText(visit.error));
      earlier = [];
    }
    for (const check of group.budgets) {
      const test = suite.testCase().className(label).name(`${check.budget} budget`);
      const [problem] = budgetLine(group, check);
      if (problem) test[check.exceeded ? 'failure' : 'error'](xmlText(problem));
    }
  }
  const suite = report.certificates.length > 0 ? builder.testSuite().name('certificates') : undefined;
  for (const check of report.certificates) {
    const words = describeChecks(check).map(xmlText).join('\n');
    const test = suite!
      .testCase()
      .className('certificates')
      .name(xmlText([check.target, check.arm].filter(Boolean).join(', ')));
    if (check.ok) test.standardOutput(words);
    else test.failure(words);
  }
  return builder.build();
}
