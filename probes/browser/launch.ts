import { type ChildProcess, spawn } from 'node:child_process';
import { startChromium } from './chromium.ts';
import type { BrowserSpec, Engine, Spawn } from './engine.ts';
import { startFirefox } from './firefox.ts';

export interface LaunchedBrowser extends Engine {
  readonly process: ChildProcess;
  readonly version: string;
}

/**
 * Starts a browser in this process's group, so that whatever ends the group ends the browser; Puppeteer's own launcher
 * would detach it. The browser gets a private home and none of the caller's environment, which may hold secrets.
 */
export function launchBrowser(spec: BrowserSpec, path: string | undefined): Promise<LaunchedBrowser> {
  return new Promise((resolve, reject) => {
    let child: ChildProcess;
    const start: Spawn = (args, env) => {
      child = spawn(spec.executable, args, {
        cwd: spec.home,
        env: { ...env, PATH: path, HOME: spec.home, TMPDIR: spec.home },
        stdio: ['ignore', 'ignore', 'pipe', 'pipe', 'pipe'],
      });
      let output = '';
      child.stderr?.setEncoding('utf8').on('data', (text: string) => (output = (output + text).slice(-1000)));
      child.once('error', reject);
      child.once('exit', (code, signal) => reject(new Error(`it ended with ${signal ?? code}\n${output.trim()}`)));
      return child;
    };
    (spec.name === 'chromium' ? startChromium : startFirefox)(spec, start)
      .then(async (engine) => {
        const version = (await engine.browser.version()).replace(/^.*\//, '');
        resolve({ ...engine, route: spec.route, process: child, version });
      })
      // Waits for a possible exit first: the browser's last output says more than the broken connection.
      .catch((error: unknown) => setTimeout(() => reject(error), 1000));
  });
}
