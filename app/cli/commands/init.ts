import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { writeAtomically } from '../../../infra/files.ts';
import { freePort, isFree } from '../../../infra/process/ports.ts';
import { hostname, httpUrl } from '../../../model/config/fields.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { printable } from '../../../model/text.ts';
import { type Cli, parsedAs, type RegisterCommand } from '../../context.ts';
import { shellWord } from '../../../infra/shell.ts';

const loopback = '127.0.0.1';
const usualOrFree = async (port: number): Promise<number> =>
  (await isFree({ host: loopback, port })) ? port : freePort();

function requireNew(paths: readonly string[]): void {
  const taken = paths.find((path) => existsSync(path));
  if (taken) {
    throw new InputError(`${taken} exists, and init overwrites nothing`, 'Use --config OTHER-FOLDER/firstflight.yaml.');
  }
}

async function initForEnvoy(
  cli: Cli,
  given: string,
  wanted: string | undefined,
  options: { json?: boolean },
): Promise<void> {
  const [{ planForEnvoy }, { attachedTemplate }] = await Promise.all([
    import('../../init/envoy.ts'),
    import('../../init/template.ts'),
  ]);
  const file = cli.configFile;
  const home = resolve(dirname(file));
  requireNew([file]);
  const plan = await planForEnvoy(given, home, wanted);
  const text = attachedTemplate(plan, home, `${loopback}:${await usualOrFree(8080)}`);
  const config = parseConfig(text, file);
  mkdirSync(home, { recursive: true });
  for (const [path, content] of plan.files) writeAtomically(path, content);
  writeFileSync(file, text, { flag: 'wx' });

  const { certificates, notes } = plan;
  const near = (name: string): string => shellWord(relative('.', certificates[name]!.chain));
  const sites = plan.sites.map(({ isLab, ...site }) => ({ ...site, added: site.added ?? null, is_lab: isLab }));
  cli.result(options, { config: config.file, certificates, sites, notes }, () =>
    [
      `Wrote ${file}, with treatment at 0%, for:`,
      ...sites.flatMap(({ names, place, present, added, is_lab }) => [
        `  ${names.join(', ')} in ${place}`,
        `    control serves ${present.map(near).join(' and ')}, as today`,
        ...(added
          ? [`    treatment adds ${near(added)}${is_lab ? ', a lab certificate that no visitor trusts' : ''}`]
          : []),
      ]),
      ...notes.map((note) => `Note: ${note}`),
      '',
      'Next:',
      `  ${cli.suggest('attach --out envoy.attached.yaml', file)}`,
    ]
      .map(printable)
      .join('\n'),
  );
}

async function initForGateway(
  cli: Cli,
  given: string,
  wanted: string | undefined,
  options: { json?: boolean },
): Promise<void> {
  const [{ planForGateway }, { gatewayTemplate }] = await Promise.all([
    import('../../init/gateway.ts'),
    import('../../init/template.ts'),
  ]);
  const file = cli.configFile;
  const home = resolve(dirname(file));
  requireNew([file]);
  const plan = planForGateway(given, wanted);
  const text = gatewayTemplate(plan, home);
  const config = parseConfig(text, file);
  mkdirSync(home, { recursive: true });
  writeFileSync(file, text, { flag: 'wx' });
  const { hostname, listeners, present, added, notes } = plan;
  cli.result(options, { config: config.file, hostname, listeners, present, added, notes }, () =>
    [
      `Wrote ${file}, with treatment at 0%, for:`,
      ...listeners.map((place) => `  ${hostname} in ${place}`),
      `    control serves the Secret ${present}, as today, which is taken to be RSA`,
      `    treatment adds the Secret ${added}, which is yours to create or to rename`,
      ...notes.map((note) => `Note: ${note}`),
      '',
      'Next:',
      `  ${cli.suggest('attach --out firstflight-resources/ --image REGISTRY/firstflight', file)}`,
    ]
      .map(printable)
      .join('\n'),
  );
}

export default ((program, cli) => {
  program
    .command('init')
    .description(
      'Writes a commented config, and lab RSA and ECDSA chains beside it, that work as they are. With --envoy or --gateway, writes one for what you serve already. Overwrites nothing.',
    )
    .option(
      '--hostname <name>',
      'the name that visitors use; with --envoy or --gateway, the only one to take',
      parsedAs('a host name such as shop.example.com', (text) => hostname.safeParse(text).data),
      'localhost',
    )
    .option(
      '--upstream <url>',
      'the site behind the edge, or demo for the test site',
      parsedAs('an http:// or https:// URL, or demo', (text) =>
        text === 'demo' ? text : httpUrl.safeParse(text).data,
      ),
      'demo',
    )
    .addOption(new Option('--envoy <file>', 'the config of an Envoy that you run already').conflicts('upstream'))
    .addOption(
      new Option(
        '--gateway <file>',
        "your Envoy Gateway's GatewayClass, Gateway and EnvoyProxy, as kubectl prints them",
      ).conflicts(['upstream', 'envoy']),
    )
    .option('--json', 'print JSON')
    .action(
      async (
        options: { hostname: string; upstream: string; envoy?: string; gateway?: string; json?: boolean },
        command: Command,
      ) => {
        const wanted = command.getOptionValueSource('hostname') === 'default' ? undefined : options.hostname;
        if (options.envoy !== undefined) return initForEnvoy(cli, options.envoy, wanted, options);
        if (options.gateway !== undefined) return initForGateway(cli, options.gateway, wanted, options);
        const { configTemplate } = await import('../../init/template.ts');
        const { describeLabChain, issueLabChains, labChainNames } = await import('../../init/lab.ts');
        const file = cli.configFile;
        const dir = dirname(file);
        requireNew([file, ...labChainNames.map((name) => join(dir, name))]);

        const [port, webPort] = [await usualOrFree(8443), await usualOrFree(8080)];
        const text = configTemplate({ ...options, edge: `${loopback}:${port}`, web: `${loopback}:${webPort}` });
        const config = parseConfig(text, file);
        mkdirSync(dir, { recursive: true });
        const { rsa, ecdsa } = await issueLabChains(dir, [
          ...new Set([options.hostname, 'localhost', loopback, '::1']),
        ]);
        writeFileSync(file, text, { flag: 'wx' });

        const near = (path: string): string => shellWord(relative('.', path));
        const curl = `curl --cacert <(cat ${near(rsa.files.root)} ${near(ecdsa.files.root)}) https://localhost:${port}/`;
        cli.result(options, { config: config.file, certificates: { rsa: rsa.files, ecdsa: ecdsa.files } }, () =>
          [
            `Wrote ${file}, and lab chains for ${options.hostname}:`,
            ...[rsa, ecdsa].map((lab) => `  ${near(lab.files.chain)}: ${describeLabChain(lab)}`),
            '',
            'Next:',
            `  ${cli.suggest('up', file)}`,
            `  ${curl}`,
          ].join('\n'),
        );
      },
    );
}) satisfies RegisterCommand;
