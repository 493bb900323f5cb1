// What a client runs on, and whether a person is behind it.
import { createIsBotFromList, list } from 'isbot';
import type UAParser from 'ua-parser-js';
import { isTelevision, television } from './television.ts';
import { productByRules } from './uap-core.ts';

/** isbot's test, without its patterns for any string of a plain shape such as `Name/1.0`, which many apps send. */
const namesBot = createIsBotFromList(list.filter((pattern) => !/^\^(\[|\\w|\\d)/.test(pattern)));
/** Tools that only those patterns would have caught. */
const tools =
  /^((lib|py)?curl|aria2|axios|got|undici|deno|bun|ruby|faraday|reqwest|lwp|insomnia|k6|masscan|nmap|nikto|sqlmap|kube-probe|prometheus)\b/i;
/**
 * Signs of an app. isbot takes names such as News, Radar and Download for bots, so an app is one only if `plainlyBot`
 * matches.
 */
const ofApp = /CFNetwork|Darwin|Dalvik|okhttp|Alamofire|Android|iPhone|iPad|\b(i|tv|watch|mac) ?OS\b/i;
const plainlyBot = /(?<!cu)bot\b|crawl|spider|scrap(e|y)|\+https?:|\w@\w+\./i;

const systemNames: Readonly<Record<string, string>> = {
  'Mac OS': 'macOS',
  'Chromium OS': 'Chrome OS',
  'Windows Phone OS': 'Windows Phone',
  webOS: 'WebOS',
  android: 'Android',
};
const desktopSystems = /^(Windows|macOS|Linux|Chrome OS|\w+BSD)$/;
const otherSystems = /Android|OS$|Tizen|Windows|Black|Bada|Symbian|Series40|Sailfish|Chromecast|Xbox|Play|Nintendo/i;

export function systemOf(text: string, parser: UAParser): string | undefined {
  if (/\bWeb0S\b/.test(text)) return 'WebOS';
  if (/^Roku/.test(text)) return 'Roku';
  // Apple's networking library says the same on a Mac as on a phone.
  const { name } = /CFNetwork/.test(text) && !/iPhone|iPad|iOS|Mac ?OS/.test(text) ? {} : parser.getOS();
  if (name === undefined) return undefined;
  // A distribution counts as Linux.
  return systemNames[name] ?? (/linux/i.test(text) && (!otherSystems.test(name) || name === 'CentOS') ? 'Linux' : name);
}

/** `isView` says that the string names a known in-app view. */
export function isAutomated(text: string, posesAsBrowser: boolean, isView: boolean): boolean {
  if (isView || television.test(text) || (!posesAsBrowser && ofApp.test(text))) return plainlyBot.test(text);
  // An unknown client that gives no version is a bot: apps give one.
  return namesBot(text) || tools.test(text) || (!/\d/.test(text) && !productByRules(text));
}

export function deviceOf(
  text: string,
  parser: UAParser,
  os: string | undefined,
  posesAsBrowser: boolean,
): string | undefined {
  if (isTelevision(text, posesAsBrowser)) return 'tv';
  const { type } = parser.getDevice();
  if (type === 'smarttv' || type === 'console') return 'tv';
  // Outside a browser's User-Agent, the library would guess that any Android device is a tablet.
  if (!posesAsBrowser) return /iPhone/.test(text) ? 'mobile' : /iPad/.test(text) ? 'tablet' : undefined;
  if (type === 'mobile' || type === 'tablet') return type;
  if (type !== undefined) return undefined;
  if (os === 'Android') return 'tablet';
  return desktopSystems.test(os ?? '') ? 'desktop' : undefined;
}
