import type { StackStatus } from '../../../model/status.ts';

export type Attention = Pick<StackStatus, 'problems' | 'warnings'>;

const isAboutStore = (line: string): boolean => /^store is |store at \S+ does not answer|store is away/.test(line);
const isAboutCollector = (line: string): boolean => /^collector is |^records do not get through/.test(line);

/**
 * What is wrong, with each outage stated once. `status` has a line for each part that an outage affects, and only the
 * line that names the cause is kept.
 */
export function attentionOf(status: Attention | 'silent' | undefined, storeError: string | null): Attention {
  const { problems = [], warnings = [] } =
    status === 'silent' ? { problems: ['firstflight up does not answer'] } : (status ?? {});
  const isCollectorDown = problems.some((line) => line.startsWith('collector does not work'));
  const isSeparate = (line: string): boolean =>
    !(storeError !== null && isAboutStore(line)) && !(isCollectorDown && isAboutCollector(line));
  // Just after an outage, each job still has it as its last failure.
  const first = warnings.find(isAboutStore);
  return {
    problems: [...(storeError === null ? [] : [storeError]), ...problems.filter(isSeparate)],
    warnings: warnings.filter((line) => isSeparate(line) && (line === first || !isAboutStore(line))),
  };
}
