import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { startProber } from './probes.ts';

export interface JourneyCase {
  /** YAML's steps or its whole file, a recording's steps (which have a `type` in text), or a module's source. */
  journey: any;
  /** Left out, the visit must pass. */
  fails?: RegExp;
  /** Runs with a short `step_timeout`, as every case that fails does. */
  waitsInVain?: boolean;
  check?(visit: any, browser: string): unknown;
}

function fileOf(site, name: string, journey): string {
  if (typeof journey === 'string') return site.write(`${name}.mjs`, journey);
  const whole = Array.isArray(journey) ? { steps: journey } : journey;
  if (typeof whole.steps[0].type !== 'string') return site.write(`${name}.yaml`, JSON.stringify(whole));
  return site.write(`${name}.json`, JSON.stringify({ title: name, ...whole }));
}

/** A test for each case in each browser, on a site of `startHttpsSite` that is reached as shop.example.com. */
export function testJourneys(site, cases: Record<string, JourneyCase>, env: object = {}) {
  const all = Object.entries(cases).map(([title, each], index) => ({ title, name: `case-${index}`, ...each }));
  const common = { target: 'https://shop.example.com', arms: { only: `127.0.0.1:${site.port}` }, trust: site.rootFile };
  for (const browsers of ['chromium', 'firefox']) {
    describe(browsers, () => {
      let prober;
      const journeys = all.map(({ name, journey }) => fileOf(site, name, journey));
      const settings = { ...common, browsers, journeys, timeout: '60s', allow_hosts: [] };
      before(async () => void (prober = await startProber(settings, env)));
      after(() => prober.stop());
      for (const { title, name, fails, waitsInVain, check } of all) {
        test(title, async () => {
          site.forget();
          prober.setStepTimeout(fails || waitsInVain ? 3000 : 30_000);
          const visit = await prober.visit(name);
          if (fails) assert.match(visit.error ?? 'The visit passed.', fails);
          else assert.equal(visit.error, undefined);
          await check?.(visit, browsers);
        });
      }
    });
  }
}

/** A page of the site with this status and these headers. */
export const answer =
  (status: number, body = '', headers: object = {}) =>
  (_request, response) =>
    response.writeHead(status, { 'content-type': 'text/html', ...headers }).end(body);

/** Steps as Chrome's Recorder writes them, on another copy of the site. */
export const recorded = {
  origin: 'https://staging.example.com',
  arrives: (path: string) => ({ assertedEvents: [{ type: 'navigation', url: recorded.origin + path, title: '' }] }),
  navigate: (path: string) => ({ type: 'navigate', url: recorded.origin + path, ...recorded.arrives(path) }),
  click: (selector: string, more = {}) => ({
    type: 'click',
    target: 'main',
    selectors: [[selector]],
    offsetX: 3,
    offsetY: 3,
    ...more,
  }),
  change: (selector: string, value: string, more = {}) => ({
    type: 'change',
    target: 'main',
    selectors: [[selector]],
    value,
    ...more,
  }),
  waitFor: (selector: string, more = {}) => ({ type: 'waitForElement', selectors: [[selector]], ...more }),
};
