import { treatmentArms } from '../../../model/split.ts';
import type { Verdict } from '../../../model/verdict.ts';
import { type Answer, ask } from '../../../queries/dashboard.ts';
import { namedQuery, readQuery, withValues } from '../../../queries/named.ts';
import { parametersOf } from '../../../queries/scope.ts';
import { scopeOf } from '../../../queries/scope-options.ts';
import { computeVerdict } from '../../../experiment/verdict/compute.ts';
import type { View } from './view.ts';

export interface VerdictData {
  readonly verdict: Verdict;
  readonly confidence: number;
  /** What each arm tries out: ECDSA if that is what it adds to control, else the arm's name. */
  readonly subjects: Readonly<Record<string, string>>;
  /** By arm. */
  readonly sql: Readonly<Record<string, { readonly client_family: string; readonly network: string }>>;
}

export const verdict: View<VerdictData> = async ({ admin, config }, _filters, signal) => {
  const { arms } = config.experiment;
  const others = treatmentArms(config.experiment);
  const addsEcdsa = (arm: string): boolean =>
    arms[arm]!.certificates.some((name) => /^ecdsa/i.test(name) && !arms.control!.certificates.includes(name));
  const result = await computeVerdict(admin, config, { signal });
  const sql = result.comparisons.map(({ arm, tail_handshakes: handshakes }) => {
    const values = parametersOf(scopeOf(config, { arm, handshakes, from: result.since ?? undefined }));
    const of = (query: string): string => withValues(namedQuery(query).sql, values);
    return [arm, { client_family: of('compare-by-client'), network: of('compare-by-network') }] as const;
  });
  return {
    verdict: result,
    confidence: config.verdict.confidence,
    subjects: Object.fromEntries(others.map((arm) => [arm, others.length === 1 && addsEcdsa(arm) ? 'ECDSA' : arm])),
    sql: Object.fromEntries(sql),
  };
};

export interface StageRow {
  readonly time: string;
  readonly stage: number;
  readonly cause: string;
  readonly percents: Readonly<Record<string, number>>;
  readonly actor: string;
  readonly reasons: readonly string[];
  readonly in_force: boolean;
}

export interface StagesData {
  readonly arm: string;
  readonly planned: readonly number[];
  readonly history: Answer<StageRow>;
  readonly now: string;
}

export const stages: View<StagesData> = async ({ admin, config }, _filters, signal) => ({
  arm: scopeOf(config, {}).arm,
  planned: config.rollout.stages.map(({ percent }) => percent),
  history: await ask(admin, readQuery('dashboard/history'), { experiment: config.experiment.name }, signal),
  now: new Date().toISOString(),
});
