// The options of `bench`.
import { type Command, Option } from 'commander';
import { parseDuration, parsePercent, parseSize } from '../../../model/config/fields.ts';
import { oldGroups } from '../../../bench/choices.ts';
import { parsedAs, positiveInteger } from '../../context.ts';
import { oneOf, several } from '../options.ts';

export interface CommonOptions {
  readonly quick?: boolean;
  readonly rounds?: number;
  readonly duration?: number;
  readonly out?: string;
  readonly json?: boolean;
}

export interface WorkloadOptions {
  readonly pageSize?: readonly number[];
  readonly reuse?: readonly number[];
  readonly method?: 'GET' | 'HEAD';
  readonly concurrency?: number;
}

const groupNames = ['X25519', 'X25519MLKEM768', 'P-256', 'P-384', 'P-521', ...oldGroups];
export const primitiveKeys = [
  ...[1024, 1536, 2048, 3072, 4096].map((bits) => `RSA-${bits}`),
  ...[...oldGroups, 'P-256', 'P-384', 'P-521', 'X25519', 'Ed25519', 'ML-DSA-44', 'ML-DSA-65', 'ML-KEM-768'],
];
/** The largest page that the test site serves. */
const largestPage = 16 * 1024 * 1024;

export const upTo = (most: number, least = 1): ((text: string) => number) =>
  parsedAs(`a whole number from ${least} to ${most}`, (text) =>
    /^\d+$/.test(text) && Number(text) >= least && Number(text) <= most ? Number(text) : undefined,
  );

export const rate = parsedAs('a number of connections a second, from 0.1 to 100000000', (text) => {
  const value = /^\d+(\.\d+)?(\/s)?$/.test(text) ? parseFloat(text) : 0;
  return value >= 0.1 && value <= 1e8 ? value : undefined;
});

/** `0.66` is refused: it could mean 66% or 0.66%, and either guess gives a plausible figure. */
export const shareOption = parsedAs(
  'a percentage from 0 to 100, such as 66 or 87.5 (below 1, write the % sign)',
  (text) => {
    const value = parsePercent(text);
    const isAmbiguous = value !== undefined && value > 0 && value < 1 && !text.includes('%');
    return value === undefined || isAmbiguous ? undefined : Math.round(value * 100) / 10_000;
  },
);

const pageSize = parsedAs('a size such as 0, 30kB or 200KiB, up to 16MiB', (text) => {
  const bytes = parseSize(/^\d+$/.test(text) ? `${text}B` : text.replace(/[km]$/i, '$&B'));
  return bytes !== undefined && bytes <= largestPage ? bytes : undefined;
});

const runLength = parsedAs('a duration from 10ms to 10m, such as 2s', (text) => {
  const ms = parseDuration(text);
  return ms !== undefined && ms >= 10 && ms <= 600_000 ? ms : undefined;
});

const httpsUrl = parsedAs('an https:// URL with no password', (text) => {
  const url = URL.parse(text);
  return url?.protocol === 'https:' && !url.username && !url.password ? url : undefined;
});

export const serverOption = (description: string): Option =>
  new Option('--server <name>', description).argParser(oneOf(['edge', 'apache']));

export function withCommonOptions(command: Command, usual = { rounds: 5, duration: '2s' }): Command {
  return command
    .option('--quick', 'short runs, with wider intervals')
    .option('--rounds <n>', `how often each case is run (default: ${usual.rounds}, or 4 with --quick)`, upTo(100))
    .option('--duration <time>', `the length of one run (default: ${usual.duration}, or 250ms with --quick)`, runLength)
    .option('--out <file>', 'also write an HTML report with charts')
    .option('--json', 'print the result as JSON');
}

export function withChoices(command: Command): Command {
  return command
    .option(
      '--key <names>',
      "key types or the config's certificates (default: the config's, else RSA-2048,ECDSA-P256)",
      several(String),
    )
    .addOption(serverOption('edge or apache (default: edge, unless it refuses a key)').conflicts('target'))
    .option('--target <url>', 'measure this server instead; --key is then rsa, ecdsa, ed25519 or ml-dsa', httpsUrl)
    .option('--server-pid <pids>', "the target's processes on this machine, for its CPU time", several(positiveInteger))
    .option('--tls <version>', '1.0, 1.2 or 1.3 (default: 1.3 where the keys allow)', oneOf(['1.0', '1.2', '1.3']))
    .option(
      '--group <names>',
      'key exchange, such as P-256 or X25519MLKEM768 (default: X25519)',
      several(oneOf(groupNames)),
    )
    .option('--cipher <name>', 'one cipher suite, by its IANA name')
    .option('--verify', 'have the client verify the chain')
    .option('--ca <file>', 'the roots to verify it against; implies --verify');
}

export function withWorkload(
  command: Command,
  defaults: { pageSize: string; reuse: string; concurrency: number },
): Command {
  const sizes = new Option('--page-size <sizes>', `page sizes (default: ${defaults.pageSize})`);
  return command
    .addOption(sizes.argParser(several(pageSize)).conflicts('target'))
    .option(
      '--reuse <percents>',
      `shares of connections that resume (default: ${defaults.reuse})`,
      several(shareOption),
    )
    .option('--method <name>', 'GET or HEAD (default: GET)', oneOf(['GET', 'HEAD']))
    .option('--concurrency <n>', `the most connections open at once (default: ${defaults.concurrency})`, upTo(10_000));
}
