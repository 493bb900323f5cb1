// The files that a running Envoy watches.
import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { writeAtomically } from '../../infra/files.ts';
import type { Split } from '../../model/split.ts';
import type { EdgeModel } from '../config/model.ts';
import { stateFiles, stateLink } from '../config/state.ts';
import { secretFile, ticketFile, ticketKeyBytes, ticketSecret } from '../config/tls.ts';
import { keepStateMs, swapFolder } from './swap.ts';

export function writeFiles(dir: string, files: Record<string, string>): void {
  for (const [path, content] of Object.entries(files)) writeAtomically(join(dir, path), content);
}

/** Puts a split in force. `dir` is the model's `dir`, as this process sees it. */
export function writeState(dir: string, model: EdgeModel, split: Split): void {
  swapFolder(join(dir, stateLink), stateFiles(model, split), 'owner', keepStateMs);
}

/** The last, random key opens no ticket: it makes Envoy see a change, and build the arm's TLS context anew. */
export function writeTickets(dir: string, arm: string, keys: readonly Buffer[]): void {
  writeFiles(dir, { [secretFile(ticketSecret(arm))]: ticketFile(arm, [...keys, randomBytes(ticketKeyBytes)]) });
}
