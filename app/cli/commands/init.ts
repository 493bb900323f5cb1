import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { freePort, isFree } from '../../../infra/process/ports.ts';
import { hostname, httpUrl } from '../../../model/config/fields.ts';
import { parseConfig } from '../../../model/config/index.ts';
import { InputError } from '../../../model/errors.ts';
import { configTemplate } from '../../init/template.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';
import { shellWord } from '../../../infra/shell.ts';

const loopback = '127.0.0.1';
const usualOrFree = async (port: number): Promise<number> =>
  (await isFree({ host: loopback, port })) ? port : freePort();

export default ((program, cli) => {
  program
    .command('init')
    .summary('write a config and lab certificates')
    .description(
      'Writes a commented config, and lab RSA and ECDSA chains beside it, that work as they are. Overwrites nothing.',
    )
    .option(
      '--hostname <name>',
      'the name that visitors use',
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
    .option('--json', 'print JSON')
    .action(async (options: { hostname: string; upstream: string; json?: boolean }) => {
      const { describeLabChain, issueLabChains, labChainNames } = await import('../../init/lab.ts');
      const file = cli.configFile;
      const dir = dirname(file);
      const taken = [file, ...labChainNames.map((name) => join(dir, name))].find((path) => existsSync(path));
      if (taken)
        throw new InputError(
          `${taken} exists, and init overwrites nothing`,
          'Use --config OTHER-FOLDER/firstflight.yaml.',
        );

      const [port, webPort] = [await usualOrFree(8443), await usualOrFree(8080)];
      const text = configTemplate({ ...options, edge: `${loopback}:${port}`, web: `${loopback}:${webPort}` });
      const config = parseConfig(text, file);
      mkdirSync(dir, { recursive: true });
      const { rsa, ecdsa } = await issueLabChains(dir, [...new Set([options.hostname, 'localhost', loopback, '::1'])]);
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
    });
}) satisfies RegisterCommand;
