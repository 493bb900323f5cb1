import type { ChildProcess } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { join } from 'node:path';
import puppeteer from 'puppeteer-core';
import { type BrowserSpec, desktopWindow, type Engine, type Route, type Spawn } from './engine.ts';
import { startHostFilter } from './host-filter.ts';
import { installRoots } from './trust.ts';

type Preferences = Record<string, string | number | boolean>;

const measuring: Preferences = {
  'privacy.reduceTimerPrecision': false,
  // No backup connection after 250 ms, and none ahead of a click.
  'network.http.connection-retry-timeout': 0,
  'network.http.speculative-parallel-limit': 0,
  'network.predictor.enabled': false,
  'network.dns.disablePrefetch': true,
  'network.prefetch-next': false,
  'network.http.http3.enable': false,
  'network.proxy.type': 0,
  'browser.sessionhistory.max_total_viewers': 0,
  // A failed handshake must not make Firefox try again.
  'security.certerrors.mitm.priming.enabled': false,
  'security.certerrors.mitm.auto_enable_enterprise_roots': false,
  'browser.startup.page': 0,
  'browser.newtabpage.enabled': false,
  'browser.newtab.preload': false,
  'browser.aboutwelcome.enabled': false,
  'browser.shell.checkDefaultBrowser': false,
  'signon.rememberSignons': false,
  'termsofuse.bypassNotification': true,
};

// No step can look into Firefox's own viewers and panels, so a PDF is a download and JSON is text.
const noViewers: Preferences = {
  'pdfjs.disabled': true,
  'devtools.jsonview.enabled': false,
  'browser.download.alwaysOpenPanel': false,
};

// Work that each new tab would set off, and that competes with its handshake for the CPU.
const lowCpu: Preferences = {
  'fission.webContentIsolationStrategy': 0,
  'dom.ipc.processCount': 1,
  'dom.ipc.keepProcessesAlive.web': 1,
  'dom.ipc.processPrelaunch.enabled': false,
  'places.history.enabled': false,
  'browser.pagethumbnails.capturing_disabled': true,
  'browser.sessionstore.max_tabs_undo': 0,
  'browser.translations.enable': false,
  'reader.parse-on-load.enabled': false,
};

// Firefox shares signature checks between contexts and hosts. Left on, they hide what ECDSA costs to verify.
const cold: Preferences = { 'security.pki.cert_signature_cache_size': 0, 'security.pki.cert_trust_cache_size': 0 };

const offline: Preferences = {
  'app.normandy.enabled': false,
  'app.update.disabledForTesting': true,
  'browser.region.network.url': '',
  'browser.safebrowsing.downloads.enabled': false,
  'browser.safebrowsing.malware.enabled': false,
  'browser.safebrowsing.phishing.enabled': false,
  'browser.safebrowsing.update.enabled': false,
  'browser.topsites.contile.enabled': false,
  'datareporting.healthreport.uploadEnabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'datareporting.usage.uploadEnabled': false,
  'dom.push.connection.enabled': false,
  'extensions.getAddons.cache.enabled': false,
  'extensions.systemAddon.update.enabled': false,
  'extensions.update.enabled': false,
  'media.gmp-manager.updateEnabled': false,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.manage-offline-status': false,
  'network.trr.mode': 5,
  'security.OCSP.enabled': 0,
  'services.settings.server': 'data:,#remote-settings-dummy/v1',
  'toolkit.telemetry.enabled': false,
};

async function routing({ hosts, ports, address, others }: Route): Promise<Preferences> {
  const filterPort = await startHostFilter(others);
  // Firefox's plain list of exceptions would let subdomains through too.
  const script = `function FindProxyForURL(url, host) {
    const isOwn = ${JSON.stringify(hosts)}.some((name) => name === '[' + host + ']' || shExpMatch(host, name));
    return isOwn ? 'DIRECT' : 'PROXY 127.0.0.1:${filterPort}';
  }`;
  return {
    'network.proxy.type': 2,
    'network.proxy.autoconfig_url': `data:text/plain,${encodeURIComponent(script)}`,
    'network.proxy.allow_hijacking_localhost': true,
    'network.proxy.allow_bypass': false,
    'network.proxy.failover_direct': false,
    ...(address && {
      'network.dns.forceResolve': address.host,
      // Left on, this has Firefox answer for localhost itself, whatever `resolveLocalhost` says.
      'network.proxy.testing_localhost_is_secure_when_hijacked': false,
      'network.socket.forcePort': ports.map((port) => `${port}=${address.port}`).join(';'),
    }),
  };
}

function endpointOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    let output = '';
    child.stderr?.on('data', function onData(text: string) {
      const url = /BiDi listening on (ws:\S+)\s/.exec((output += text))?.[1];
      if (url === undefined) return;
      child.stderr?.off('data', onData);
      resolve(`${url}/session`);
    });
  });
}

/** Puppeteer has no public way to send a BiDi command of one's own. */
interface BidiConnection {
  send<Result>(method: string, parameters: object): Promise<{ result: Result }>;
  on(event: string, listener: (event: { url: string; status?: string }) => void): void;
}

/**
 * A script for the browser's own window, which adds the headers to requests for one origin. It removes them from all
 * others, because Firefox copies headers to the next request of a redirect.
 */
const headerObserver = `
  globalThis.firstflightAdds = { origin: '', headers: {} };
  Services.obs.addObserver((subject) => {
    const channel = subject.QueryInterface(Ci.nsIHttpChannel);
    const { origin, headers } = firstflightAdds;
    const isOwn = channel.URI.scheme + '://' + channel.URI.asciiHostPort === origin;
    for (const [name, value] of Object.entries(headers)) {
      if (isOwn) channel.setRequestHeader(name, value, false);
      else try {
        if (channel.getRequestHeader(name) === value) channel.setRequestHeader(name, '', false);
      } catch {}
    }
  }, 'http-on-modify-request')`;

/** A script that resolves localhost to another address. `network.dns.forceResolve` covers every name but this one. */
const resolveLocalhost = (to: string): string => `
  Cc['@mozilla.org/network/native-dns-override;1']
    .getService(Ci.nsINativeDNSResolverOverride)
    .addIPOverride('localhost', ${JSON.stringify(to)});
  Services.dns.clearCache(true)`;

export async function startFirefox(spec: BrowserSpec, spawn: Spawn): Promise<Engine> {
  const profile = join(spec.home, 'profile');
  await installRoots(profile, spec.trust);
  const downloadFolder = join(spec.home, 'downloads');
  const preferences = {
    'browser.download.folderList': 2,
    'browser.download.dir': downloadFolder,
    ...measuring,
    ...noViewers,
    ...lowCpu,
    ...offline,
    ...(spec.verification === 'cold' && cold),
    ...(spec.isMarked && { 'security.ssl3.ecdhe_rsa_chacha20_poly1305_sha256': false }),
    ...(spec.route && (await routing(spec.route))),
  };
  const lines = Object.entries(preferences).map(([key, value]) => `user_pref("${key}", ${JSON.stringify(value)});\n`);
  await writeFile(join(profile, 'user.js'), lines.join(''));
  const child = spawn(
    ['--headless', '--no-remote', '--profile', profile, '--remote-debugging-port=0', '--remote-allow-system-access'],
    // A release build ignores services.settings.server without the second.
    { MOZ_CRASHREPORTER_DISABLE: '1', MOZ_REMOTE_SETTINGS_DEVTOOLS: '1' },
  );
  const browserWSEndpoint = await endpointOf(child);
  const browser = await puppeteer.connect({
    browserWSEndpoint,
    protocol: 'webDriverBiDi',
    protocolTimeout: 0,
    defaultViewport: desktopWindow,
  });

  const { connection } = browser as unknown as { connection: BidiConnection };
  const tree = await connection.send<{ contexts: { context: string }[] }>('browsingContext.getTree', {
    'moz:scope': 'chrome',
  });
  const target = { context: tree.result.contexts[0]?.context };
  /** Runs a script in the browser's own window, the only place that can reach its network stack. */
  async function inOwnWindow(purpose: string, expression: string): Promise<void> {
    const command = { expression: `${expression}; undefined`, target, awaitPromise: false };
    const { result } = await connection.send<{ type: string }>('script.evaluate', command);
    if (result.type !== 'success') throw new Error(`this Firefox cannot ${purpose}`);
  }
  const { hosts, address } = spec.route ?? {};
  if (address && isIP(address.host) && hosts?.includes('localhost'))
    await inOwnWindow('be led to another address for localhost', resolveLocalhost(address.host));

  const downloads: Engine['downloads'] = new EventEmitter();
  connection.on('browsingContext.downloadWillBegin', ({ url }) =>
    downloads.emit('change', { id: url, url, state: 'begun' }),
  );
  connection.on('browsingContext.downloadEnd', ({ url, status }) =>
    downloads.emit('change', { id: url, state: status === 'complete' ? 'complete' : 'failed' }),
  );
  let isObserving = false;
  return {
    browser,
    downloads,
    downloadFolder,
    newContext: () => browser.createBrowserContext(),
    async setHeaders(origin, headers) {
      if (!isObserving && Object.keys(headers).length === 0) return;
      const set = `globalThis.firstflightAdds = ${JSON.stringify({ origin, headers })}`;
      await inOwnWindow('add headers', isObserving ? set : `${headerObserver}; ${set}`);
      isObserving = true;
    },
    async closeConnections() {
      // This closes the idle connections, and lets the others finish what they carry.
      await inOwnWindow('close its connections', 'Services.obs.notifyObservers(null, "net:prune-all-connections")');
      return true;
    },
  };
}
