import UAParser from 'ua-parser-js';
import { deviceOf, isAutomated, systemOf } from './user-agent/device.ts';
import { appOf, browserOf, crawlerOf, inAppViews } from './user-agent/family.ts';

export interface ClientType {
  readonly family: string;
  readonly version: string | undefined;
  readonly os: string | undefined;
  readonly device: string | undefined;
}

/**
 * The version of the naming rules. Raise it when a User-Agent gets another name than before, with a migration that has
 * them named again, as 019 does.
 */
export const rulesEdition = 2;

/** Shortens a name and keeps only safe characters, since some rules take it from the User-Agent. */
const plain = (name = ''): string | undefined =>
  name
    .normalize('NFKD')
    .replace(/[^\w .-]/g, '')
    .slice(0, 40)
    .trim() || undefined;

/**
 * The client that a User-Agent names; undefined for a blank one. The libraries' patterns backtrack, so they get only
 * its start.
 */
export function clientTypeOf(userAgent: string): ClientType | undefined {
  // An app's name arrives percent-encoded from Apple's networking library.
  const sent = userAgent.slice(0, 512).replaceAll('%20', '-').trim();
  if (sent === '' || sent === '-') return undefined;
  // A headless browser has the TLS stack of the real one, so it keeps that family.
  const text = sent.replace('HeadlessChrome', 'Chrome');
  const parser = new UAParser(text);
  const posesAsBrowser = /^\W?(Mozilla|Opera|UCWEB)\b/i.test(text);
  const named = (posesAsBrowser ? browserOf : appOf)(text, parser);
  const automated = isAutomated(text, posesAsBrowser, inAppViews.test(named?.family ?? ''));
  const product = automated ? crawlerOf(text) : named;
  const digits = posesAsBrowser && !automated ? /^\d{1,6}/ : /^\d{1,6}(\.\d{1,4})?/;
  const os = plain(systemOf(text, parser));
  return {
    family: plain(product?.family) ?? (automated ? 'Other bot' : 'Other'),
    version: digits.exec(product?.version ?? '')?.[0],
    os,
    device: automated || text !== sent ? 'bot' : deviceOf(text, parser, os, posesAsBrowser),
  };
}
