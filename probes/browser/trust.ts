import { execFile } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { BrowserSpec } from './engine.ts';

/** Makes an NSS database of extra roots. Certificate errors are never ignored: verification is part of what is timed. */
export async function installRoots(dir: string, trust: BrowserSpec['trust']): Promise<void> {
  await mkdir(dir, { recursive: true });
  if (!trust) return;
  const certutil = (...args: string[]): Promise<unknown> =>
    promisify(execFile)(trust.certutil, [...args, '-d', `sql:${dir}`]);
  await certutil('-N', '--empty-password');
  for (const [index, root] of trust.roots.entries()) {
    const file = join(dir, 'root.pem');
    await writeFile(file, root);
    await certutil('-A', '-t', 'C,,', '-n', `root ${index}`, '-i', file);
  }
}
