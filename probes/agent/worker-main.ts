// Drives one browser. It is a process of its own so that it can live in an emulated link's namespace, and so that a
// hung browser or a runaway journey module ends with one signal to its process group.
import { rmSync } from 'node:fs';
import type { Page } from 'puppeteer-core';
import { issueChain } from '../../certs/issue.ts';
import { messageOf } from '../../model/errors.ts';
import type { BrowserSpec } from '../browser/engine.ts';
import { launchBrowser, type LaunchedBrowser } from '../browser/launch.ts';
import { rehearsalHost, rehearse } from '../browser/rehearsal.ts';
import { changeTab, runVisit, type VisitOptions, type VisitOutcome } from '../browser/visit.ts';
import type { Journey } from '../journeys/journey.ts';
import { JourneySecrets } from '../journeys/secrets.ts';
import type { Walk } from '../journeys/visit.ts';
import { walkOf } from '../journeys/walk.ts';

export type WorkerRequest =
  | { readonly type: 'start'; readonly spec: BrowserSpec; readonly journeys: readonly Journey[] }
  | { readonly type: 'change-tab' }
  | { readonly type: 'visit'; readonly journey: string; readonly options: VisitOptions };

export type WorkerReply =
  | { readonly type: 'started'; readonly pid: number; readonly version: string }
  | { readonly type: 'changed' }
  | { readonly type: 'visited'; readonly outcome: VisitOutcome }
  | { readonly type: 'bad-journey' | 'failed'; readonly message: string };

const secrets = new JourneySecrets(process.env);
const walks = new Map<string, Walk>();
let browser: LaunchedBrowser;
let home: string | undefined;
let tab: Page | undefined;
let isTabFresh = false;

async function answer(request: WorkerRequest): Promise<WorkerReply> {
  if (request.type === 'change-tab') {
    if (!isTabFresh) tab = await changeTab(browser, tab);
    isTabFresh = true;
    return { type: 'changed' };
  }
  if (request.type === 'visit') {
    const unused = isTabFresh ? tab : undefined;
    isTabFresh = false;
    const outcome = await runVisit(browser, walks.get(request.journey)!, secrets, request.options, unused);
    return { type: 'visited', outcome };
  }
  home = request.spec.home;
  try {
    for (const journey of request.journeys) walks.set(journey.name, await walkOf(journey));
  } catch (error) {
    return { type: 'bad-journey', message: secrets.redact(messageOf(error)) };
  }
  browser = await launchBrowser(request.spec, process.env.PATH);
  if (request.spec.name === 'chromium') {
    const { keyPem, fullchainPem } = await issueChain({ names: [rehearsalHost], leaf: 'ECDSA-P256' });
    await rehearse(browser.browser, { key: keyPem, cert: fullchainPem });
  }
  return { type: 'started', pid: browser.process.pid!, version: browser.version };
}

process.on('message', (request: WorkerRequest) => {
  void answer(request)
    .catch((error: unknown): WorkerReply => ({ type: 'failed', message: secrets.redact(messageOf(error)) }))
    .then((reply) => process.send?.(reply));
});

// A journey that its deadline cut off rejects later, when nothing awaits it.
process.on('unhandledRejection', () => {});

/** Ends the browser and deletes its profile, for when the agent was killed and cannot do that itself. */
function cleanUpAndExit(): void {
  browser?.process.kill('SIGKILL');
  try {
    if (home) rmSync(home, { recursive: true, force: true, maxRetries: 5 });
  } finally {
    process.kill(0, 'SIGKILL');
  }
}
process.on('disconnect', cleanUpAndExit).on('SIGTERM', cleanUpAndExit);
