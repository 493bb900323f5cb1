// Chains for the servers under test: issued for the run, or the config's own.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { issueChain } from '../../certs/issue.ts';
import type { KeyType } from '../../certs/key-types.ts';
import { toPem } from '../../certs/pem.ts';
import { type Bundle, normalised } from '../../certs/read.ts';
import { writeChain } from '../../certs/write.ts';
import { run } from '../../infra/process/child.ts';
import { openssl } from '../../infra/tools/catalog.ts';
import type { Lab } from '../lab.ts';
import type { Credentials } from './server.ts';

const serverName = 'localhost';

/** A root, an intermediate and a leaf. */
export async function labCredentials(
  lab: Lab,
  leaf: KeyType,
  { root, sendRoot }: { root?: KeyType; sendRoot?: boolean } = {},
): Promise<Credentials> {
  const chain = await issueChain({ names: [serverName], leaf, root });
  const fullchainPem = chain.fullchainPem + (sendRoot ? chain.rootPem : '');
  const files = writeChain(lab.makeDir(), { ...chain, fullchainPem });
  return { keyType: leaf, serverName, chainFile: files.chain, keyFile: files.key, rootFile: files.root };
}

/** One certificate that signs itself. `newKey` is as `openssl req -newkey` takes it, so any curve will do. */
export async function selfSignedCredentials(lab: Lab, keyType: string, newKey: string[]): Promise<Credentials> {
  const dir = lab.makeDir();
  const [chainFile, keyFile] = [join(dir, 'certificate.pem'), join(dir, 'key.pem')];
  const request = ['req', '-x509', '-newkey', ...newKey, '-nodes', '-subj', `/CN=${serverName}`, '-days', '2'];
  await run(await lab.toolbox.ensure(openssl), [...request, '-keyout', keyFile, '-out', chainFile]);
  return { keyType, serverName, chainFile, keyFile };
}

/** The chain as the edge would send it. */
export function ownCredentials(lab: Lab, bundle: Bundle): Credentials {
  const dir = lab.makeDir();
  const { fullchainPem, keyPem } = normalised(bundle);
  const write = (name: string, text: string): string => {
    writeFileSync(join(dir, name), text, { mode: 0o600 });
    return join(dir, name);
  };
  const roots = bundle.roots.map(({ raw }) => toPem('CERTIFICATE', raw)).join('');
  return {
    keyType: bundle.keyType,
    serverName:
      bundle.names.find((name) => /[a-z]/i.test(name) && !name.includes(':'))?.replace('*', 'www') ?? serverName,
    chainFile: write('fullchain.pem', fullchainPem),
    keyFile: write('privkey.pem', keyPem),
    rootFile: roots ? write('roots.pem', roots) : undefined,
  };
}
