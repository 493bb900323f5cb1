// A disk that a test can fill, mounted in a namespace of its own.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { spawnChild } from '../../infra/process/child.ts';
import { scratchDir } from './basics.ts';

/** Only a command that begins with `wrap` sees the disk at `dir`. */
export async function mountSmallDisk(megabytes: number) {
  // The name is long enough to move the sockets out of a data folder here, to where a test can reach them.
  const dir = join(scratchDir(), 'd'.repeat(80));
  mkdirSync(dir);
  const script = `mount -t tmpfs -o size=${megabytes}m,mode=700 none "$0" && echo mounted && exec sleep 86400`;
  const holder = spawnChild('unshare', ['-Urm', 'sh', '-c', script, dir]);
  assert.equal(String(await Promise.race([once(holder.stdout, 'data'), once(holder, 'exit')])), 'mounted\n');
  const filler = `/proc/${holder.pid}/root${dir}/filler`;
  return {
    dir,
    wrap: ['nsenter', '-t', String(holder.pid), '-U', '-m', '--preserve-credentials', '--wd=.'],
    fill: () => assert.throws(() => appendFileSync(filler, Buffer.alloc(megabytes << 20)), /ENOSPC/),
    free: () => rmSync(filler, { force: true }),
    unmount: () => void holder.kill(),
  };
}
