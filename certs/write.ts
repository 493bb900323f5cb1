import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Chain } from './issue.ts';

export interface ChainFiles {
  readonly chain: string;
  readonly key: string;
  readonly root: string;
}

export function chainFilesIn(dir: string): ChainFiles {
  const at = (file: string): string => join(resolve(dir), file);
  return { chain: at('fullchain.pem'), key: at('privkey.pem'), root: at('root.pem') };
}

/** Writes a chain under certbot's file names, replacing what is there. The key is owner-only. */
export function writeChain(dir: string, chain: Chain): ChainFiles {
  const files = chainFilesIn(dir);
  mkdirSync(dir, { recursive: true });
  const replace = (path: string, content: string, mode: number): void => {
    // Writing in place would keep a wider mode, and follow a link into someone else's archive.
    rmSync(path, { force: true });
    writeFileSync(path, content, { mode, flag: 'wx' });
  };
  replace(files.key, chain.keyPem, 0o600);
  replace(files.chain, chain.fullchainPem, 0o644);
  replace(files.root, chain.rootPem, 0o644);
  return files;
}
