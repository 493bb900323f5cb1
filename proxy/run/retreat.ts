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
import { keepStateMs, type Readers, swapFolder } from './swap.ts';

const loadTimeoutMs = 5000;

/** The state that an Envoy watches, and where to ask what it has loaded. */
interface Target {
  readonly link: string;
  readonly readers: Readers;
  readonly admin: AdminAddress;
}

function targetOf(config: Config): Target | undefined {
  const attached = attachedPathsOf(config);
  if (!attached) {
    const link = join(layoutOf(config.data_dir).edge, stateLink);
    return existsSync(link)
      ? { link, readers: 'owner', admin: adminSocketIn(socketDirOf(config.data_dir)) }
      : undefined;
  }
  const attachment = readAttachment(attached.dir);
  if (attachment) return { link: join(attached.dir, stateLink), readers: 'shared', admin: attachment.admin };
  // With a store of its own, the edge can only be on this machine.
  if (config.store.url) return undefined;
  throw new CheckError(
    `${attached.dir} holds nothing from attach, so Envoy cannot be told`,
    'An Envoy that runs an attached config keeps its split. Restart it on the config that it had before.',
  );
}

/** Whether Envoy has loaded the all-control `stage`; null if none runs here. One that starts later finds it. */
export async function retreatEdge(config: Config, stage: number): Promise<boolean | null> {
  const target = targetOf(config);
  if (!target) return null;
  const { link, readers, admin } = target;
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
