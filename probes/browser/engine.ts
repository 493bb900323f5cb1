import type { ChildProcess } from 'node:child_process';
import type { EventEmitter } from 'node:events';
import type { Browser, BrowserContext, Page } from 'puppeteer-core';
import type { Address } from '../../model/address.ts';
import type { BrowserName, Verification } from '../../model/config/probes.ts';

/** Confines a browser to one site. Its pages keep their public URLs, so absolute links stay in the arm. */
export interface Route {
  readonly hosts: readonly string[];
  /** The ports in the site's URLs. */
  readonly ports: readonly number[];
  /** Where connections to `hosts` go. Left out, where the URL says. */
  readonly address?: Address;
  /** Further hosts that pages may load from over HTTPS, each with the name or IP address to dial. */
  readonly others: Readonly<Record<string, string>>;
}

/** Whether the route blocks this host. */
export function isBlocked({ hosts, others }: Route, hostname: string): boolean {
  const host = hostname.replace(/^\[|\]$/g, '');
  const matches = (name: string): boolean =>
    name.startsWith('*') ? host.endsWith(name.slice(1)) : name === host || name === hostname;
  return !hosts.some(matches) && !Object.hasOwn(others, host);
}

export interface BrowserSpec {
  readonly name: BrowserName;
  readonly executable: string;
  /** An empty folder for everything that the browser writes. */
  readonly home: string;
  /** Roots to trust besides the browser's own: PEM, one certificate each. */
  readonly trust?: { readonly roots: readonly string[]; readonly certutil: string };
  /** Left out, the browser uses DNS and may reach any host. */
  readonly route?: Route;
  readonly verification: Verification;
  readonly sandbox: boolean;
  /** Leaves one cipher suite out of the ClientHello, by which the store tells a probe from a visitor: see model/probe-mark.ts. */
  readonly isMarked?: boolean;
}

/** Starts the browser's program. Descriptors 3 and 4 are pipes. */
export type Spawn = (args: readonly string[], env?: Readonly<Record<string, string>>) => ChildProcess;

/** A small laptop's window. Puppeteer's own 800 by 600 would get a site's layout for tablets. */
export const desktopWindow = { width: 1280, height: 720 };

export interface Download {
  readonly id: string;
  /** Known when it begins. */
  readonly url?: string;
  readonly state: 'begun' | 'complete' | 'failed';
}

/**
 * A browser, with the operations that Puppeteer does not offer for both Chromium and Firefox. It serves one visit at a
 * time.
 */
export interface Engine {
  readonly browser: Browser;
  /** What confines it, if anything does. */
  readonly route?: Route;
  /** Emits `change` with a Download. */
  readonly downloads: EventEmitter<{ change: [Download] }>;
  /** A context without cookies, cache or TLS sessions. It saves downloads in `downloadFolder`. */
  newContext(): Promise<BrowserContext>;
  readonly downloadFolder: string;
  /** From now on, each request to `origin` has these headers, whichever tab or worker makes it. No other request has. */
  setHeaders(origin: string, headers: Readonly<Record<string, string>>): Promise<void>;
  /**
   * Closes the page's connections and keeps its TLS sessions, as a pause between two pages would. False if it left
   * them open for a WebSocket or a service worker. The caller sees to it that no request is under way.
   */
  closeConnections(page: Page): Promise<boolean>;
}
