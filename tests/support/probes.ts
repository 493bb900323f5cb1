import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { planOf } from '../../probes/agent/plan.ts';
import { Prober } from '../../probes/agent/prober.ts';
import { parsePartialConfig } from '../../model/config/index.ts';
import { siteHandler } from '../../probes/site/server.ts';
import { scratchDir } from './basics.ts';
import { labChain } from './certs.ts';
import { toolbox } from './tools.ts';

/**
 * Somebody else's HTTPS site: the test site, and `pages` by path, each HTML or a handler. It notes what it sees, as a
 * witness. With `delayMs`, it waits that long before it answers a ClientHello.
 */
export async function startHttpsSite(pages: Record<string, any> = {}) {
  const chain = await labChain('ECDSA-P256');
  const keys = { key: chain.keyPem, cert: chain.fullchainPem };
  const dir = scratchDir();
  const rootFile = join(dir, 'root.pem');
  writeFileSync(rootFile, chain.rootPem);
  const state = { delayMs: 0, resumed: [] as boolean[], names: [] as string[], requests: [] as string[] };
  const SNICallback = (name, done) => {
    state.names.push(name);
    done(null);
  };
  const server = createSecureServer(
    { ...keys, allowHTTP1: true, SNICallback, settings: { enableConnectProtocol: true } },
    (request, response) => {
      state.requests.push(`${request.method} ${request.url}`);
      const page = pages[request.url.split('?')[0]] ?? siteHandler();
      if (typeof page === 'function') return page(request, response);
      response.writeHead(200, { 'content-type': 'text/html' }).end(`<link rel="icon" href="data:,">${page}`);
    },
  );
  const sockets = new Set<any>();
  const front = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}));
    socket.once('readable', () => setTimeout(() => server.emit('connection', socket), state.delayMs));
  });
  server.on('secureConnection', (socket) => state.resumed.push(socket.isSessionReused()));
  await once(front.listen(0, '127.0.0.1'), 'listening');
  const { port } = front.address() as any;
  return Object.assign(state, {
    dir,
    server,
    rootFile,
    port,
    url: `https://localhost:${port}`,
    /** Writes a file beside the root, and gives its path. */
    write(name: string, content: string) {
      writeFileSync(join(dir, name), content);
      return join(dir, name);
    },
    forget: () => void Object.assign(state, { resumed: [], names: [], requests: [] }),
    stop() {
      front.close();
      for (const socket of sockets) socket.destroy();
    },
  });
}

/** Browsers for the config section `probes`. */
export async function startProber(probes: object, env: object = {}) {
  const config = parsePartialConfig(JSON.stringify({ probes }), 'firstflight.yaml');
  const environment = { ...process.env, ...env };
  const { signal } = new AbortController();
  const context = { env: environment, toolbox, signal, progress: () => {} };
  const plan = planOf(config, environment, undefined);
  const prober = await Prober.start(plan, context);
  return {
    visit: async (journey: string, options = {}) => (await Array.fromAsync(prober.run(1, [journey], options)))[0],
    tries: (journey: string) => Array.fromAsync(prober.run(1, [journey])),
    /** For the visits from now on. The browsers stay, since starting one costs as much as several visits. */
    setStepTimeout: (ms: number) => void Object.assign(plan.settings, { step_timeout: ms }),
    stop: () => prober.stop(),
  };
}

/** The profile folders of the agent `pid`, and the processes that work in or name one. */
export function browsersOf(pid: number) {
  const prefix = `firstflight-browser-${pid}-`;
  const processes = readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .flatMap((name) => {
      try {
        const command = readFileSync(`/proc/${name}/cmdline`, 'utf8');
        const isOurs = (command + readFileSync(`/proc/${name}/environ`, 'utf8')).includes(prefix);
        return isOurs
          ? [{ pid: Number(name), isMain: command.includes('--headless') && !command.includes('--type=') }]
          : [];
      } catch {
        return [];
      }
    });
  return { profiles: readdirSync(tmpdir()).filter((name) => name.startsWith(prefix)), processes };
}
