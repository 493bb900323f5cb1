// The Envoy that `render` writes runs without `up`. Its start script leaves these in the data folder.
import { join } from 'node:path';
import { readIfPresent } from '../../../infra/files.ts';
import type { Config } from '../../../model/config/index.ts';
import { longestSocketPath } from '../../config/attach.ts';

/** That Envoy's working directory. Keys and sockets stay out of the rendered folder, which people commit. */
export const runDirOf = ({ data_dir }: Pick<Config, 'data_dir'>): string => join(data_dir, 'own-envoy');

/** Names in that directory. `folder` is a link to the rendered `envoy/`. */
export const standaloneFiles = { pid: 'envoy.pid', admin: 'admin.sock', folder: 'rendered' } as const;

/** The Envoy that was started last, which may have ended. */
export function standaloneOf(
  config: Pick<Config, 'data_dir'>,
): { pid: number; dir: string; admin: string } | undefined {
  const pid = Number(readIfPresent(join(runDirOf(config), standaloneFiles.pid)));
  const direct = join(runDirOf(config), standaloneFiles.admin);
  const admin = Buffer.byteLength(direct) <= longestSocketPath ? direct : `/proc/${pid}/cwd/${standaloneFiles.admin}`;
  return pid > 0 ? { pid, admin, dir: join(runDirOf(config), standaloneFiles.folder) } : undefined;
}
