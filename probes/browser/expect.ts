import type { Page } from 'puppeteer-core';
import { publicAddress } from '../../model/credentials.ts';
import { addressContains } from '../journeys/address.ts';
import { type Actions, nameOf, type Expectation } from '../journeys/visit.ts';
import { hasValues } from './in-page.ts';
import { NotYet, type Browsing, Wait } from './locate.ts';

type Expectations = Pick<Actions, 'expect' | 'expectCount' | 'waitUntil'>;

const comparisons = {
  '>=': { holds: (found: number, count: number) => found >= count, words: 'at least' },
  '==': { holds: (found: number, count: number) => found === count, words: 'exactly' },
  '<=': { holds: (found: number, count: number) => found <= count, words: 'at most' },
};

/** Throws unless all that is expected holds in this tab at once. */
async function check(wait: Wait, tab: Page, { selector, text, url, absent }: Expectation): Promise<void> {
  const shows = async (what: string, text?: string): Promise<boolean> =>
    (await wait.find(what, { purpose: 'see', text }, { tab })).length > 0;
  if (selector !== undefined && !(await shows(selector))) throw wait.nothingMatched(selector);
  if (url !== undefined && !addressContains(tab.url(), url))
    throw new NotYet(`the address did not contain ${publicAddress(url) || 'the query'}`);
  if (text !== undefined && !(await shows(selector ?? ':root', text)))
    throw new NotYet(`${selector ?? 'the page'} did not show "${text}"`);
  if (absent !== undefined && (await wait.find(absent, { purpose: 'absent' }, { tab })).length > 0)
    throw new NotYet(`${absent} was still visible`);
}

/** The steps that only wait for the page to be as expected. */
export function expectations(browsing: Browsing, signal: AbortSignal): Expectations {
  return {
    async expect(expectation, waiting) {
      const { selector, text, url, absent } = expectation;
      // A module may pass an undefined or empty variable, and such a check could never fail.
      const checks = [selector, text, url, absent].filter((each) => each !== undefined);
      if (checks.length === 0 || checks.includes('')) throw new Error('expect needs a selector, text, url or absent');
      // A request that the last step started may be about to show the element.
      if (absent !== undefined) await browsing.recorder.idle();
      const wait = new Wait(browsing, signal, waiting);
      return wait.until(() => check(wait, browsing.tabs.current, expectation));
    },

    expectCount(selector, { count = 1, operator = '>=', visible = true, attributes, properties }, waiting) {
      const wait = new Wait(browsing, signal, waiting);
      const { holds, words } = comparisons[operator];
      const hasDetails = attributes !== undefined || properties !== undefined;
      return wait.until(async () => {
        const most = hasDetails ? Infinity : operator === '>=' ? Math.max(1, count) : count + 1;
        const found = await wait.find(selector, { purpose: visible ? 'see' : 'absent' }, { most });
        const fits = hasDetails
          ? await Promise.all(found.map((element) => element.evaluate(hasValues, attributes ?? {}, properties ?? {})))
          : [];
        if ((holds(found.length, count) && !fits.includes(false)) === visible) return;
        if (!visible) throw new NotYet(`${nameOf(selector)} was still visible`);
        if (found.length === 0) throw wait.nothingMatched(selector);
        const problem = holds(found.length, count)
          ? 'did not get the recorded attributes and properties'
          : `did not match ${words} ${count} visible elements`;
        throw new NotYet(`${nameOf(selector)} ${problem}`);
      });
    },

    async waitUntil(problemOf, waiting) {
      await new Wait(browsing, signal, waiting).until(async () => {
        const problem = await problemOf();
        if (problem !== undefined) throw new NotYet(problem);
      });
    },
  };
}
