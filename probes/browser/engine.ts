import type { ChildProcess } from 'node:child_process';
import type { Browser, Page } from 'puppeteer-core';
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

/** Whether a confined browser is kept from this host. */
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
}

/** Starts the browser's program. Descriptors 3 and 4 are pipes. */
export type Spawn = (args: readonly string[], env?: Readonly<Record<string, string>>) => ChildProcess;

export interface Engine {
  readonly browser: Browser;
  /** What confines it, if anything does. */
  readonly route?: Route;
  /** Closes the page's connections and keeps its TLS sessions, as a pause between two pages would. */
  closeConnections(page: Page): Promise<void>;
}
