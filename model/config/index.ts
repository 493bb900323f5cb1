import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { readYamlText } from '../yaml-document.ts';
import { parseYaml } from '../yaml.ts';
import { beaconSchema } from './beacon.ts';
import { certificatesSchema } from './certificates.ts';
import { collectorSchema } from './collector.ts';
import { edgeSchema } from './edge.ts';
import { experimentSchema } from './experiment.ts';
import { atMost, filePath, hostname, withBaseDir } from './fields.ts';
import { monitorSchema } from './monitor.ts';
import { networksSchema } from './networks.ts';
import { probesSchema } from './probes.ts';
import { rolloutSchema } from './rollout.ts';
import { storeSchema } from './store.ts';
import { verdictSchema } from './verdict.ts';
import { webSchema } from './web.ts';

const sections = z.strictObject({
  hostname,
  /** Further names that the edge serves. */
  aliases: z.array(hostname).check(atMost(2000)).default([]),
  data_dir: filePath.prefault('.firstflight'),
  edge: edgeSchema,
  certificates: certificatesSchema,
  experiment: experimentSchema,
  web: webSchema.prefault({}),
  store: storeSchema.prefault({}),
  collector: collectorSchema.prefault({}),
  networks: networksSchema.prefault({}),
  verdict: verdictSchema.prefault({}),
  rollout: rolloutSchema.prefault({}),
  probes: probesSchema.prefault({}),
  monitor: monitorSchema.prefault({}),
  beacon: beaconSchema.prefault({}),
});

const configSchema = sections.superRefine(({ certificates, experiment }, context) => {
  const known = Object.keys(certificates).join(', ');
  for (const [armName, arm] of Object.entries(experiment.arms)) {
    arm.certificates.forEach((certificate, index) => {
      if (Object.hasOwn(certificates, certificate)) return;
      context.addIssue({
        code: 'custom',
        path: ['experiment', 'arms', armName, 'certificates', index],
        message: `there is no certificate named ${certificate}; certificates has ${known}`,
      });
    });
  }
});

const partialSchema = sections.partial({ hostname: true, edge: true, certificates: true, experiment: true });

/** The validated config, with defaults filled in, paths absolute, durations in ms and sizes in bytes. */
export type Config = z.output<typeof configSchema> & { readonly file: string };

/** The config of a machine that runs no edge, such as a probe agent. */
export type PartialConfig = z.output<typeof partialSchema> & { readonly file: string };

function parse<Schema extends z.ZodObject>(
  schema: Schema,
  text: string,
  file: string,
): z.output<Schema> & { file: string } {
  return { ...withBaseDir(dirname(resolve(file)), () => parseYaml(file, text, schema)), file: resolve(file) };
}

export function parseConfig(text: string, file: string): Config {
  return parse(configSchema, text, file);
}

export function parsePartialConfig(text: string, file: string): PartialConfig {
  return parse(partialSchema, text, file);
}

export function loadConfig(file: string): Config {
  return parseConfig(readYamlText(file, 'the config'), file);
}
