// The test site in a process of its own, plain or over TLS 1.2.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { Address } from '../../model/address.ts';
import { siteHandler, startSite } from '../../probes/site/server.ts';

export interface NodeServerSettings {
  readonly address: Address;
  readonly tls?: { readonly chainFile: string; readonly keyFile: string; readonly groups?: string };
}

const { address, tls } = JSON.parse(process.argv[2]!) as NodeServerSettings;
if (tls) {
  const identity = { cert: readFileSync(tls.chainFile), key: readFileSync(tls.keyFile) };
  const suites = { ciphers: 'DHE:ECDHE:!aNULL:!eNULL', dhparam: 'auto', ecdhCurve: tls.groups };
  createServer({ ...identity, ...suites, maxVersion: 'TLSv1.2' }, siteHandler()).listen(address);
} else {
  await startSite(address);
}
