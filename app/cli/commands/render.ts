import { httpUrl, name } from '../../../model/config/fields.ts';
import type { RenderOptions } from '../../render/render.ts';
import { parsedAs, type RegisterCommand } from '../../context.ts';
import { imageOption } from '../image-option.ts';
import { formatTable } from '../../../infra/table.ts';

const region = parsedAs('a name such as eu-west', (text) => name.safeParse(text).data);
const namespace = parsedAs('up to 63 lower-case letters, digits and dashes', (text) =>
  /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text) ? text : undefined,
);
const origin = parsedAs('an http:// or https:// URL with no path', (text) => {
  const url = URL.parse(httpUrl.safeParse(text).data ?? '');
  return url && url.href === `${url.origin}/` ? url.origin : undefined;
});

const folders = [
  ['collector/', 'config for your own OpenTelemetry Collector'],
  ['clickhouse/', 'users, grants and schema'],
  ['docker/', 'Dockerfiles and their build context'],
  ['compose/', 'everything on one Docker host'],
  ['kubernetes/', 'edge, collector, web, and a probe for each region'],
  ['controllers/', 'how Argo Rollouts and Flagger ask for the verdict'],
  ['systemd/', 'units for this machine'],
];

export default ((program, cli) => {
  program
    .command('render')
    .description(
      'Writes config for your own collector and ClickHouse, with Dockerfiles, a Compose file, Kubernetes manifests and systemd units. No secret is written.',
    )
    .argument('<dir>', 'the folder to write to')
    .option(
      '--region <names>',
      'a probe agent for each; repeatable (default: probes.region)',
      (text, earlier: string[] = []) => [...new Set([...earlier, ...text.split(',').map(region)])],
    )
    .addOption(imageOption('the name of the image; the probe image adds -probe'))
    .option('--namespace <name>', 'where the Kubernetes manifests will be applied', namespace, 'default')
    .option('--upstream <url>', "the site as containers reach it (default: the config's)", origin)
    .option('--force', 'replace files that render did not write')
    .option('--json', 'print the result as JSON')
    .action(async (dir: string, options: RenderOptions & { json?: boolean }) => {
      const { render } = await import('../../render/render.ts');
      const rendered = await render(cli, cli.config(), dir, options);
      const written = folders.filter(([folder]) => rendered.files.some((file) => file.startsWith(folder!)));
      cli.result(options, rendered, () =>
        [
          `Wrote ${rendered.dir}:\n\n${formatTable(['folder', 'holds'], written)}\n`,
          ...rendered.notes.map((note) => `Note: ${note}`),
          `Next: follow ${rendered.dir}/README.md`,
        ].join('\n'),
      );
    });
}) satisfies RegisterCommand;
