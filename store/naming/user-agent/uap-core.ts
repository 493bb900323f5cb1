// Applies uap-core's rules for families, as its specification describes.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';

export interface Product {
  readonly family: string;
  /** Numbers with dots between them. */
  readonly version: string | undefined;
}

interface Rule {
  readonly regex: string;
  readonly regex_flag?: string;
  readonly family_replacement?: string;
  readonly v1_replacement?: string;
}

/** Clients that are newer than uap-core's last release, or that it knows on one system only. */
const laterRules: readonly Rule[] = [
  {
    regex: '\\[(FBAN/Messenger\\w*|FB_IAB/(?:Orca-Android|MESSENGER));(?:.{0,100}?FBAV/(\\d+))?',
    family_replacement: 'Facebook Messenger',
  },
  { regex: '\\b(FBAN|FB_IAB)/(?:.{0,300}?FBAV/(\\d+))?', family_replacement: 'Facebook' },
  { regex: '\\bMetaIAB (Facebook)' },
  { regex: '\\((Ecosia) \\w+@(\\d+)' },
  { regex: '\\b(Barcelona) (\\d+)\\.', family_replacement: 'Threads' },
  { regex: '\\b(Instagram)[ /](\\d+)\\.(\\d+)' },
  { regex: '\\b(musical_ly|trill|TikTok)[_ /](?:(\\d{1,3})\\.)?', family_replacement: 'TikTok' },
  { regex: '\\b(aweme)[_/](?:(\\d{1,3})\\.)?', family_replacement: 'Douyin' },
  { regex: '\\b(WA4A|WAiOS)/(\\d+)', family_replacement: 'WhatsApp' },
  { regex: '\\b(Telegram)-(?:Android|iOS)/(\\d+)' },
  { regex: '\\b(MicroMessenger)/(\\d+)', family_replacement: 'WeChat' },
  { regex: ' (QQ)/(\\d+)\\.' },
];

let rules: readonly (Rule & { readonly pattern: RegExp })[] | undefined;

function readRules(): NonNullable<typeof rules> {
  const text = readFileSync(new URL(import.meta.resolve('uap-core/regexes.yaml')), 'utf8');
  // The sections after the first are four fifths of the file.
  const { user_agent_parsers } = parse(text.split('\nos_parsers:')[0]!) as { user_agent_parsers: Rule[] };
  // This rule has a bracket in the wrong place, and takes any app with "android" in its name for Phantom.
  const sound = user_agent_parsers.filter(({ family_replacement }) => family_replacement !== 'Phantom');
  return [...laterRules, ...sound].map((rule) => ({
    ...rule,
    pattern: new RegExp(rule.regex, rule.regex_flag),
  }));
}

/** The product that the first matching rule names. */
export function productByRules(text: string): Product | undefined {
  for (const { pattern, family_replacement, v1_replacement } of (rules ??= readRules())) {
    const match = pattern.exec(text);
    if (!match) continue;
    const [, name = '', major, minor] = match;
    return {
      family: family_replacement?.replace('$1', () => name) ?? name,
      version: v1_replacement ?? (major && minor ? `${major}.${minor}` : major),
    };
  }
  return undefined;
}
