import type { PartialConfig } from '../../model/config/index.ts';
import { type Environment, secretFromEnvironment } from '../../model/secret.ts';
import type { Collector } from '../delivery/collector.ts';
import { readStatus } from '../../infra/host/status.ts';
import { destinationOf } from '../delivery/destination.ts';
import { type Plan, planOf } from './plan.ts';

/** A run of probes, with the flags merged into its config. */
export interface Run {
  readonly config: PartialConfig;
  readonly plan: Plan;
  readonly collector: (() => Collector) | undefined;
  readonly checksCertificates: boolean;
}

/** Reads every file and variable that the run needs, so that a mistake shows before a browser starts. */
export async function prepareRun(config: PartialConfig, env: Environment): Promise<Run> {
  for (const value of Object.values(config.probes.headers)) {
    if (typeof value !== 'string') secretFromEnvironment(env, value.env, 'probes.headers');
  }
  const status = await readStatus(config);
  const collector = destinationOf(config, env, status);
  return { config, plan: planOf(config, env, status), collector, checksCertificates: false };
}
