// Whether an arm's certificates are fit for visitors. Each edge enforces that, and this tells the operator first.
import { z } from 'zod';
import { inspectEach, namesInUse } from '../../../certs/check-config.ts';
import { faultsOf, ownFaults } from '../../../certs/faults.ts';
import { readStatus } from '../../../infra/host/status.ts';
import { controlArm } from '../../../model/record.ts';
import { readSql } from '../../../model/sql.ts';
import type { CertificateFault } from '../../../model/status.ts';
import { storeDeadlineMs } from '../../stages/sync.ts';
import type { RaiseContext, RaiseObjection } from './objection.ts';

const edgesSql = readSql(import.meta, 'edges');
const faultsSchema = z.array(z.object({ arm: z.string(), id: z.string(), reason: z.string(), forceable: z.boolean() }));

/** The faults that each edge reports. This machine's is asked directly, since its heartbeat may be some seconds old. */
async function reportedFaults({ config, store }: RaiseContext): Promise<Map<string, readonly CertificateFault[]>> {
  const [values, signal] = [{ experiment: config.experiment.name }, AbortSignal.timeout(storeDeadlineMs)];
  const [rows, status] = await Promise.all([
    store?.rows<{ edge: string; faults: string }>(edgesSql, values, { signal }).catch(() => []),
    readStatus(config, storeDeadlineMs).catch(() => undefined),
  ]);
  const reports = new Map<string, readonly CertificateFault[]>();
  for (const { edge, faults } of rows ?? []) {
    const { data } = faultsSchema.safeParse(JSON.parse(faults || 'null'));
    if (data) reports.set(edge, data);
  }
  if (status?.edge?.faults) reports.set(status.edge.name, status.edge.faults);
  return reports;
}

/** The faults in this machine's files. If it cannot read control's certificates, it is no edge, and none count. */
function faultsInFiles({ config, env }: RaiseContext): CertificateFault[] {
  const inspections = inspectEach(config, namesInUse(config), env, new Date());
  const hasControl = config.experiment.arms[controlArm]!.certificates.every((name) => inspections.get(name)!.bundle);
  return hasControl ? ownFaults(faultsOf(config, inspections)) : [];
}

/** Objections to what the edges serve, or with no edge to the files. A renewal that an edge refused is not served. */
export async function certificateObjections(context: RaiseContext, arm: string): Promise<RaiseObjection[]> {
  const reports = await reportedFaults(context);
  const found =
    reports.size > 0
      ? [...reports].flatMap(([edge, faults]) => faults.map((fault) => ({ ...fault, where: ` on ${edge}` })))
      : faultsInFiles(context).map((fault) => ({ ...fault, where: '' }));
  const own = found.filter((fault) => fault.arm === arm);
  return [...Map.groupBy(own, ({ id }) => id)].map(([id, alike]) => ({
    id,
    reason: `Its certificate${alike[0]!.where} fails certs check: ${alike[0]!.reason} Try again once it is mended; an edit of the config takes firstflight reload.`,
    forceable: alike.every(({ forceable }) => forceable),
  }));
}
