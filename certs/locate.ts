// Where certificate tools put their files.
import { readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { CertificateSource } from '../model/config/certificates.ts';
import { InputError } from '../model/errors.ts';

export interface Located {
  readonly chain: string;
  /** Undefined where the key can only be in the chain's file. */
  readonly key: string | undefined;
}

/** The file names that each tool uses, in order: certbot and dehydrated, acme.sh, cert-manager. */
function layoutsIn(dir: string): { chain: string; keys: string[] }[] {
  const keys = namesIn(dir).filter((name) => name.endsWith('.key'));
  return [
    { chain: 'fullchain.pem', keys: ['privkey.pem', 'key.pem'] },
    // acme.sh names the key after the domain, and adds _ecc to the folder of an ECDSA certificate.
    { chain: 'fullchain.cer', keys: [`${basename(dir).replace(/_ecc$/, '')}.key`, ...(keys.length === 1 ? keys : [])] },
    { chain: 'tls.crt', keys: ['tls.key'] },
  ];
}

/** Finds a source's chain and key. It runs on each read, since a renewal may swap the folder itself. */
export function locate({ chain, key }: CertificateSource): Located {
  const isFolder = isDirectory(chain);
  const dir = isFolder ? chain : dirname(chain);
  const names = namesIn(dir);
  const layout = layoutsIn(dir).find((one) => (isFolder ? names.includes(one.chain) : one.chain === basename(chain)));
  if (isFolder && !layout) {
    throw new InputError('the folder has no fullchain.pem, fullchain.cer or tls.crt', 'Name the chain file itself.');
  }
  const keyName = layout?.keys.find((name) => names.includes(name));
  return { chain: isFolder ? join(dir, layout!.chain) : chain, key: key ?? (keyName && join(dir, keyName)) };
}

/** Files beside a chain that hold its authority's certificates. They inform the check, and are never sent. */
export function neighboursOf(chain: string): string[] {
  const known = ['root.pem', 'ca.crt', 'ca.pem', 'ca.cer', 'rootCA.pem', 'chain.pem', 'fullchain.pem', 'fullchain.cer'];
  const dir = dirname(chain);
  return namesIn(dir)
    .filter((name) => known.includes(name) && name !== basename(chain))
    .map((name) => join(dir, name));
}

function isDirectory(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    return false;
  }
}

function namesIn(dir: string): string[] {
  try {
    return readdirSync(dir).sort();
  } catch {
    // Reading the file itself gives the better message.
    return [];
  }
}
