// Puts every client of this machine's Envoy in control without `up`, which may be frozen or down.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { readIfPresent } from '../../infra/files.ts';
import { socketDirOf } from '../../infra/host/status.ts';
import { until } from '../../infra/host/until.ts';
import type { Config } from '../../model/config/index.ts';
import { CheckError, codeOf } from '../../model/errors.ts';
import { layoutOf } from '../../model/layout.ts';
import type { AdminAddress } from '../config/attach.ts';
import { retreatFiles, stageRuntimeKey, stateLink } from '../config/state.ts';
import { Admin, adminSocketIn } from './admin.ts';
import { attachedPathsOf, readAttachment } from './attached/folder.ts';
import { standaloneOf } from './attached/standalone.ts';
import { keepStateMs, type Readers, swapFolder } from './swap.ts';

const loadTimeoutMs = 5000;

/** The state that an Envoy watches, and where to ask what it has loaded. */
interface Target {
  readonly link: string;
  readonly readers: Readers;
  readonly admin: AdminAddress;
}

/** The Envoy of `up`, and the one that `render` wrote. Either may have run here. */
function ownTargets(config: Config): Target[] {
  const link = join(layoutOf(config.data_dir).edge, stateLink);
  const standalone = standaloneOf(config);
  const targets: Target[] = [
    ...(existsSync(link)
      ? [{ link, readers: 'owner', admin: adminSocketIn(socketDirOf(config.data_dir)) } as const]
      : []),
    ...(standalone
      ? [{ link: join(standalone.dir, stateLink), readers: 'shared', admin: standalone.admin } as const]
      : []),
  ];
  return targets.filter((target) => existsSync(target.link));
}

function targetsOf(config: Config): Target[] {
  const attached = attachedPathsOf(config);
  if (!attached) return ownTargets(config);
  const attachment = readAttachment(attached.dir);
  if (attachment) return [{ link: join(attached.dir, stateLink), readers: 'shared', admin: attachment.admin }];
  // With a store of its own, the edge can only be on this machine.
  if (config.store.url) return [];
  throw new CheckError(
    `${attached.dir} holds nothing from attach, so Envoy cannot be told`,
    'An Envoy that runs an attached config keeps its split. Restart it on the config that it had before.',
  );
}

/** Whether Envoy has loaded the all-control `stage`; null if none runs here. One that starts later finds it. */
export async function retreatEdge(config: Config, stage: number): Promise<boolean | null> {
  const answers = await Promise.all(targetsOf(config).map((target) => retreatAt(target, stage)));
  return answers.includes(false) ? false : (answers.find(Boolean) ?? null);
}

async function retreatAt({ link, readers, admin }: Target, stage: number): Promise<boolean | null> {
  swapFolder(link, retreatFiles(stage, readIfPresent(join(link, 'stamp')) ?? ''), readers, keepStateMs);
  const isLoaded = async (): Promise<boolean> => {
    const loaded = await new Admin(admin).runtimeValue(stageRuntimeKey);
    // An Envoy without our runtime values has everyone in control.
    return loaded === undefined || loaded.includes(`"${stage}"`);
  };
  try {
    return (await until(isLoaded, { withinMs: loadTimeoutMs, everyMs: 20 })) ?? false;
  } catch (error) {
    return ['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes(codeOf(error) ?? '') ? null : false;
  }
}
