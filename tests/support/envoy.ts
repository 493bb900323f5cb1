import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { startEnvoy } from '../../proxy/run/envoy.ts';
import { loadConfig } from '../../model/config/index.ts';
import type { EdgeRecord } from '../../model/record.ts';
import { configuredSplit } from '../../model/split.ts';
import { merged } from './config.ts';
import { labFolder } from './stack.ts';
import { toolbox } from './tools.ts';

/** One Envoy worker on lab certificates, with no role around it. Left out, `recorder` is the module. */
export async function startLabEnvoy(upstream: string, overrides: object = {}, recorder?: 'stock' | 'none') {
  const { dir, configFile } = await labFolder(merged({ edge: { workers: 1, drain_timeout: 0 } }, overrides));
  const config = loadConfig(configFile);
  const certificate = (name: string, keyType: string) => {
    const [chainFile, keyFile] = ['fullchain.pem', 'privkey.pem'].map((file) => join(dir, name, file));
    return { keyType, names: [], chainFile, keyFile, watchedDirectory: dirname(keyFile) };
  };
  const logFile = join(dir, 'edge.jsonl');
  const envoy = await startEnvoy({
    toolbox,
    recorder,
    dir: join(dir, 'edge'),
    outputFile: join(dir, 'envoy.log'),
    split: configuredSplit(config.experiment),
    model: {
      config,
      upstream,
      logFile,
      edgeName: 'edge-1',
      listen: config.edge.listen,
      probes: {},
      certificates: { rsa: certificate('rsa', 'RSA-2048'), ecdsa: certificate('ecdsa', 'ECDSA-P256') },
      adminSocket: join(dir, 'admin.sock'),
    },
  });
  if (envoy.moduleProblem) throw new Error(envoy.moduleProblem);
  const records = (): EdgeRecord[] =>
    readFileSync(logFile, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return { ...envoy, dir, records, port: config.edge.listen.port };
}
