import { statSync } from 'node:fs';
import { join } from 'node:path';
import { Option } from 'commander';
import { parsePercent } from '../../../model/config/fields.ts';
import type { Config } from '../../../model/config/index.ts';
import { CheckError, describeFailure, messageOf } from '../../../model/errors.ts';
import { sharedDirOf } from '../../../model/layout.ts';
import { describePercents, mintStageId } from '../../../model/split.ts';
import { parseTime, timeForms } from '../../../model/time.ts';
import { printable } from '../../../model/text.ts';
import type { SplitChange, Operator } from '../../../experiment/rollout/manual.ts';
import { type Cli, parsedAs, type RegisterCommand } from '../../context.ts';
import { processStartMs } from '../../../infra/process/proc.ts';
import { requirePodsStore } from '../../../store/in-cluster.ts';
import { formatTable } from '../../../infra/table.ts';

interface Options {
  readonly json?: boolean;
  readonly arm?: string;
  readonly reason?: string;
  readonly fresh?: boolean;
  readonly force?: boolean;
  readonly standby?: boolean;
  readonly from?: Date;
}

const percentArgument = parsedAs('from 0 to 100, in steps of 0.01', parsePercent);

/** Under sudo, becomes the user that `up` runs as. A stage that root wrote would be closed to that user. */
function actAsOwner({ data_dir }: Config): void {
  if (process.getuid?.() !== 0) return;
  const owner = statSync(join(data_dir, 'up.lock'), { throwIfNoEntry: false });
  if (!owner || owner.uid === 0) return;
  process.setgid?.(owner.gid);
  process.setuid?.(owner.uid);
}

async function operate<T>(cli: Cli, config: Config, work: (operator: Operator) => Promise<T>): Promise<T> {
  const [{ connectForRollout }, { confirmAbort, confirmSplit, isEnvoyRunning }] = await Promise.all([
    import('../../../experiment/stages/connect.ts'),
    import('../../../proxy/run/confirm.ts'),
  ]);
  requirePodsStore(config);
  actAsOwner(config);
  const store = connectForRollout(config, cli.env);
  try {
    return await work({
      config,
      env: cli.env,
      store,
      edge: {
        isRunning: () => isEnvoyRunning(config),
        confirmSplit: (opened) => confirmSplit(config, opened),
        confirmAbort: async ({ stage, actor, reasons }) =>
          (await confirmAbort(config.file, sharedDirOf(config), stage, { actor, reasons }))!,
      },
      lackOfDifference: async (arm) =>
        (await import('../../../proxy/run/arms/difference.ts')).lackOfDifference(config, cli, arm),
      say: (message) => cli.progress(printable(message)),
    });
  } finally {
    await store.close();
  }
}

function whereInForce(change: SplitChange): string {
  if (change.on_local_edge) return 'It is in force.';
  if (change.on_local_edge === false) return 'It is saved.';
  return change.in_store ? 'Edges follow within seconds.' : 'It applies when the edge on this machine starts.';
}

const notTaken = (cli: Cli): CheckError =>
  new CheckError('the edge on this machine has not taken the new split', `See: ${cli.invocation} status`);

const describeChange = ({ experiment, cause, percents }: SplitChange): string =>
  `${experiment} ${cause === 'abort' ? 'is aborted, and at' : 'is at'} ${describePercents(percents)}.`;

/** A Gateway's pods follow the store, and say there what their Envoys have confirmed. */
async function showOnPods(cli: Cli, config: Config, options: Options, change: SplitChange): Promise<void> {
  const { confirmPods, withoutStore } = await import('../../gateway/pods.ts');
  if (!change.in_store)
    throw new CheckError('no pod has heard of this, since the store does not answer', withoutStore(config));
  const pods = await confirmPods(config, cli.env, change);
  cli.result(
    options,
    { ...change, pods },
    () => `${describeChange(change)} ${pods.confirmed} of ${pods.total} pods have confirmed it.`,
  );
  if (pods.reasons.length > 0) throw new CheckError(pods.reasons.map(printable).join('\n'), withoutStore(config));
}

async function showChange(cli: Cli, config: Config, options: Options, change: SplitChange): Promise<void> {
  if (config.edge.gateway !== undefined) return showOnPods(cli, config, options, change);
  cli.result(options, change, () => `${describeChange(change)} ${whereInForce(change)}`);
  if (change.on_local_edge === false) {
    throw notTaken(cli);
  }
  if (change.on_local_edge === null && !change.in_store && config.store.url) {
    throw new CheckError(
      'no edge has heard of this: none runs here, and the store does not answer',
      'Run the same command on each machine that has an edge.',
    );
  }
}

/** Where no stage can be decided, as under a config that is being edited, the shared folder alone is told. */
async function abortWithout(cli: Cli, options: Options, cause: unknown, config: Config | undefined): Promise<void> {
  const [{ confirmAbort }, { actor }] = await Promise.all([
    import('../../../proxy/run/confirm.ts'),
    import('../../../experiment/stages/stages.ts'),
  ]);
  const note = { actor: actor(), reasons: options.reason ? [options.reason] : [] };
  const stage = mintStageId([], Date.now(), 0);
  const outcome = await confirmAbort(cli.configFile, config && sharedDirOf(config), stage, note);
  if (!outcome || outcome.confirmed === null) throw cause;
  const aside = outcome.confirmed
    ? 'Only the Envoy on this machine was told. A running up passes the abort on to the store and the other edges.'
    : 'Visitors may still be split. Mend the cause, and abort again.';
  for (const line of [`Warning: ${describeFailure(cause)}`, ...outcome.reasons, aside]) cli.progress(printable(line));
  const change = { stage, cause: 'abort', ...note, in_store: false, on_local_edge: outcome.confirmed };
  cli.result(options, change, () =>
    outcome.confirmed ? 'The experiment is aborted. It is in force.' : 'The abort is not confirmed.',
  );
  if (!outcome.confirmed) throw notTaken(cli);
}

async function abort(cli: Cli, options: Options): Promise<void> {
  let config: Config | undefined;
  let change: SplitChange;
  try {
    config = cli.config();
    const { abortRollout } = await import('../../../experiment/rollout/manual.ts');
    change = await operate(cli, config, (operator) => abortRollout(operator, options.reason));
  } catch (error) {
    if (config?.edge.gateway !== undefined) {
      const { withoutStore } = await import('../../gateway/pods.ts');
      throw new CheckError(`no pod has heard of this: ${describeFailure(error)}`, withoutStore(config));
    }
    return abortWithout(cli, options, error, config);
  }
  await showChange(cli, config, options, change);
}

async function auto(cli: Cli, options: Options): Promise<void> {
  const config = cli.config();
  const [{ runController }, { eventLines }] = await Promise.all([
    import('../../../experiment/rollout/controller.ts'),
    import('../../../experiment/rollout/webhook.ts'),
  ]);
  // The verdict and the lease need the admin's login. Without it, say so now instead of holding for ever.
  if (config.store.url) (await import('../../../store/login.ts')).loginOf(config, cli.env, 'admin');
  const signal = cli.interrupted();
  const result = await operate(cli, config, (operator) =>
    runController({
      ...operator,
      ...options,
      signal,
      onEvent: (event) => cli.progress(`${event.time} ${eventLines(event).join('\n')}`),
    }),
  );
  const { outcome, experiment, percents, reasons } = result;
  const summary = `${experiment}: ${outcome.replace('_', ' ')}, at ${describePercents(percents)}.`;
  cli.result(options, result, () => [summary, ...reasons].map(printable).join('\n'));
  process.exitCode = { complete: 0, rolled_back: 1, stopped: 1, interrupted: 3 }[outcome];
}

async function showPlan(cli: Cli, options: Options): Promise<void> {
  const config = cli.config();
  const [{ withStore }, { readPlan, formatPlan }, { movingArm }] = await Promise.all([
    import('../../../store/open.ts'),
    import('../../../experiment/rollout/plan.ts'),
    import('../../../experiment/stages/stages.ts'),
  ]);
  const [arm, from] = [movingArm(config, options.arm), options.from ?? parseTime('7d')!];
  const { differenceFromControl } = await import('../../../proxy/run/arms/difference.ts');
  const difference = await differenceFromControl(config, cli, arm);
  const plan = {
    ...(await withStore(cli, config, 'admin', (store) => readPlan(store, config, arm, from))),
    difference,
  };
  cli.result(options, plan, () => formatPlan(plan));
  if (plan.clients === 0) process.exitCode = 3;
}

async function showHistory(cli: Cli, options: Options): Promise<void> {
  const config = cli.config();
  const [{ history }, { decidedStage, currentSplit }, { syncStages }] = await Promise.all([
    import('../../../experiment/stages/stages.ts'),
    import('../../../experiment/stages/split-file.ts'),
    import('../../../experiment/stages/sync.ts'),
  ]);
  await operate(cli, config, ({ store, say }) =>
    syncStages(config, store).catch((error: unknown) => say(`Showing what this machine knows: ${messageOf(error)}`)),
  );
  const current = decidedStage(config)?.stage ?? currentSplit(config).stage;
  const stages = history(config).map((stage) => ({ ...stage, in_force: stage.stage === current }));
  cli.result(options, { experiment: config.experiment.name, stages }, () => {
    if (stages.length === 0) return `${config.experiment.name} has no stages yet.`;
    const rows = stages.map(({ in_force, time, percents, cause, actor, verdict, stage, reasons, forced }) => [
      in_force ? '*' : '',
      time.slice(0, 19).replace('T', ' '),
      describePercents(percents),
      forced.length > 0 ? `${cause}, forced` : cause,
      verdict,
      actor,
      stage,
      reasons[0] ?? '',
    ]);
    return formatTable(['', 'time (UTC)', 'split', 'cause', 'verdict', 'by', 'stage', 'reason'], rows);
  });
}

export default ((program, cli) => {
  const rollout = program.command('rollout').description('move the split between the arms');
  const json = ['--json', 'print the result as JSON'] as const;
  const arm = ['--arm <name>', 'the arm to move, where there are several'] as const;
  const reason = ['--reason <text>', 'a note for the history and the webhook'] as const;
  const fresh = ['--fresh', 'begin a new attempt: the verdict sets the connections so far aside'] as const;
  const force = ['--force', 'raise the split although a check objects; the history records it'] as const;

  rollout
    .command('plan')
    .description('say who would break, and how long each stage would take at the traffic seen so far')
    .option(...arm)
    .option('--from <time>', 'the ClientHellos since then (default: 7d)', parsedAs(timeForms, parseTime))
    .option(...json)
    .action((options: Options) => showPlan(cli, options));

  rollout
    .command('set')
    .description('give an arm a share of the clients')
    .argument('<percent>', 'from 0 to 100, in steps of 0.01', percentArgument)
    .option(...arm)
    .option(...reason)
    .option(...fresh)
    .option(...force)
    .option(...json)
    .action(async (percent: number, options: Options) => {
      const config = cli.config();
      const { setPercent } = await import('../../../experiment/rollout/manual.ts');
      const change = await operate(cli, config, (operator) =>
        setPercent(operator, { ...options, percent, askedAtMs: processStartMs() }),
      );
      await showChange(cli, config, options, change);
    });

  rollout
    .command('abort')
    .description('put every client back in control; needs no store, no up, no free disk and no valid config')
    .option(...reason)
    .option(...json)
    .action((options: Options) => abort(cli, options));

  rollout
    .command('auto')
    .description('walk the configured stages as the verdict allows, and roll back on harm')
    .option(...arm)
    .option(...fresh)
    .option(...force)
    .addOption(new Option('--standby', 'if another controller runs, wait to take over from it').conflicts('fresh'))
    .option(...json)
    .action((options: Options) => auto(cli, options));

  rollout
    .command('history')
    .description('list each stage with its time, cause and verdict')
    .option(...json)
    .action((options: Options) => showHistory(cli, options));
}) satisfies RegisterCommand;
