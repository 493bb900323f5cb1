// The browser, app, library or bot that a string names.
import { findBotMatch } from 'isbot';
import type UAParser from 'ua-parser-js';
import { type Product, productByRules } from './uap-core.ts';

/** Each family's name here, and the libraries' names for it. A browser has one name on all devices. */
const spellings: Readonly<Record<string, readonly string[]>> = {
  Chrome: ['Chrome Mobile', 'Chrome Mobile iOS'],
  'Chrome WebView': ['Chrome Mobile WebView'],
  Safari: ['Mobile Safari', 'MobileSafari', 'WebKit Nightly'],
  'Safari WebView': ['Mobile Safari UI/WKWebView'],
  Firefox: ['Firefox Mobile', 'Firefox iOS', 'FxiOS', 'Firefox Alpha', 'Firefox Beta'],
  Focus: ['Firefox Focus', 'Klar'],
  'Microsoft Edge': ['Edge', 'Edge Mobile'],
  'Internet Explorer': ['IE', 'MSIE', 'IE Mobile', 'IEMobile', 'IE Large Screen'],
  Opera: ['Opera Mobile', 'Opera Mobi', 'Opera Tablet'],
  'Android Browser': ['Android'],
  'Samsung Internet for Android': ['Samsung Internet'],
  'Google Search': ['Google', 'GSA'],
  'NAVER Whale Browser': ['Whale'],
  'QQ Browser': ['QQBrowser', 'QQ Browser Mobile', 'QQ Browser Mini'],
  'QQ Browser Lite': ['QQBrowserLite'],
  'UC Browser': ['UCBrowser'],
  'Yandex Browser': ['Yandex'],
  'Sogou Browser': ['Sogou Explorer', 'Sogou Mobile'],
  'HeyTap Browser': ['HeyTap'],
  'MIUI Browser': ['MiuiBrowser'],
  'MZ Browser': ['MZBrowser'],
  'WebOS Browser': ['webOS Browser'],
  DuckDuckGo: ['DuckDuckGo Mobile', 'Ddg'],
  BlackBerry: ['BlackBerry WebKit'],
  Sailfish: ['Sailfish Browser'],
  Tizen: ['Tizen Browser'],
  LINE: ['Line'],
};
const spelled = new Map(Object.entries(spellings).flatMap(([ours, theirs]) => theirs.map((name) => [name, ours])));
const respell = ({ family, version }: Product): Product => ({ family: spelled.get(family) ?? family, version });

/** The engines that other browsers and apps are built on, and so mention in their User-Agents. */
const engines =
  /^(Chrome|Chromium|Safari|Firefox|Android Browser|\w+ WebView|Apple Mail|WebKit|KHTML|Mozilla|HbbTV|CFNetwork)$/i;
export const inAppViews = /^(Facebook( Messenger)?|Instagram|Threads|TikTok|Douyin|WeChat|Snapchat|LINE|Telegram)$/;
/** Products in a browser's string that are not the client. */
const boilerplate =
  /^(Mozilla|AppleWebKit|Gecko|Version|Mobile|Safari|Chrome|Chromium|Firefox|CriOS|Build|Release|Browser|Profile|Configuration|Linux|Android|CFNetwork|Darwin|Language|NetType|Channel)$/i;

/** Only names of this shape are taken from the string. */
const token = /(?<![\w.-])([A-Za-z][\w.-]{0,39})(?![\w.-])(?:\/v?(\d{1,6}(?:\.\d{1,4})?))?/g;
const productsIn = (text: string): Product[] =>
  [...text.matchAll(token)].map(([, family, version]) => ({ family: family!, version }));

/**
 * The browser that a User-Agent names. Where uap-core sees only an engine, ua-parser-js may know the browser, or the
 * string may add a product of its own.
 */
export function browserOf(text: string, parser: UAParser): Product | undefined {
  const { name, version } = parser.getBrowser();
  const known = [productByRules(text), name && { family: name, version }].flatMap((each) =>
    each ? respell(each) : [],
  );
  const specific = known.find(({ family }) => !engines.test(family));
  if (specific) return specific;
  const isView = /WebView|Apple Mail|WebKit/.test(known[0]?.family ?? 'WebView');
  const added = productsIn(text.replace(/\([^)]*\)/g, '')).find(
    ({ family, version }) => version && !boilerplate.test(family) && (isView || /Browser$/i.test(family)),
  );
  return added ? respell(added) : known[0];
}

function leadingProduct(text: string): Product | undefined {
  const [first] = productsIn(text);
  return first && first.family.toLowerCase() !== 'mozilla' && text.startsWith(first.family) ? first : undefined;
}

/**
 * The app or library that a User-Agent names. It comes first, though only uap-core knows where a name with spaces ends.
 */
export function appOf(text: string, parser: UAParser): Product | undefined {
  const leading = leadingProduct(text);
  const ruled = productByRules(text);
  if (ruled && inAppViews.test(ruled.family)) return ruled;
  // A feature phone's maker comes before its browser.
  if (/\b(MIDP|AppleWebKit|UP\.Browser|NetFront|Obigo)/i.test(text)) return browserOf(text, parser) ?? leading;
  if (leading && text[leading.family.length] === '/') return leading;
  return ruled && !engines.test(respell(ruled).family) ? respell(ruled) : leading;
}

/** The bot that a User-Agent names. It comes first, or further on if the bot poses as a browser. */
export function crawlerOf(text: string): Product | undefined {
  const withoutContacts = text.replace(/\+?https?:\/\/[^\s;)]*|[^\s;(]+@[^\s;)]+/g, '');
  const leading = leadingProduct(withoutContacts);
  if (leading && !/^(Opera|UCWEB)$/.test(leading.family)) return leading;
  const products = productsIn(withoutContacts).filter(({ family }) => !boilerplate.test(family));
  const sign = findBotMatch(withoutContacts)
    ?.toLowerCase()
    .replace(/^\W+|\W+$/g, '');
  const compatible = /compatible; ?(?!MSIE|Linux|Windows|Mac|X11)([A-Za-z][\w.-]*)/.exec(withoutContacts)?.[1];
  const ruled = productByRules(withoutContacts);
  return (
    products.find(({ family }) => /.(bot|spider|crawler)/i.test(family)) ??
    products.find(({ family }) => family === compatible) ??
    products.find(({ family }) => sign && family.toLowerCase().includes(sign)) ??
    (ruled && !engines.test(respell(ruled).family) && !spelled.has(ruled.family) ? ruled : undefined)
  );
}
