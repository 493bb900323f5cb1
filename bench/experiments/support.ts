// Which of this machine's clients accept each chain.
import { readFileSync } from 'node:fs';
import { get } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { run } from '../../infra/process/child.ts';
import { certutil, chromium, firefox, openssl } from '../../infra/tools/catalog.ts';
import { formatAddress } from '../../model/address.ts';
import { messageOf } from '../../model/errors.ts';
import { launchBrowser } from '../../probes/browser/launch.ts';
import type { Lab } from '../lab.ts';
import type { Subject } from '../subject.ts';

export interface SupportRow {
  readonly client: string;
  readonly subject: string;
  /** Null if the client could not be run, or ran out of time. */
  readonly works: boolean | null;
  readonly problem: string | null;
}

/** `fetch` rejects unless an answer arrives over a verified connection. */
type Client = { readonly name: string; fetch(): Promise<unknown> };
type StartClient = (lab: Lab, subject: Subject) => Promise<Client>;

/**
 * The server's root path. Any answer shows that the chain was accepted, and a browser would download a page of plain
 * bytes instead of loading it.
 */
const urlOf = ({ server }: Subject): string => `https://${server.serverName}:${server.address.port}/`;
const rootOf = ({ tls }: Subject): string => readFileSync(tls.caFile!, 'utf8');

const browser =
  (name: 'chromium' | 'firefox'): StartClient =>
  async (lab, subject) => {
    const { address, serverName } = subject.server;
    const spec = {
      name,
      executable: await lab.toolbox.ensure(name === 'chromium' ? chromium : firefox),
      home: lab.makeDir(),
      trust: { roots: [rootOf(subject)], certutil: await lab.toolbox.ensure(certutil) },
      route: { hosts: [serverName], ports: [address.port], address, others: {} },
      verification: 'cold',
      sandbox: process.getuid?.() !== 0,
    } as const;
    const launched = await launchBrowser(spec, lab.toolbox.env.PATH);
    // Its helper processes share its stderr, and write to its home until they have gone too.
    const ended = new Promise((resolve) => launched.process.stderr!.once('close', resolve));
    lab.defer(async () => {
      await Promise.race([launched.browser.close().catch(() => {}), sleep(5000, null, { ref: false })]);
      launched.process.kill('SIGKILL');
      await Promise.race([ended, sleep(5000, null, { ref: false })]);
    });
    return {
      name: `${name === 'chromium' ? 'Chromium' : 'Firefox'} ${launched.version.split('.')[0]}`,
      fetch: async () => (await launched.browser.newPage()).goto(urlOf(subject), { timeout: 120_000 }),
    };
  };

const clients: Record<string, StartClient> = {
  Chromium: browser('chromium'),
  Firefox: browser('firefox'),
  async OpenSSL(lab, { server, tls }) {
    const program = await lab.toolbox.ensure(openssl);
    const verify = ['-CAfile', tls.caFile!, '-verify_return_error', '-verify_hostname', server.serverName];
    const name = (await run(program, ['version'])).stdout.split(' ', 2).join(' ');
    return { name, fetch: () => run(program, ['s_client', '-connect', formatAddress(server.address), ...verify]) };
  },
  Node: async (_, subject) => ({
    name: `Node ${process.versions.node}`,
    fetch: () =>
      new Promise((resolve, reject) => {
        const options = { ca: rootOf(subject), agent: false, family: 4, signal: AbortSignal.timeout(30_000) };
        get(urlOf(subject), options, (response) => response.resume().on('end', resolve)).on('error', reject);
      }),
  }),
};

/** Has each client fetch a page. The subject needs `tls.caFile`, and a server that also speaks current TLS versions. */
export async function checkSupport(lab: Lab, subject: Subject): Promise<SupportRow[]> {
  const rows: SupportRow[] = [];
  for (const [family, start] of Object.entries(clients)) {
    lab.progress(`Client support: ${family}`);
    const row = (client: string, works: boolean | null, error?: unknown): number =>
      rows.push({ client, subject: subject.label, works, problem: works ? null : messageOf(error).split('\n')[0]! });
    const attempt = ({ name, fetch }: Client): Promise<number> =>
      fetch().then(
        () => row(name, true),
        (error: unknown) => row(name, /time(d )?out|did not finish/i.test(messageOf(error)) ? null : false, error),
      );
    await lab.scoped(() => start(lab, subject).then(attempt, (error: unknown) => row(family, null, error)));
    lab.stopIfInterrupted();
  }
  return rows;
}
