// `render --follow`: what `up` does for an attached Envoy's split, done for the rendered one.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { stagesPart } from '../../experiment/rollout/part.ts';
import { PartContexts } from '../../infra/host/context.ts';
import type { Surroundings } from '../../infra/host/part.ts';
import { repeat } from '../../infra/host/repeat.ts';
import { PartRunner } from '../../infra/host/runner.ts';
import { until } from '../../infra/host/until.ts';
import { isRunning } from '../../infra/process/proc.ts';
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { readAttachment } from '../../proxy/run/attached/folder.ts';
import { SplitKeeper } from '../../proxy/run/attached/keeper.ts';
import { runDirOf, standaloneOf } from '../../proxy/run/attached/standalone.ts';
import { startCertificates } from '../../proxy/run/certificates.ts';

/** Ends with that Envoy, or when the folder is rendered from a changed config, for the next run to read. */
export async function followRendered(
  config: Config,
  around: Surroundings,
  rendered: string,
  signal: AbortSignal,
): Promise<void> {
  const dir = join(rendered, 'envoy');
  const [envoy, inputs] = [standaloneOf(config), readAttachment(dir)?.inputs];
  if (!envoy || !inputs)
    throw new InputError(`no Envoy has been started from ${dir}`, 'Its run.sh runs this command itself.');
  const context = new PartContexts(around, ['edge']).of(config);
  const root = join(runDirOf(config), `certificates-${process.pid}`);
  const certificates = await startCertificates(context, { root });
  const keeper = new SplitKeeper(context, dir, certificates, envoy.admin);
  const rollout = new PartRunner(stagesPart(false), context, () => Promise.resolve());
  // With the store away, this machine's own stages still count.
  rollout.start().catch(() => {});
  const isOver = (): boolean => !isRunning(envoy.pid) || readAttachment(dir)?.inputs !== inputs;
  const chores = [repeat(250, () => (isOver() ? undefined : keeper.write())), repeat(100, () => keeper.ask())];
  let said: string | undefined;
  const watch = (): boolean => {
    const unfit = keeper.attachment && (!keeper.fits || keeper.runsAnother);
    const trouble =
      (unfit
        ? 'The experiment has changed, so every client is in control. Render again, and restart Envoy.'
        : undefined) ??
      chores.map((chore) => chore.failure()).find(Boolean) ??
      rollout.problem;
    if (trouble && trouble !== said) around.progress(`firstflight: ${trouble}`);
    said = trouble;
    return isOver();
  };
  await until(watch, { withinMs: Infinity, everyMs: 250, signal });
  await Promise.all([...chores, certificates].map((each) => each.stop()));
  rmSync(root, { recursive: true, force: true });
  await (await rollout.release())?.stop();
}
