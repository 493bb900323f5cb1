// A case is one config in envoy/. Its output is also put to Envoy's own validation.
import { globSync, readFileSync, symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { writeFiles, writeState, writeTickets } from '../../../proxy/run/files.ts';
import { run } from '../../../infra/process/child.ts';
import { edgeModule, envoy } from '../../../infra/tools/catalog.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { configuredSplit } from '../../../model/split.ts';
import { bootstrap } from '../../../proxy/config/bootstrap.ts';
import type { EdgeModel } from '../../../proxy/config/model.ts';
import { stateFiles } from '../../../proxy/config/state.ts';
import { certificateFiles } from '../../../proxy/config/tls.ts';
import { stringify } from 'yaml';
import { assertGolden, scratchDir } from '../../support/basics.ts';
import { labCertificates } from '../../support/certs.ts';
import { toolbox } from '../../support/tools.ts';

for (const file of globSync(join(import.meta.dirname, 'envoy/*.yaml'))) {
  test(basename(file), async () => {
    const config = parseConfig(readFileSync(file, 'utf8'), file);
    const certificate = (name: string) => ({
      keyType: name === 'rsa' ? 'RSA-2048' : 'ECDSA-P256',
      names: [config.hostname],
      chainFile: `./${name}/fullchain.pem`,
      keyFile: `./${name}/privkey.pem`,
      watchedDirectory: `./${name}`,
    });
    const model: EdgeModel = {
      config,
      edgeName: 'edge-1',
      listen: config.edge.listen,
      probes: { control: { host: '127.0.0.1', port: 9001 } },
      upstream: config.edge.upstream,
      upstreamCaFile: './roots.pem',
      beacon: config.beacon.enabled ? { host: '127.0.0.1', port: 9002 } : undefined,
      certificates: Object.fromEntries(Object.keys(config.certificates).map((name) => [name, certificate(name)])),
      recorder: config.edge.module ? { kind: 'module', file: './libfirstflight.so' } : { kind: 'stock' },
      dir: '.',
      logFile: './edge.jsonl',
      adminSocket: './admin.sock',
    };
    const split = configuredSplit(config.experiment);
    const output = { bootstrap: bootstrap(model), secrets: certificateFiles(model), state: stateFiles(model, split) };
    assertGolden(file.replace(/yaml$/, 'golden'), stringify(JSON.parse(JSON.stringify(output)), { lineWidth: 0 }));

    const dir = scratchDir();
    await labCertificates(dir);
    symlinkSync(await toolbox.ensure(edgeModule), join(dir, 'libfirstflight.so'));
    writeFiles(dir, { ...output.secrets, 'envoy.json': JSON.stringify(output.bootstrap) });
    writeState(dir, model, split);
    for (const arm of Object.keys(config.experiment.arms)) writeTickets(dir, arm, []);
    const args = ['--mode', 'validate', '--config-path', 'envoy.json'];
    await run(await toolbox.ensure(envoy), args, { cwd: dir });
  });
}
