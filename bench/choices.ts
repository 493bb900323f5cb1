import type { TlsVersion } from './load/runner.ts';

/** What to compare, and on which server. */
export interface Choices {
  readonly key?: readonly string[];
  readonly server?: 'edge' | 'apache';
  readonly target?: URL;
  readonly serverPid?: readonly number[];
  readonly tls?: TlsVersion;
  readonly group?: readonly string[];
  readonly cipher?: string;
  readonly verify?: boolean;
  readonly ca?: string;
}

export const oldGroups = ['secp160r1', 'P-192', 'P-224'];
