// Puts `status` together from what each part says.
import { formatAddress } from '../../model/address.ts';
import { describeFailure } from '../../model/errors.ts';
import type { ProcessStatus, StackStatus, StatusDetails } from '../../model/status.ts';
import type { PartContext } from './part.ts';
import type { PartRunner } from './runner.ts';

function restartWarning({ name, restarts, log }: ProcessStatus): string[] {
  const loss =
    name === 'edge' ? ', and lost the records of its last second and of open connections without a request' : '';
  return restarts === 0 ? [] : [`The ${name} has ended unexpectedly ${restarts} time(s)${loss}. See ${log}`];
}

export async function gatherStatus(
  context: PartContext,
  runners: readonly PartRunner[],
  { phase, release }: Pick<StackStatus, 'phase' | 'release'>,
): Promise<StackStatus> {
  const processes = runners.flatMap(({ running }) => running?.process?.() ?? []);
  const problems = [
    ...(phase === 'starting' || phase === 'stopping' ? [`firstflight is ${phase}`] : []),
    ...runners.flatMap(({ problem }) => problem ?? []),
    ...processes.filter(({ state }) => state !== 'running').map(({ name, state }) => `${name} is ${state}`),
  ];
  const answers = await Promise.all(
    runners.map(async ({ part: { name }, running }) => {
      try {
        const report = await running?.report?.();
        return report ? [{ name, ...report }] : [];
      } catch (error) {
        problems.push(`${name} does not work: ${describeFailure(error)}`);
        return [];
      }
    }),
  );
  const reports = answers.flat();
  problems.push(...reports.flatMap((report) => report.problems ?? []));
  return {
    healthy: problems.length === 0,
    problems,
    phase,
    release,
    pid: process.pid,
    roles: context.roles,
    processes,
    endpoints: Object.fromEntries(Object.entries(context.endpoints).map(([name, at]) => [name, formatAddress(at)])),
    summary: Object.fromEntries(reports.flatMap(({ name, summary }) => (summary ? [[name, summary]] : []))),
    warnings: [...processes.flatMap(restartWarning), ...reports.flatMap(({ warnings }) => warnings)],
    ...reports.reduce<StatusDetails>((all, { details }) => ({ ...all, ...details }), {}),
  };
}
