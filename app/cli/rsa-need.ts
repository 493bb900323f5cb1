// The one check of `certs check` that asks the store.
import { existsSync } from 'node:fs';
import { listNames } from '../../certs/check.ts';
import { servedAlgorithm } from '../../certs/key-types.ts';
import type { Problem } from '../../certs/problem.ts';
import type { Bundle } from '../../certs/read.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import type { Cli } from '../context.ts';

interface Need {
  readonly client_family: string | null;
  readonly clients: number;
  readonly last_seen: string;
}

const timeoutMs = 30_000;

/** Warns if an arm has no RSA certificate, and the store knows visitors that need one. */
export async function checkRsaNeed(cli: Cli, config: Config, bundles: ReadonlyMap<string, Bundle>): Promise<Problem[]> {
  const isOther = (name: string): boolean => bundles.has(name) && servedAlgorithm(bundles.get(name)!.keyType) !== 'RSA';
  const arms = Object.entries(config.experiment.arms).filter(([, { certificates }]) => certificates.every(isOther));
  const hasStore = config.store.url !== undefined || existsSync(layoutOf(config.data_dir).store);
  if (arms.length === 0 || !hasStore) return [];
  const dropped = `there is no RSA certificate in arm ${arms.map(([name]) => name).join(' or ')}`;
  const warning = { severity: 'warning', file: config.file } as const;
  try {
    const needs = await readNeeds(cli, config);
    if (needs.length === 0) return [];
    const families = [...Map.groupBy(needs, (need) => need.client_family ?? 'unknown')].map(
      ([family, rows]) => `${family} (${rows.reduce((sum, { clients }) => sum + clients, 0)})`,
    );
    const lastSeen = needs
      .map((need) => need.last_seen.slice(0, 10))
      .sort()
      .at(-1);
    const message = `${dropped}, and the store knows clients that need RSA, last on ${lastSeen}: ${listNames(families)}`;
    const hint = `They cannot connect there. See: ${cli.suggest('query needs-rsa')}`;
    return [{ ...warning, code: 'rsa_still_needed', message, hint }];
  } catch (error) {
    const message = `${dropped}, and the store could not say who needs RSA: ${messageOf(error)}`;
    return [{ ...warning, code: 'rsa_need_unknown', message }];
  }
}

/** The clients that need RSA, in all experiments, since the config that drops RSA may well name a new one. */
async function readNeeds(cli: Cli, config: Config): Promise<Need[]> {
  const { withStore } = await import('../../store/open.ts');
  const { readQuery } = await import('../../queries/named.ts');
  const { parametersOf } = await import('../../queries/scope.ts');
  const { scopeOf } = await import('../../queries/scope-options.ts');
  const parameters = parametersOf({ ...scopeOf(config, {}), experiment: '' });
  return withStore(cli, config, 'reader', (store) =>
    store.rows<Need>(readQuery('needs-rsa'), parameters, { signal: AbortSignal.timeout(timeoutMs) }),
  );
}
