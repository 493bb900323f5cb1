import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const scratchDirs: string[] = [];
process.on('exit', () => scratchDirs.forEach((dir) => rmSync(dir, { recursive: true, force: true, maxRetries: 3 })));

/** An empty folder, removed when the test file ends. */
export function scratchDir() {
  const dir = mkdtempSync(join(tmpdir(), 'ff-test-'));
  scratchDirs.push(dir);
  return dir;
}

/**
 * Retries `check` until it stops throwing, and gives its result. The deadline only bounds a failing test. A costly
 * check, such as one that starts a command, gets a longer rest, so that it leaves the cores to what it waits for.
 */
export async function eventually<T>(check: () => T | Promise<T>, deadlineMs = 60_000): Promise<T> {
  const deadline = Date.now() + deadlineMs;
  for (;;) {
    const started = performance.now();
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(Math.min(1000, 100 + 4 * (performance.now() - started)));
    }
  }
}

/** Compares with a golden file. UPDATE_GOLDEN=1 rewrites it. */
export function assertGolden(file: string, actual: string) {
  if (process.env.UPDATE_GOLDEN) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, actual);
  }
  assert.equal(actual, readFileSync(file, 'utf8'), `${file} differs; UPDATE_GOLDEN=1 rewrites it`);
}

/** A zombie, which a container's first process may never collect, counts as dead. */
export function isAlive(pid: number) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
