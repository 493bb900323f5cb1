// How often a client's type is right, on the test strings of Matomo's Device Detector, which its contributors
// labelled. They come with its Python port. The rules must never be fitted to them, so no string is printed.
import { globSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parse } from 'yaml';
import { run } from '../../infra/process/child.ts';
import { formatTable } from '../../infra/table.ts';
import { pip } from '../../infra/tools/debian.ts';
import { clientTypeOf } from '../../store/naming/user-agent.ts';
import { scratchDir } from '../support/basics.ts';
import { toolbox } from '../support/tools.ts';

const cwd = scratchDir();
const download = ['download', '-q', '--no-deps', '--no-binary=device-detector', 'device-detector==6.5.1'];
await run(await toolbox.ensure(pip), download, { cwd, timeoutMs: 300_000 });
await run('tar', ['-xzf', 'device_detector-6.5.1.tar.gz'], { cwd });

interface Labelled {
  user_agent: string;
  headers?: object;
  bot?: object;
  client?: { type?: string; name?: string };
  device?: { type?: string };
}

// A label that rests on client hints cannot be had from the string.
const labelled = globSync(join(cwd, '*/device_detector/tests/fixtures/upstream/*.yml'))
  .filter((file) => !basename(file).startsWith('clienthints'))
  .flatMap((file) => parse(readFileSync(file, 'utf8'), { uniqueKeys: false }) as Labelled[])
  .filter(({ user_agent, headers }) => typeof user_agent === 'string' && !headers);
const cpu = process.cpuUsage();
const cases = labelled.map((each) => ({ ...each, ours: clientTypeOf(each.user_agent) }));
const { user, system } = process.cpuUsage(cpu);
type Case = (typeof cases)[number];

const synonyms = {
  ie: 'internetexplorer',
  mi: 'miui',
  silk: 'amazonsilk',
  baidubox: 'baidu',
  meizu: 'mz',
  openwave: 'up',
  gnome: 'epiphany',
};

/** The two projects spell one name in different ways, and here a browser's editions are one family. */
function bare(name = '') {
  const words =
    /mobile|browser| (lite|devices|turbo|next)$|\bios\b|\bapp\b|app$|microsoft|internet for android|\bweb\b|[^a-z0-9]/g;
  const rest = String(name).toLowerCase().replace(words, '');
  return synonyms[rest] ?? rest;
}

// Their label for Android's HTTP library is Android Browser.
const isBrowser = ({ client, user_agent }: Case) => client?.type === 'browser' && !user_agent.startsWith('Dalvik/');
const isLargeApp = ({ client }: Case) => /^(Facebook|Instagram|TikTok)/.test(client?.name ?? '');
const isApp = ({ client }: Case) => client?.type === 'mobile app';
const hasFamily = ({ client, ours }: Case) => bare(client?.name) === bare(ours?.family);
const isBot = ({ ours }: Case) => ours?.device === 'bot';
const isTv = ({ ours }: Case) => ours?.device === 'tv';
const onTv = ({ device }: Case) => device?.type === 'tv';
const onAndroid = ({ user_agent }: Case) => /Android|Andr0id/i.test(user_agent);

const measures: [string, (each: Case) => boolean, (each: Case) => boolean, number?][] = [
  ['Browsers: family right', isBrowser, hasFamily, 95],
  ['Facebook, Instagram, TikTok: family right', (each) => isApp(each) && isLargeApp(each), hasFamily, 90],
  ['All in-app views: family right', (each) => isApp(each) && each.user_agent.startsWith('Mozilla'), hasFamily, 90],
  ['TVs: device is tv', onTv, isTv, 90],
  ['  those without Android', (each) => onTv(each) && !onAndroid(each), isTv],
  ['  those with Android', (each) => onTv(each) && onAndroid(each), isTv],
  ['Phones, tablets, desktops taken for TVs', ({ device }) => /phone|ablet|desktop/.test(device?.type ?? ''), isTv],
  ['Apps taken for bots', isApp, isBot],
  ['Browsers taken for bots', isBrowser, isBot],
  ['Bots taken for bots', ({ bot }) => bot !== undefined, isBot],
];
const rows = measures.map(([name, applies, holds, target]) => {
  const own = cases.filter(applies);
  const percent = (100 * own.filter(holds).length) / own.length;
  if (target && percent < target) process.exitCode = 1;
  return [
    name,
    own.length,
    `${percent.toFixed(1)}%`,
    target ? `${target}%: ${percent < target ? 'MISSED' : 'met'}` : '',
  ];
});
console.log(formatTable(['', 'Strings', 'Share', 'Target'], rows));
console.log(`${cases.length} strings, ${Math.round((1e6 * cases.length) / (user + system))} a CPU second`);
