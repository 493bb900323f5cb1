// The clients that would be left behind: steering, second chances and exclusions all end with the module.
import { existsSync, globSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Surroundings } from '../../../infra/host/part.ts';
import type { Config } from '../../../model/config/index.ts';
import { messageOf } from '../../../model/errors.ts';
import { layoutOf, recordsDirOf } from '../../../model/layout.ts';
import { controlArm } from '../../../model/record.ts';
import { defaultArm } from '../../../model/split.ts';
import { readSql } from '../../../model/sql.ts';
import { withStore } from '../../../store/open.ts';
import { experimentNames } from '../../config/transform/sites.ts';

const causes = {
  breaks: 'are served by control, and would fail in this arm',
  steered: 'are steered to RSA, and Envoy alone would fail them',
  rescued: "failed in this arm, and got in by a second chance with control's certificates",
  excluded: 'are in experiment.exclude, and would get this arm like everyone else',
};

interface Dependents {
  readonly cause: keyof typeof causes;
  readonly family: string;
  readonly clients: number;
}

type Rescued = Omit<Dependents, 'cause'> & Readonly<Record<'of_clients' | 'in_control' | 'of_control', number>>;

/**
 * Whether a family needs second chances more often in the arm than in control, by over three standard deviations.
 * Control is the baseline because a closed tab also causes a second chance.
 */
export function exceedsControl({ clients, of_clients, in_control, of_control }: Omit<Rescued, 'family'>): boolean {
  if (in_control === 0) return clients > 0;
  const ratio = of_clients / of_control;
  return clients > in_control * ratio + 3 * Math.sqrt(in_control * ratio * (1 + ratio));
}

const days = 30;
const maxFamiliesShown = 10;
const deadlineMs = 120_000;
const [dependentsSql, rescuedSql] = [readSql(import.meta, 'dependents'), readSql(import.meta, 'rescued')];

/** A running `up` delivers and deletes each file of records within about two minutes of its first line. */
const overdueMs = 600_000;

/** A sentence if records have long been waiting on this machine, since the store's answer leaves their clients out. */
export function describeUndelivered(config: Config, nowMs = Date.now()): string[] {
  const dir = recordsDirOf(config);
  const sinceMs = globSync('edge*.jsonl', { cwd: dir })
    .flatMap((name) => statSync(join(dir, name), { throwIfNoEntry: false }) ?? [])
    .filter(({ size }) => size > 0)
    .reduce((oldest, { birthtimeMs, mtimeMs }) => Math.min(oldest, birthtimeMs || mtimeMs), nowMs);
  if (nowMs - sinceMs < overdueMs) return [];
  return [
    `Records have waited in ${dir} since ${new Date(sinceMs).toISOString()}, so the store does not know all clients. Run up until it has delivered them.`,
  ];
}

/**
 * Describes the clients that depend on the module, in a sentence for each cause. The sentences include untrusted text
 * from clients. `steers` says that the arm has both RSA and ECDSA.
 */
export async function findDependents(
  config: Config,
  around: Surroundings,
  arm: string,
  steers: boolean,
): Promise<string[]> {
  const hasStore = config.store.url !== undefined || existsSync(layoutOf(config.data_dir).store);
  if (!hasStore || (arm === controlArm && !steers)) return [];
  const { name: experiment, exclude } = config.experiment;
  const values = {
    experiment,
    arm,
    steers,
    // The stored `ecdsa_outlook` describes only the rollout's default arm.
    has_outlook: arm !== controlArm && arm === defaultArm(config),
    days,
    excludes: arm !== controlArm && exclude.length > 0,
    names: experimentNames({ config }),
  };
  try {
    const rows = await withStore(around, config, 'reader', async (store): Promise<Dependents[]> => {
      const options = { signal: AbortSignal.timeout(deadlineMs) };
      const rescued = await store.rows<Rescued>(rescuedSql, values, options);
      return [
        ...(await store.rows<Dependents>(dependentsSql, values, options)),
        ...rescued.filter(exceedsControl).map((row) => ({ ...row, cause: 'rescued' as const })),
      ];
    });
    const known = [...Map.groupBy(rows, ({ cause }) => cause)].map(([cause, kinds]) => {
      const named = kinds
        .slice(0, maxFamiliesShown)
        .map(({ family, clients }) => `${family} (${clients.toLocaleString('en')})`);
      const who = [...named, ...(kinds.length > maxFamiliesShown ? ['others'] : [])].join(', ');
      return `These clients of the last ${days} days ${causes[cause]}: ${who}.`;
    });
    return [...known, ...describeUndelivered(config)];
  } catch (error) {
    return [`The store could not say who depends on steering or on second chances: ${messageOf(error)}`];
  }
}
