import { existsSync } from 'node:fs';
import { isIP } from 'node:net';
import { resolve } from 'node:path';
import { Option } from 'commander';
import { type KeyType, keyTypes, parseKeyType, servedAlgorithm } from '../../../certs/key-types.ts';
import { isFatal, type Problem } from '../../../certs/problem.ts';
import type { Bundle } from '../../../certs/read.ts';
import type { ArmDifference } from '../../../model/arm-difference.ts';
import { hostname } from '../../../model/config/fields.ts';
import { InputError } from '../../../model/errors.ts';
import { printable } from '../../../model/text.ts';
import { type Cli, parsedAs, positiveInteger, type RegisterCommand } from '../../context.ts';
import { several } from '../options.ts';
import { formatTable } from '../../../infra/table.ts';

interface IssueOptions {
  hostname?: string[];
  key?: KeyType[];
  intermediateKey?: KeyType;
  rootKey?: KeyType;
  days: number;
  out: string;
  force?: boolean;
  json?: boolean;
}

interface CheckOptions {
  hostname?: string[];
  intermediates?: string;
  root?: string;
  passwordFile?: string;
  passwordEnv?: string;
  json?: boolean;
}

const keyType = parsedAs(`one of ${keyTypes.join(', ')}`, parseKeyType);
const hostOrAddress = parsedAs('a host name or an IP address', (text) =>
  isIP(text) ? text : hostname.safeParse(text).data,
);

export default ((program, cli) => {
  const certs = program.command('certs').description('issue lab certificates, or check real ones');
  certs
    .command('issue')
    .description('issue lab chains of a root, an intermediate and a leaf')
    .option('--hostname <names>', "names to cover (default: the config's, else localhost)", several(hostOrAddress))
    .option('--key <types>', "the leaf's key; a chain for each (default: RSA-2048,ECDSA-P256)", several(keyType))
    .option('--intermediate-key <type>', "the intermediate's key (default: the leaf's)", keyType)
    .option('--root-key <type>', "the root's key (default: the intermediate's)", keyType)
    .option('--days <n>', "the leaf's lifetime", positiveInteger, 90)
    .option('--out <dir>', 'each chain goes into a folder here, named after its key', 'lab-certs')
    .option('--force', 'replace files that are already there')
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      `\nKey types: ${keyTypes.join(', ')}.\n\nExample:\n  firstflight certs issue --hostname shop.example.com --key p256 --root-key p384`,
    )
    .action((options: IssueOptions) => issue(cli, options));
  certs
    .command('check')
    .description("check the config's certificates, or the named files")
    .argument('[chain]', 'a PEM, DER, PKCS#7 or PKCS#12 file, or a certbot, acme.sh or cert-manager folder')
    .argument('[key]', "the private key (default: in the chain's file or folder)")
    .option('--hostname <names>', 'names that the certificate must cover', several(hostOrAddress))
    .option('--intermediates <file>', 'intermediates that are not in the chain file')
    .option('--root <file>', 'the root of a private authority')
    .option('--password-file <file>', 'a file whose first line opens the key')
    .addOption(new Option('--password-env <variable>', 'a variable that opens the key').conflicts('passwordFile'))
    .option('--json', 'print the result as JSON')
    .addHelpText('after', '\nExits 0 if all is fit to serve, 1 if a check failed, 2 if a file cannot be read.')
    .action((chain: string | undefined, key: string | undefined, options: CheckOptions) =>
      check(cli, chain, key, options),
    );
}) satisfies RegisterCommand;

async function issue(cli: Cli, options: IssueOptions): Promise<void> {
  const { issueChain, maxDays } = await import('../../../certs/issue.ts');
  const { chainFilesIn, writeChain } = await import('../../../certs/write.ts');
  if (options.days > maxDays) throw new InputError(`--days must be ${maxDays} at most`);
  const names = options.hostname ?? configuredNames(cli);
  const leaves = options.key ?? ['RSA-2048', 'ECDSA-P256'];
  const dirOf = (leaf: KeyType): string => resolve(options.out, leaf.toLowerCase());
  const taken = leaves.flatMap((leaf) => Object.values(chainFilesIn(dirOf(leaf))) as string[]).find(existsSync);
  if (taken && !options.force) {
    throw new InputError(`${taken} already exists`, 'Choose another folder with --out, or replace it with --force.');
  }
  const { intermediateKey: intermediate, rootKey: root, days } = options;
  const issued = await Promise.all(leaves.map((leaf) => issueChain({ names, leaf, intermediate, root, days })));
  const chains = issued.map((chain) => {
    const files = writeChain(dirOf(chain.keyType), chain);
    return {
      key_type: chain.keyType,
      intermediate_key_type: chain.authority.intermediate.keyType,
      root_key_type: chain.authority.rootType,
      names,
      chain_bytes: chain.chainBytes,
      not_after: chain.notAfter.toISOString(),
      chain_file: files.chain,
      key_file: files.key,
      root_file: files.root,
    };
  });
  const table = formatTable(
    ['leaf', 'intermediate', 'root', 'bytes sent', 'expires', 'folder'],
    chains.map((chain) => [
      chain.key_type,
      chain.intermediate_key_type,
      chain.root_key_type,
      chain.chain_bytes,
      chain.not_after.slice(0, 10),
      dirOf(chain.key_type),
    ]),
  );
  const refused = leaves.filter((leaf) => !servedAlgorithm(leaf));
  cli.result(options, { chains }, () =>
    [
      `Issued for ${names.join(', ')}:\n\n${table}\n`,
      'Each folder has fullchain.pem, privkey.pem and root.pem. Only clients that are given root.pem trust a lab chain.',
      ...(refused.length > 0 ? [`Envoy refuses ${refused.join(' and ')} keys, so the edge cannot serve those.`] : []),
      `Next: name a folder as a certificate's chain in the config, then run ${cli.invocation} certs check`,
    ].join('\n'),
  );
}

function configuredNames(cli: Cli): string[] {
  const config = cli.partialConfig();
  return config.hostname ? [config.hostname, ...config.aliases] : ['localhost', '127.0.0.1', '::1'];
}

async function check(
  cli: Cli,
  chain: string | undefined,
  key: string | undefined,
  options: CheckOptions,
): Promise<void> {
  const { summarise } = await import('../../../certs/summary.ts');
  const { describeProblem } = await import('../../../certs/problem.ts');
  const { listNames } = await import('../../../certs/check.ts');
  const { bundles, problems, differences } = await (chain === undefined
    ? inspectConfig(cli, options)
    : inspectFiles(cli, chain, key, options));
  const certificates = [...bundles].map(([name, bundle]) => ({ name, ...summarise(bundle) }));
  const ok = problems.every(({ severity }) => severity === 'warning');
  const table = formatTable(
    ['certificate', 'key', 'bytes sent', 'expires', 'issuer', 'names'],
    certificates.map((one) => [
      one.name,
      one.key_type,
      one.chain_bytes,
      one.not_after.slice(0, 10),
      one.issuer,
      listNames(one.names),
    ]),
  );
  const listed = problems.map((one) => ({ ...one, hint: one.hint ?? null }));
  cli.result(options, { ok, certificates, problems: listed, differences }, () =>
    [
      ...(certificates.length > 0 ? [table, ''] : []),
      ...(differences ?? []).map(({ summary }) => printable(summary)),
      ...problems.map((problem) => printable(`${problem.severity}: ${describeProblem(problem)}`)),
      ...(ok ? [problems.length > 0 ? 'No errors.' : 'No problems found.'] : []),
    ].join('\n'),
  );
  if (!ok) process.exitCode = problems.some(({ code }) => code === 'unreadable') ? 2 : 1;
}

type Findings = { bundles: Map<string, Bundle>; problems: Problem[]; differences?: ArmDifference[] };

async function inspectConfig(cli: Cli, options: CheckOptions): Promise<Findings> {
  const { inspectPlan } = await import('../../../certs/check-config.ts');
  if (options.intermediates ?? options.root ?? options.passwordFile ?? options.passwordEnv) {
    throw new InputError(
      '--intermediates, --root, --password-file and --password-env need a CHAIN',
      "For the config's certificates, set the keys of the same names there.",
    );
  }
  const config = cli.config();
  const plan = { ...config, aliases: [...config.aliases, ...(options.hostname ?? [])] };
  const { bundles, problems } = inspectPlan(plan, Object.keys(config.certificates), cli.env, new Date());
  const { checkRsaNeed } = await import('../rsa-need.ts');
  const { differencesFromControl } = await import('../../../proxy/run/arms/difference.ts');
  const differences = problems.some(isFatal) ? [] : await differencesFromControl(config, cli);
  return { bundles, problems: [...problems, ...(await checkRsaNeed(cli, config, bundles))], differences };
}

async function inspectFiles(
  cli: Cli,
  chain: string,
  key: string | undefined,
  options: CheckOptions,
): Promise<Findings> {
  const { inspect } = await import('../../../certs/check-config.ts');
  const { intermediates, root, passwordFile, passwordEnv } = options;
  const source = { chain, key, intermediates, root, password_file: passwordFile, password_env: passwordEnv };
  const expectation = { hostnames: options.hostname ?? [], now: new Date(), needsKey: false };
  const { bundle, problems } = inspect(source, cli.env, expectation);
  return { bundles: new Map(bundle ? [[chain, bundle]] : []), problems };
}
