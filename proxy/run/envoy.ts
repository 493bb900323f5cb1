// One supervised Envoy. It needs no store and no collector.
import { existsSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { rootCertificates } from 'node:tls';
import { readCertificates } from '../../certs/roots.ts';
import { makePrivateDir, writeAtomically } from '../../infra/files.ts';
import { until } from '../../infra/host/until.ts';
import { lastLines, run } from '../../infra/process/child.ts';
import { supervise } from '../../infra/host/supervisor.ts';
import type { ProcessStatus } from '../../model/status.ts';
import { edgeModule, envoy } from '../../infra/tools/catalog.ts';
import type { Toolbox } from '../../infra/tools/toolbox.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import type { Split } from '../../model/split.ts';
import { bootstrap, envoyArguments } from '../config/bootstrap.ts';
import type { EdgeModel } from '../config/model.ts';
import { certificateFiles } from '../config/tls.ts';
import { Admin } from './admin.ts';
import { writeFiles, writeState, writeTickets } from './files.ts';
import type { HotRestart } from './succession.ts';
import { releaseOf } from './release.ts';

export interface EnvoyOptions {
  readonly toolbox: Toolbox;
  /** For the generated files. Envoy runs in it. */
  readonly dir: string;
  /** For Envoy's own messages. */
  readonly outputFile: string;
  readonly model: Omit<EdgeModel, 'dir' | 'recorder' | 'upstreamCaFile'>;
  readonly split: Split;
  /** Left out, each arm gets one random key. */
  readonly ticketKeys?: (arm: string) => Buffer[];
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
  /** Fails the health check, and goes on serving for `edge.drain_notice`, so that a balancer can stop sending. */
  giveNotice(): Promise<void>;
  /** Leaves Envoy running, unsupervised. Gives its pid, unless it is down. */
  release(): Promise<number | undefined>;
  /** Lets requests finish, then ends Envoy, which logs the connections that are still open. */
  stop(): Promise<void>;
}

export interface PreparedEnvoy {
  readonly model: EdgeModel;
  /** With `hotRestart`, it can be succeeded, and takes the sockets of a predecessor if there is one. */
  launch(hotRestart?: HotRestart): Promise<RunningEnvoy>;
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

/** Writes the config, and gives the reason if Envoy refuses it. */
async function refusalOf({ toolbox, dir }: EnvoyOptions, model: EdgeModel): Promise<string | undefined> {
  writeConfig(dir, model);
  const args = ['--mode', 'validate', '--log-level', 'error', '--config-path', configFile];
  const { code, stderr } = await run(await toolbox.ensure(envoy), args, { cwd: dir, env: toolbox.env, mayFail: true });
  return code === 0 ? undefined : lastLines(stderr, 1).replace(/^.*configuration '.*?': /, '');
}

/** The model with the module, or the reason why this Envoy must do without. */
async function withModule(options: EnvoyOptions, stock: EdgeModel): Promise<EdgeModel | string> {
  try {
    const model: EdgeModel = { ...stock, recorder: { kind: 'module', file: await options.toolbox.ensure(edgeModule) } };
    const refusal = await refusalOf(options, model);
    return refusal === undefined ? model : `Envoy cannot load it: ${refusal}`;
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

/** Writes Envoy's files, and has Envoy check them. Starts nothing. */
export async function prepareEnvoy(options: EnvoyOptions): Promise<PreparedEnvoy> {
  const { toolbox, dir, ticketKeys = () => [] } = options;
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
  for (const arm of Object.keys(experiment.arms)) writeTickets(dir, arm, ticketKeys(arm));

  let moduleProblem: string | undefined;
  if (edge.module && options.recorder === undefined) {
    const result = await withModule(options, model);
    if (typeof result === 'string') moduleProblem = result;
    else model = result;
  }
  const refusal = model.recorder.kind === 'module' ? undefined : await refusalOf(options, model);
  if (refusal !== undefined) throw new InputError(`Envoy refuses the edge's config: ${refusal}`);
  return { model, launch: (hotRestart) => launch(options, model, moduleProblem, hotRestart) };
}

async function launch(
  options: EnvoyOptions,
  model: EdgeModel,
  moduleProblem: string | undefined,
  hotRestart: HotRestart | undefined,
): Promise<RunningEnvoy> {
  const { toolbox, wrap = (command, args) => ({ command, args }) } = options;
  const { drain_notice, drain_timeout } = model.config.edge;
  const binary = await toolbox.ensure(envoy);
  const commandWith = (more?: string[]): ReturnType<typeof wrap> =>
    wrap(binary, ['--config-path', configFile, ...envoyArguments(model, more)]);
  // Only the new Envoy may answer here.
  rmSync(model.adminSocket, { force: true });
  const admin = new Admin(model.adminSocket);
  const supervised = await supervise({
    name: 'edge',
    ...commandWith(hotRestart?.args),
    restartArgs: commandWith(hotRestart?.restartArgs).args,
    cwd: options.dir,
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
    release: () => supervised.release(),
    // An Envoy that does not answer has nothing to drain.
    giveNotice: () =>
      admin.call('POST', '/healthcheck/fail').then(
        () => sleep(drain_notice),
        () => {},
      ),
    async stop() {
      await drain(admin, drain_timeout).catch(() => {});
      await supervised.stop();
    },
  };
}

/** One Envoy that is never reloaded. */
export async function startEnvoy(options: EnvoyOptions): Promise<RunningEnvoy> {
  return (await prepareEnvoy(options)).launch();
}
