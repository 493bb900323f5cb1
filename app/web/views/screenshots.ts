import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { layoutOf } from '../../../model/layout.ts';
import { readQuery } from '../../../queries/named.ts';
import type { ViewContext } from './view.ts';

export const isScreenshotName = (name: string): boolean => /^[\w-]{1,64}\.jpg$/.test(name);

/** The picture of a failed visit, from an agent on this machine or else from the store. Agents choose the name. */
export async function readScreenshot(
  { config, admin }: ViewContext,
  name: string,
  signal?: AbortSignal,
): Promise<Buffer | undefined> {
  if (!isScreenshotName(name)) return undefined;
  const local = await readFile(screenshotPath(config.data_dir, name)).catch(() => undefined);
  if (local) return local;
  const [row] = await admin.rows<{ jpeg: string }>(
    readQuery('dashboard/screenshot'),
    { visit: name.slice(0, -4) },
    { signal },
  );
  return row && Buffer.from(row.jpeg, 'base64');
}

export const screenshotPath = (dataDir: string, name: string): string =>
  join(layoutOf(dataDir).probes, 'screenshots', name);
