// Applies a command's change to this machine's Envoys, with or without `up`, and waits until each of them confirms it.
import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { type AbortNote, markAbort } from '../../experiment/stages/aborts.ts';
import { currentDecision, type SplitDecision } from '../../experiment/stages/split-file.ts';
import { until } from '../../infra/host/until.ts';
import type { Config } from '../../model/config/index.ts';
import { messageOf } from '../../model/errors.ts';
import { layoutOf, sharedDirOf } from '../../model/layout.ts';
import { controlArm } from '../../model/record.ts';
import { type Confirmation, mintStageId, percentIn } from '../../model/split.ts';
import type { SplitState } from '../config/state.ts';
import { accepting, askEnvoys, canonical, type EnvoyAnswer, envoyProcesses } from './envoys.ts';
import { prepareFolder, readAttachment, readState, saveState, unsplitListenerFile } from './folder.ts';

const confirmWithinMs = 6000;
/** How long `up` has to write the state itself, which it does with fresher knowledge of the certificates. */
const upWithinMs = 600;

/** Waits until `objection` finds nothing wrong with the answer of any Envoy that accepts connections. */
async function confirmIn(
  dir: string,
  objection: (answer: EnvoyAnswer) => string | undefined,
  before = (): void => {},
): Promise<Confirmation> {
  let outcome: Confirmation = { confirmed: null, reasons: [] };
  const isSettled = async (): Promise<boolean> => {
    before();
    const envoys = await askEnvoys(dir);
    const { answers, unresponsive } = accepting(dir, envoys);
    const pids = unresponsive.length > 0 ? ` (pid ${unresponsive.join(', ')})` : '';
    const reasons = [
      ...answers.flatMap((answer) => (objection(answer) ? `Envoy (pid ${answer.pid}): ${objection(answer)}.` : [])),
      ...(envoys.silent + unresponsive.length > 0
        ? [
            `An Envoy${pids} does not answer in ${dir}. It may be frozen, or run a config that attach wrote for another release or folder.`,
          ]
        : []),
    ];
    outcome = { confirmed: reasons.length === 0 && (answers.length > 0 || null), reasons };
    return reasons.length === 0;
  };
  await until(isSettled, { withinMs: confirmWithinMs, everyMs: 100 });
  return outcome;
}

const stillSplits = ({ all_control }: EnvoyAnswer): string | undefined => (all_control ? undefined : 'it still splits');

function obstacleIn(state: SplitState, { split }: SplitDecision, opened: string | undefined): string | undefined {
  const wanted = Object.keys(split.percents).filter((arm) => percentIn(split.percents, arm) > 0);
  const lacking = wanted.find((arm) => !Object.hasOwn(state.arms, arm) && !Object.hasOwn(state.withheld, arm));
  if (lacking) return `its config lacks the arm ${lacking} as firstflight's has it`;
  return opened !== undefined && Object.hasOwn(state.withheld, opened)
    ? `arm ${opened} gets no clients: ${state.withheld[opened]}`
    : undefined;
}

async function serveSplit(config: Config, opened?: string): Promise<Confirmation> {
  const dir = sharedDirOf(config);
  const decision = currentDecision(config);
  const { experiment, stage, percents } = decision.split;
  const stateFor = (): SplitState | undefined => [readState(dir)].find((state) => state?.experiment === experiment);
  await until(() => (stateFor()?.decision ?? stage) === stage, { withinMs: upWithinMs, everyMs: 20 });
  // Loaded late: an abort has no use for it.
  const { carryOut } = await import('./state.ts');
  let state: SplitState | undefined;
  function write(): void {
    state = stateFor();
    const latest = currentDecision(config);
    if (state && state.decision !== latest.split.stage) saveState(dir, (state = carryOut(config, state, latest).state));
  }
  function objection(answer: EnvoyAnswer): string | undefined {
    if (percentIn(percents, controlArm) === 100) return stillSplits(answer);
    if (!state) return 'it runs another experiment, or has no state yet';
    const unsplit = unsplitListenerFile(dir);
    if (unsplit) return `it serves the listeners of ${unsplit} without the experiment`;
    if (answer.counts.listeners === 0) return 'none of its listeners has the experiment';
    const isServed = state.decision === stage && answer.stage === state.stage;
    return answer.problem ?? obstacleIn(state, decision, opened) ?? (isServed ? undefined : 'it serves another stage');
  }
  const { confirmed, reasons } = await confirmIn(dir, objection, write);
  const stray = confirmed === null ? await strayFolder(config) : undefined;
  if (stray !== undefined) {
    const reason = `This config's Envoy runs from ${stray}, and the config now leads to ${dir}. Give the config as it was when Envoy started, by the same path, or use rollout abort.`;
    return { confirmed: false, reasons: [reason] };
  }
  const held = Object.entries(state?.withheld ?? {}).filter(
    ([arm]) => percentIn(percents, arm) > 0 && percentIn(state!.percents, arm) === 0,
  );
  const notes = held.map(([arm, why]) => `Arm ${arm} gets no clients here until its certificate is replaced: ${why}`);
  return { confirmed, reasons: confirmed === false ? reasons : notes };
}

const failed = (error: unknown): Confirmation => ({ confirmed: false, reasons: [messageOf(error)] });

/** Applies the current split and confirms it. `opened` is an arm that was just raised, and so must not be withheld. */
export const confirmSplit = (config: Config, opened?: string): Promise<Confirmation> =>
  serveSplit(config, opened).catch(failed);

export async function isEnvoyRunning(config: Config): Promise<boolean> {
  const { answers, silent } = await askEnvoys(sharedDirOf(config));
  return answers.length + silent > 0;
}

/** The folders that were attached from this config file, whatever it says now. `configured` is the one that it names. */
function foldersOf(configFile: string, configured: string | undefined): string[] {
  const home = dirname(configFile);
  const usual = [join(home, 'firstflight-envoy'), layoutOf(join(home, '.firstflight')).edge];
  const owners = [0, process.getuid?.(), statSync(home).uid];
  function isOurs(dir: string): boolean {
    try {
      // Any user can start a process that names a folder.
      const attached = owners.includes(statSync(dir).uid) ? readAttachment(dir) : undefined;
      return attached !== undefined && canonical(attached.configFile) === canonical(configFile);
    } catch {
      return false;
    }
  }
  const found = [...usual, ...envoyProcesses().map(({ dir }) => dir)].filter(isOurs);
  return [...new Set([...(configured === undefined ? [] : [configured]), ...found].map(canonical))];
}

/** A folder that was attached from this config file and has a running Envoy, where the configured one has none. */
async function strayFolder({ file }: Config): Promise<string | undefined> {
  for (const dir of foldersOf(file, undefined)) {
    const { answers, silent } = await askEnvoys(dir);
    if (answers.length + silent > 0) return dir;
  }
  return undefined;
}

/** Aborts whichever experiments run from the folder, which need not be the one that the config has now. */
async function abortIn(dir: string, id: number, note: AbortNote | undefined): Promise<Confirmation> {
  // An Envoy whose folder is gone serves control, but can confirm that only when the folder for its socket is back.
  if (!existsSync(dir) && accepting(dir, { answers: [], silent: 0 }).unresponsive.length > 0) prepareFolder(dir);
  const state = readState(dir);
  const above =
    state && state.last_abort > id ? mintStageId([{ stage: state.last_abort, last_abort: 0 }], Date.now(), 0) : id;
  const experiments = [state?.experiment, readAttachment(dir)?.model.config.experiment.name];
  for (const experiment of new Set(experiments))
    if (experiment !== undefined) markAbort(dir, experiment, above, { note });
  // An Envoy may still be serving an earlier experiment, which is then aborted too.
  return confirmIn(dir, (answer) => {
    if (!answer.all_control) markAbort(dir, answer.experiment, above);
    return stillSplits(answer);
  });
}

/**
 * Aborts in each folder that was attached from this config file, and confirms it. Undefined if there is none. `id` is
 * the abort's stage. `note` says who aborted and why, for when no stage can be saved.
 */
export async function confirmAbort(
  configFile: string,
  configured: string | undefined,
  id: number,
  note?: AbortNote,
): Promise<Confirmation | undefined> {
  const outcomes = await Promise.all(
    foldersOf(resolve(configFile), configured).map((dir) => abortIn(dir, id, note).catch(failed)),
  );
  if (outcomes.length === 0) return undefined;
  const all = outcomes.map(({ confirmed }) => confirmed);
  return {
    confirmed: all.includes(false) ? false : all.includes(true) || null,
    reasons: outcomes.flatMap(({ reasons }) => reasons),
  };
}
