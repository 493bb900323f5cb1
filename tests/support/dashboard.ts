import { randomUUID } from 'node:crypto';
import puppeteer from 'puppeteer-core';
import { connectStore } from '../../store/connect.ts';
import { chromium } from '../../infra/tools/catalog.ts';
import { scratchDir } from './basics.ts';
import { toolbox } from './tools.ts';

/** A row for `pages`: the first page of a probe's visit, which loaded. */
export function pageRow(overrides: object = {}) {
  return {
    time: new Date().toISOString(),
    source: 'probe',
    region: 'eu-west',
    journey: 'shopping-cart',
    visit_id: randomUUID(),
    page_index: 0,
    browser: 'chromium',
    network: 'real',
    arm: 'control',
    tls_us: 10_000,
    load_us: 100_000,
    ok: true,
    ...overrides,
  };
}

/** Rows for `stages` that match what `fillStore` made. */
export function stageRows(ramp: number[], { days, endMs }: { days: number; endMs: number }) {
  return ramp.map((percent, index) => ({
    experiment: 'ecdsa-rollout',
    stage: index + 1,
    time: new Date(endMs - days * 864e5 * (1 - index / ramp.length)).toISOString(),
    percents: { control: 100 - percent, treatment: percent },
    cause: index === 0 ? 'set' : 'advance',
    actor: 'ops@edge-1',
  }));
}

/** A Chromium that can reach loopback only. */
export async function launchBrowser() {
  return puppeteer.launch({
    executablePath: await toolbox.ensure(chromium),
    userDataDir: scratchDir(),
    pipe: true,
    timeout: 180_000,
    args: [
      '--no-sandbox',
      '--disable-gpu',
      '--disable-background-networking',
      '--disable-component-update',
      '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    ],
  });
}

/** A connection to a running stack's store, with access to the private tables. */
export function adminOf(config) {
  return connectStore(config, process.env, 'admin');
}
