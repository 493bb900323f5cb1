// One supervised Envoy. It needs no store and no collector.
import { existsSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { readCertificates } from '../../certs/roots.ts';
import { makePrivateDir, writeAtomically } from '../../infra/files.ts';
import { until } from '../../infra/host/until.ts';
import { lastLines, run } from '../../infra/process/child.ts';
import { supervise } from '../../infra/host/supervisor.ts';
import type { ProcessStatus } from '../../model/status.ts';
import { edgeModule, envoy } from '../../infra/tools/catalog.ts';
import type { Toolbox } from '../../infra/tools/toolbox.ts';
import { messageOf } from '../../model/errors.ts';
import type { Split } from '../../model/split.ts';
import { bootstrap, envoyArguments } from '../config/bootstrap.ts';
import type { EdgeModel } from '../config/model.ts';
import { certificateFiles } from '../config/tls.ts';
import { Admin } from './admin.ts';
import { type DeriveKey, ticketPeriod, writeFiles, writeState, writeTickets } from './files.ts';
import { releaseOf } from './release.ts';

export interface EnvoyOptions {
  readonly toolbox: Toolbox;
  /** For the generated files. Envoy runs in it. */
  readonly dir: string;
  /** For Envoy's own messages. */
  readonly outputFile: string;
  readonly model: Omit<EdgeModel, 'dir' | 'recorder' | 'upstreamCaFile'>;
  readonly split: Split;
  readonly deriveKey: DeriveKey;
  /** Left out, `edge.module` decides. `none` is a bare Envoy that serves control and records nothing. */
  readonly recorder?: 'stock' | 'none';
  /** Puts a command such as taskset or nsenter in front of Envoy's. */
  readonly wrap?: (command: string, args: string[]) => { command: string; args: readonly string[] };
  readonly notify?: (message: string) => void;
}

export interface RunningEnvoy {
  readonly model: EdgeModel;
  readonly admin: Admin;
  /** Why the module is not loaded, although the config asks for it. */
  readonly moduleProblem: string | undefined;
  status(): ProcessStatus;
  /** Lets requests finish, then ends Envoy, which logs the connections that are still open. */
  stop(): Promise<void>;
}

const configFile = 'envoy.json';
const systemRoots = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt'];

function upstreamRoots(file: string | undefined): string {
  const path = file ?? systemRoots.find(existsSync);
  if (path === undefined) return rootCertificates.join('\n');
  return readCertificates(path, 'edge.upstream_ca').join('');
}

function writeConfig(dir: string, model: EdgeModel): void {
  writeAtomically(join(dir, configFile), `${JSON.stringify(bootstrap(model), null, 2)}\n`);
}

/** The model with the module, or the reason why this Envoy must do without. */
async function withModule({ toolbox, dir }: EnvoyOptions, stock: EdgeModel): Promise<EdgeModel | string> {
  const binary = await toolbox.ensure(envoy);
  try {
    const model: EdgeModel = { ...stock, recorder: { kind: 'module', file: await toolbox.ensure(edgeModule) } };
    writeConfig(dir, model);
    const args = ['--mode', 'validate', '--log-level', 'error', '--config-path', configFile];
    const { code, stderr } = await run(binary, args, { cwd: dir, env: toolbox.env, mayFail: true });
    return code === 0 ? model : `Envoy cannot load it: ${lastLines(stderr, 1).replace(/^.*configuration '.*?': /, '')}`;
  } catch (error) {
    return messageOf(error);
  }
}

async function drain(admin: Admin, timeoutMs: number): Promise<void> {
  // The first makes responses end their connection; the second stops accepting.
  await admin.call('POST', '/healthcheck/fail');
  await admin.call('POST', '/drain_listeners');
  const underWay =
    '^http\\.(visitor|probe)\\.downstream_rq_active$|^listener\\.(public|probe_.+)\\.downstream_pre_cx_active$';
  // Idle connections are not waited for: Envoy closes one only after its next response.
  let quietRounds = 0;
  const isQuiet = async (): Promise<boolean> => {
    quietRounds = (await admin.sum(underWay)) === 0 ? quietRounds + 1 : 0;
    return quietRounds >= 3;
  };
  await until(isQuiet, { withinMs: timeoutMs, everyMs: 50 });
}

export async function startEnvoy(options: EnvoyOptions): Promise<RunningEnvoy> {
  const { toolbox, dir, wrap = (command, args) => ({ command, args }) } = options;
  const { edge, experiment } = options.model.config;
  // Paths are relative, so that the data folder's name may hold characters that Envoy's format strings cannot.
  let model: EdgeModel = {
    ...options.model,
    dir: '.',
    envoyMinor: (await releaseOf(await toolbox.ensure(envoy))).minor,
    upstreamCaFile: './upstream-roots.pem',
    recorder: { kind: options.recorder ?? 'stock' },
  };
  for (const file of [model.logFile, model.adminSocket]) makePrivateDir(dirname(file));
  if (model.upstream.startsWith('https:')) writeFiles(dir, { [model.upstreamCaFile]: upstreamRoots(edge.upstream_ca) });
  writeFiles(dir, certificateFiles(model));
  writeState(dir, model, options.split);
  for (const arm of Object.keys(experiment.arms)) writeTickets(dir, model, arm, options.deriveKey, ticketPeriod(model));

  let moduleProblem: string | undefined;
  if (edge.module && options.recorder === undefined) {
    const result = await withModule(options, model);
    if (typeof result === 'string') moduleProblem = result;
    else model = result;
  }
  writeConfig(dir, model);

  rmSync(model.adminSocket, { force: true });
  const admin = new Admin(model.adminSocket);
  const supervised = await supervise({
    name: 'edge',
    ...wrap(await toolbox.ensure(envoy), ['--config-path', configFile, ...envoyArguments(model)]),
    cwd: dir,
    env: toolbox.env,
    logFile: options.outputFile,
    ready: async () => (await admin.sum('^listener_manager\\.workers_started$')) === 1,
    notify: options.notify,
  });
  return {
    model,
    admin,
    moduleProblem,
    status: () => supervised.status(),
    async stop() {
      // An Envoy that does not answer has nothing to drain.
      await drain(admin, edge.drain_timeout).catch(() => {});
      await supervised.stop();
    },
  };
}
