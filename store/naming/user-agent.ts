import Bowser from 'bowser';
import { findBotMatch, isBot } from 'isbot';

export interface ClientType {
  readonly family: string;
  readonly version: string | undefined;
  readonly os: string | undefined;
  readonly device: string | undefined;
}

const browsers = new Set(Object.values(Bowser.BROWSER_MAP));

/** Only names of this shape are taken from the string, so a family is short and safe wherever it is shown. */
const product = /(?<![\w.-])([A-Za-z][\w.-]{0,39})(?![\w.-])(?:\/v?(\d{1,6}(?:\.\d{1,4})?))?/g;

/** Undefined for a blank string. The libraries' patterns backtrack, so they see only its start. */
export function clientTypeOf(userAgent: string): ClientType | undefined {
  // An app's name arrives percent-encoded from Apple's networking library.
  const text = userAgent.slice(0, 512).replaceAll('%20', '-').trim();
  if (text === '' || text === '-') return undefined;
  const { browser, os, platform } = Bowser.parse(text);
  // A headless browser has the TLS stack of the real one, so it keeps that family.
  const headless = text.replace('HeadlessChrome', 'Chrome');
  // isbot counts Android's usual HTTP library as a bot, but people use the apps that are built on it.
  const isAutomated = isBot(headless) && !/^okhttp\//i.test(text);
  // Bowser takes an Android app for the old Android browser on a tablet.
  const posesAsBrowser = /^(Mozilla|Opera|UCWEB)\b/.test(text);
  const device = isAutomated || headless !== text ? 'bot' : (posesAsBrowser && platform.type) || undefined;
  const known = { os: os.name || undefined, device };
  if (posesAsBrowser && !isAutomated && browser.name && browsers.has(browser.name)) {
    return { ...known, family: browser.name, version: /^\d{1,6}/.exec(browser.version ?? '')?.[0] };
  }
  return { ...known, ...namedProduct(text, isAutomated) };
}

/** A crawler that poses as a browser names itself further on; an app or a library names itself first. */
function namedProduct(text: string, isAutomated: boolean): Pick<ClientType, 'family' | 'version'> {
  const withoutContacts = text.replace(/\+?https?:\/\/[^\s;)]*|[^\s;(]+@[^\s;)]+/g, '');
  const products = [...withoutContacts.matchAll(product)].map(([, family, version]) => ({ family: family!, version }));
  const first = products[0];
  if (first && first.family !== 'Mozilla' && withoutContacts.startsWith(first.family)) return first;
  if (!isAutomated) return { family: 'Other', version: undefined };
  const giveaway = findBotMatch(withoutContacts)
    ?.toLowerCase()
    .replace(/^\W+|\W+$/g, '');
  const compatible = /compatible; ?([A-Za-z][\w.-]*)/.exec(withoutContacts)?.[1];
  return (
    products.find(({ family }) => family === compatible && family !== 'MSIE') ??
    products.find(({ family }) => giveaway && family.toLowerCase().includes(giveaway)) ?? {
      family: 'Other bot',
      version: undefined,
    }
  );
}
