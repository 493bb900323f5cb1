import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Chain, issueChain } from '../../certs/issue.ts';
import type { KeyType } from '../../certs/key-types.ts';
import { writeChain } from '../../certs/write.ts';

export { issueChain, writeChain };

export const labNames = ['localhost', '*.localhost', 'shop.example.com', '*.shop.example.com', '127.0.0.1', '::1'];

const issued = new Map<string, Promise<Chain>>();

/** A lab chain. The same request gives the same chain within a test file, since RSA keys are slow to make. */
export function labChain(
  leaf: KeyType,
  { names = labNames, intermediate, root }: { names?: string[]; intermediate?: KeyType; root?: KeyType } = {},
) {
  const request = { names, leaf, intermediate, root };
  const id = JSON.stringify(request);
  if (!issued.has(id)) issued.set(id, issueChain(request));
  return issued.get(id)!;
}

/** Writes DIR/rsa, DIR/ecdsa and DIR/roots.pem. `certificates` is the config section that names them. */
export async function labCertificates(dir: string, options: { names?: string[] } = {}) {
  const [rsa, ecdsa] = await Promise.all([labChain('RSA-2048', options), labChain('ECDSA-P256', options)]);
  const write = (name: string, issuedChain: Chain) => {
    const { chain, key } = writeChain(join(dir, name), issuedChain);
    return { chain, key };
  };
  const certificates = { rsa: write('rsa', rsa), ecdsa: write('ecdsa', ecdsa) };
  const ca = rsa.rootPem + ecdsa.rootPem;
  const caFile = join(dir, 'roots.pem');
  writeFileSync(caFile, ca);
  return { certificates, ca, caFile, rsa, ecdsa };
}
