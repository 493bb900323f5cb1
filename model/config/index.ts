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
  hostname: hostname.describe('The name that visitors use.'),
  aliases: z
    .array(hostname)
    .check(atMost(2000))
    .default([])
    .describe('Further names that the edge serves, up to 2,000.'),
  data_dir: filePath.prefault('.firstflight').describe('The folder for the store, the logs and generated secrets.'),
  edge: edgeSchema.describe(
    "The Envoy that ends visitors' TLS. With `envoy_config` it is yours, and only `name`, `envoy_workdir` and `shared_dir` apply. With `gateway` it is Envoy Gateway's, and only `namespace` and `xds_name_scheme_v2` do. The other keys are for the Envoy that `up` runs.",
  ),
  certificates: certificatesSchema.describe('Up to 500 certificates, each under a name that arms refer to.'),
  experiment: experimentSchema.describe('The arms, and how clients are split between them.'),
  web: webSchema.prefault({}).describe('The dashboard and the HTTP API.'),
  store: storeSchema.prefault({}).describe('ClickHouse. It is embedded unless `url` is set.'),
  collector: collectorSchema.prefault({}).describe('The OpenTelemetry Collector, which takes records to the store.'),
  networks: networksSchema
    .prefault({})
    .describe('Files that give an address its label, ASN and country. Each key takes a file, a folder or a list.'),
  verdict: verdictSchema
    .prefault({})
    .describe('What counts as harm, and which edges a verdict waits for. At least one edge must always be reporting.'),
  rollout: rolloutSchema.prefault({}).describe('How `rollout auto` raises the split, and how `up` guards it.'),
  probes: probesSchema.prefault({}).describe('Browser probes. A flag of `probe` overrides the key of the same name.'),
  monitor: monitorSchema.prefault({}).describe('Certificate checks, and the regions that are monitored.'),
  beacon: beaconSchema.prefault({}).describe("Page timings from visitors' browsers."),
});

export const configSchema = sections.superRefine(({ edge, certificates, experiment }, context) => {
  for (const [name, source] of Object.entries(certificates)) {
    for (const key of ['secret', 'algorithm'] as const) {
      if ((source[key] === undefined) === (edge.gateway === undefined)) continue;
      const message = edge.gateway ? 'is missing, and edge.gateway needs it' : 'needs edge.gateway';
      context.addIssue({ code: 'custom', path: ['certificates', name, key], message });
    }
  }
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

/** A pod that was killed never comes back, so it is not waited for as a machine is. */
const forgetPodsAfterMs = 600_000;

export function parseConfig(text: string, file: string): Config {
  const config = parse(configSchema, text, file);
  if (config.edge.gateway === undefined) return config;
  const { stale_after, forget_edges_after } = config.verdict;
  const longest = Math.max(forgetPodsAfterMs, 2 * stale_after);
  return { ...config, verdict: { ...config.verdict, forget_edges_after: Math.min(forget_edges_after, longest) } };
}

export function parsePartialConfig(text: string, file: string): PartialConfig {
  return parse(partialSchema, text, file);
}

export function loadConfig(file: string): Config {
  return parseConfig(readYamlText(file, 'the config'), file);
}
