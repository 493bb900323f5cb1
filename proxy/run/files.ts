// The files that a running Envoy watches.
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readdirSync, renameSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { makePrivateDir, writeAtomically } from '../../infra/files.ts';
import type { Split } from '../../model/split.ts';
import type { EdgeModel } from '../config/model.ts';
import { stateFiles, stateLink } from '../config/state.ts';
import { secretFile, ticketFile, ticketKeyBytes, ticketSecret } from '../config/tls.ts';

export function writeFiles(dir: string, files: Record<string, string>): void {
  for (const [path, content] of Object.entries(files)) writeAtomically(join(dir, path), content);
}

/** How long a replaced state folder is kept: Envoy may still be reading it. */
const keepStateMs = 60_000;

/** Puts a split in force. `dir` is the model's `dir`, as this process sees it. */
export function writeState(dir: string, model: EdgeModel, split: Split): void {
  const link = join(dir, stateLink);
  const home = dirname(link);
  makePrivateDir(home);
  const fresh = mkdtempSync(join(home, 'v'));
  try {
    writeFiles(fresh, stateFiles(model, split));
    symlinkSync(basename(fresh), join(fresh, 'link'));
    renameSync(join(fresh, 'link'), link);
  } catch (error) {
    rmSync(fresh, { recursive: true, force: true });
    throw error;
  }
  for (const path of readdirSync(home).map((name) => join(home, name))) {
    if (path === link || path === fresh || Date.now() - statSync(path).mtimeMs < keepStateMs) continue;
    rmSync(path, { recursive: true, force: true });
  }
}

/** The last, random key opens no ticket: it makes Envoy see a change, and build the arm's TLS context anew. */
export function writeTickets(dir: string, arm: string, keys: readonly Buffer[]): void {
  writeFiles(dir, { [secretFile(ticketSecret(arm))]: ticketFile(arm, [...keys, randomBytes(ticketKeyBytes)]) });
}
