// Checks the whole output of `attach` with `envoy --mode validate`, since the trial has only the TLS contexts.
import { join } from 'node:path';
import { writeAtomically } from '../../../infra/files.ts';
import { CheckError, InputError } from '../../../model/errors.ts';
import { forValidation } from '../../config/attach.ts';
import { fieldsAt } from '../../config/fields.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import { routingConfig } from '../../config/trial.ts';
import { shareCertificate } from '../copies.ts';
import { shareSecrets } from '../listeners.ts';
import { refusalOf } from '../release.ts';
import { privateAccess } from '../swap.ts';
import { buildAttached } from './build.ts';
import type { Trial } from './trial.ts';

/**
 * Whether a real Envoy might accept a config that `--mode validate` refuses. That mode loads only static clusters, and
 * rejects unknown fields, which Envoy tolerates in an LDS file.
 */
function mayBeFalseRefusal(team: EnvoyConfig, refusal: string): boolean {
  const hasCds = fieldsAt(team.bootstrap, 'dynamic_resources').cds_config !== undefined;
  return (hasCds && /cluster/i.test(refusal)) || (team.lds !== undefined && /(unknown|no such) field/i.test(refusal));
}

/** Throws if Envoy would not start, and gives warnings. */
export async function validate({ envoy, team, model, bundles, split }: Trial): Promise<string[]> {
  const refusalFor = (config: EnvoyConfig): Promise<string | undefined> => {
    const file = join(model.dir, 'validate.json');
    writeAtomically(file, JSON.stringify(forValidation(config)));
    return refusalOf(envoy.binary, file, { cwd: team.workdir, env: envoy.env });
  };
  const refusalWithExperiment = (config: EnvoyConfig): Promise<string | undefined> => {
    const attached = buildAttached(team, model, bundles, config);
    shareSecrets(model.dir, team, attached);
    return refusalFor({ bootstrap: attached.bootstrap, lds: attached.lds && { ...attached.lds, file: '' } });
  };
  const ourFault = (refusal: string): CheckError =>
    new CheckError(`Envoy ${envoy.version} refuses the config with the experiment: ${refusal}`);

  for (const [name, bundle] of bundles) shareCertificate(model.dir, name, bundle, privateAccess);
  const refusal = await refusalWithExperiment(team);
  if (refusal === undefined) return [];
  const own = await refusalFor(team);
  if (own === undefined) throw ourFault(refusal);
  if (!mayBeFalseRefusal(team, own)) {
    throw new InputError(
      `Envoy ${envoy.version} refuses ${team.file} as it is: ${own}`,
      `It was run in ${team.workdir}.`,
    );
  }
  const ofRouting = await refusalWithExperiment(routingConfig(team, split));
  if (ofRouting !== undefined) throw ourFault(ofRouting);
  return [
    `Your filters were left out of the checks, since envoy --mode validate cannot check ${team.file} itself: ${own}`,
  ];
}
