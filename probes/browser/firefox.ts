import type { ChildProcess } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import puppeteer from 'puppeteer-core';
import type { BrowserSpec, Engine, Route, Spawn } from './engine.ts';
import { startGate } from './gate.ts';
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

// Work that each new tab would set off, and that competes with its handshake for the CPU.
const sparing: Preferences = {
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
  const gate = await startGate(others);
  // Firefox's plain list of exceptions would let subdomains through too.
  const script = `function FindProxyForURL(url, host) {
    const isOwn = ${JSON.stringify(hosts)}.some((name) => name === '[' + host + ']' || shExpMatch(host, name));
    return isOwn ? 'DIRECT' : 'PROXY 127.0.0.1:${gate}';
  }`;
  return {
    'network.proxy.type': 2,
    'network.proxy.autoconfig_url': `data:text/plain,${encodeURIComponent(script)}`,
    'network.proxy.allow_hijacking_localhost': true,
    'network.proxy.allow_bypass': false,
    'network.proxy.failover_direct': false,
    ...(address && {
      'network.dns.forceResolve': address.host,
      'network.socket.forcePort': ports.map((port) => `${port}=${address.port}`).join(';'),
    }),
  };
}

function endpointOf(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    let output = '';
    child.stderr?.on('data', function look(text: string) {
      const url = /BiDi listening on (ws:\S+)\s/.exec((output += text))?.[1];
      if (url === undefined) return;
      child.stderr?.off('data', look);
      resolve(`${url}/session`);
    });
  });
}

/** Puppeteer has no public way to send a BiDi command of one's own. */
interface BidiConnection {
  send<Result>(method: string, parameters: object): Promise<{ result: Result }>;
}

export async function startFirefox(spec: BrowserSpec, spawn: Spawn): Promise<Engine> {
  const profile = join(spec.home, 'profile');
  await installRoots(profile, spec.trust);
  const preferences = {
    ...measuring,
    ...sparing,
    ...offline,
    ...(spec.verification === 'cold' && cold),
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
  const browser = await puppeteer.connect({ browserWSEndpoint, protocol: 'webDriverBiDi', protocolTimeout: 0 });

  // Only code in the browser's own window may close connections.
  const { connection } = browser as unknown as { connection: BidiConnection };
  const tree = await connection.send<{ contexts: { context: string }[] }>('browsingContext.getTree', {
    'moz:scope': 'chrome',
  });
  const target = { context: tree.result.contexts[0]?.context };
  const expression = 'Services.obs.notifyObservers(null, "net:cancel-all-connections")';
  return {
    browser,
    async closeConnections() {
      const { result } = await connection.send<{ type: string }>('script.evaluate', {
        expression,
        target,
        awaitPromise: false,
      });
      if (result.type !== 'success') throw new Error('this Firefox cannot close its connections on request');
    },
  };
}
