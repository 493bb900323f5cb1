import { join } from 'node:path';
import { type Chain, issueChain } from '../../certs/issue.ts';
import { type ChainFiles, writeChain } from '../../certs/write.ts';

export interface LabChain {
  readonly chain: Chain;
  readonly files: ChainFiles;
}

export const labChainNames = ['rsa', 'ecdsa'] as const;

/** Issues three-level RSA-2048 and ECDSA P-256 chains, each under a root of its own, into DIR/rsa and DIR/ecdsa. */
export async function issueLabChains(
  dir: string,
  names: readonly string[],
): Promise<{ rsa: LabChain; ecdsa: LabChain }> {
  const [rsa, ecdsa] = await Promise.all([
    issueChain({ names: [...names], leaf: 'RSA-2048' }),
    issueChain({ names: [...names], leaf: 'ECDSA-P256' }),
  ]);
  return {
    rsa: { chain: rsa, files: writeChain(join(dir, 'rsa'), rsa) },
    ecdsa: { chain: ecdsa, files: writeChain(join(dir, 'ecdsa'), ecdsa) },
  };
}

export function describeLabChain({ chain }: LabChain): string {
  return `${chain.keyType}, ${chain.chainBytes} bytes on the wire, expires ${chain.notAfter.toISOString().slice(0, 10)}`;
}
