// Upgrades a shared folder of format 20, while the Envoy that was attached with it goes on serving.
import { globSync, lstatSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { decisionFollower, localRanks } from '../../../experiment/stages/split-file.ts';
import type { Config } from '../../../model/config/index.ts';
import { sharedDirOf } from '../../../model/layout.ts';
import type { Inventory, SplitState } from '../../config/state.ts';
import { hasOlderFormat } from '../folder.ts';
import { carryOut, restingDecision, stateOf } from '../state.ts';
import { setAccess } from '../swap.ts';

/**
 * Restricts the files in such a folder that may hold keys. Only the folder's mode protected them, and `attach` may
 * widen that mode when it runs as root.
 */
export function closeOlderCopies(dir: string): void {
  if (!hasOlderFormat(dir) || process.getuid?.() !== 0) return;
  const { gid, mode } = statSync(dir);
  const copies = globSync(['lds*.json', 'sds/*', 'certificates/*/*/privkey.pem'], { cwd: dir });
  for (const path of copies.map((copy) => join(dir, copy)).filter((one) => lstatSync(one).isFile())) {
    setAccess(path, { uid: -1, gid, mode: 0o600 | (mode & 0o044) });
  }
}

/**
 * The first state of a folder. It gives everyone control, since an arm's clients are monitored only once `up` runs. But
 * a stage that the older Envoy is serving continues, so that no client changes its arm at the restart.
 */
export function firstState(config: Config, inventory: Inventory): SplitState {
  return hasOlderFormat(sharedDirOf(config)) && localRanks(config).length > 0
    ? carryOut(config, inventory, decisionFollower(config)()).state
    : stateOf(inventory, restingDecision(config.experiment));
}
