import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { createServer } from 'node:tls';
import type { Browser } from 'puppeteer-core';

/** Chromium maps this name to the loopback address. */
export const rehearsalHost = 'rehearsal.invalid';

/**
 * Has Chromium refuse a throwaway chain. It loads its trust stores during its first verification, which would
 * otherwise count as the TLS time of the first visit.
 */
export async function rehearse(browser: Browser, keys: { key: string; cert: string }): Promise<void> {
  const server = createServer(keys, (socket) => socket.on('error', () => {}));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const context = await browser.createBrowserContext();
  const page = await context.newPage();
  await page.goto(`https://${rehearsalHost}:${(server.address() as AddressInfo).port}/`).catch(() => {});
  await context.close();
  server.close();
}
