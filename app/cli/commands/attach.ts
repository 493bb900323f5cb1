import { relative } from 'node:path';
import { shellWord } from '../../../infra/shell.ts';
import { formatAddress } from '../../../model/address.ts';
import type { ArmDifference } from '../../../model/arm-difference.ts';
import { InputError } from '../../../model/errors.ts';
import { printable } from '../../../model/text.ts';
import type { AttachResult } from '../../../proxy/run/attached/install.ts';
import { imageOption } from '../image-option.ts';
import type { GatewayAttached } from '../../gateway/attach.ts';
import type { Cli, RegisterCommand } from '../../context.ts';

/** What `--json` prints. */
function summarise(
  { attachment, attached, changed, envoy, handshakes, access, warnings }: AttachResult,
  shared_dir: string,
  differences: readonly ArmDifference[],
) {
  const { out } = attachment;
  const { probes, beacon } = attachment.model;
  const chains = attached.split.flatMap(({ sites }) =>
    sites.map(({ original, names, offers }) => ({
      place: original.place,
      names,
      arms: Object.fromEntries(Object.entries(offers).map(([arm, { certificates }]) => [arm, certificates])),
    })),
  );
  const additions = [
    ...Object.entries(probes).map(
      ([arm, at]) => `Added a listener on ${formatAddress(at)}, where probes reach ${arm}.`,
    ),
    ...(beacon ? ['Added the route /.well-known/firstflight/ and a cluster for the beacon.'] : []),
    "Added firstflight's module, and a listener that loads it and binds no port.",
    ...attached.additions,
  ];
  return { out, changed, envoy, shared_dir, handshakes, chains, differences, additions, access, warnings };
}

const mostChainsShown = 20;

function describe(cli: Cli, summary: ReturnType<typeof summarise>, workdir: string): string {
  const { out, changed, envoy, handshakes, chains, differences, additions, access, warnings } = summary;
  const shown = chains.slice(0, mostChainsShown).flatMap(({ place, names, arms }) => {
    const offers = Object.entries(arms).map(([arm, certificates]) => `${arm} (${certificates.join(', ')})`);
    return [`  Split ${names.join(', ')} into ${offers.join(' and ')}:`, `    ${place}`];
  });
  const enter = workdir === process.cwd() ? '' : `cd ${shellWord(workdir)} && `;
  return [
    `${changed ? `Wrote ${out}` : `${out} is up to date`}. Envoy ${envoy.version} (${envoy.binary}) served the right certificate in each arm, in ${handshakes} handshakes.`,
    ...shown,
    ...(chains.length > mostChainsShown ? [`  Split ${chains.length - mostChainsShown} more; --json lists them.`] : []),
    ...additions.map((addition) => `  ${addition}`),
    '',
    ...differences.map(({ summary }) => summary),
    access,
    ...warnings.map((warning) => `Warning: ${warning}`),
    '',
    'Next, under your own service manager:',
    `  ${enter}envoy -c ${shellWord(enter ? out : relative('.', out))}`,
    `  ${cli.suggest('up')}   # or reload, if up runs already`,
  ]
    .map(printable)
    .join('\n');
}

function describeResources({
  out,
  listeners,
  arms,
  needs,
  warnings,
  steps,
  all_control,
  way_out,
}: GatewayAttached): string {
  const offers = Object.entries(arms).map(([arm, secrets]) => `${arm} (${secrets.join(', ')})`);
  return [
    `Wrote ${out}. Its patch splits into ${offers.join(' and ')}:`,
    ...listeners.map((place) => `  ${place}`),
    '',
    'It needs the following, which attach cannot see:',
    ...needs.map((need) => `  ${need}`),
    ...warnings.map((warning) => `Warning: ${warning}`),
    '',
    'Next, in that folder and in this order:',
    ...steps.flatMap(({ title, commands }, number) => [
      `${number}. ${title}`,
      ...commands.flatMap((command) => command.split('\n')).map((line) => `     ${line}`),
    ]),
    '',
    `To put everyone on control, also with the store down: ${all_control}`,
    `To take it all off the Gateway again: ${way_out}`,
  ]
    .map(printable)
    .join('\n');
}

export default ((program, cli) => {
  program
    .command('attach')
    .description(
      'Writes the config that edge.envoy_config names, with the experiment added, and tries it with real handshakes. With edge.gateway, writes Kubernetes resources. The input is never changed.',
    )
    .requiredOption('--out <file>', 'the config to write, as YAML or JSON by its name; with edge.gateway, a folder')
    .addOption(imageOption("with edge.gateway, the name of the sidecar's image"))
    .option('--force', 'replace a file that attach did not write')
    .option('--json', 'print the result as JSON')
    .action(async (options: { out: string; force?: boolean; image: string; json?: boolean }) => {
      const config = cli.config();
      if (config.edge.gateway !== undefined) {
        const written = (await import('../../gateway/attach.ts')).attachToGateway(config, options);
        return cli.result(options, written, () => describeResources(written));
      }
      const [{ attachedPathsOf }, { attachTo }] = await Promise.all([
        import('../../../proxy/run/attached/paths.ts'),
        import('../../../proxy/run/attached/install.ts'),
      ]);
      const paths = attachedPathsOf(config);
      if (!paths) {
        throw new InputError(
          `${config.file} has no edge.envoy_config, so there is nothing to attach to`,
          `Set it in place of edge.listen and edge.upstream, or run: ${cli.invocation} init --envoy FILE`,
        );
      }
      const result = await attachTo(config, paths, cli, options);
      const { differencesFromControl } = await import('../../../proxy/run/arms/difference.ts');
      const summary = summarise(result, paths.dir, await differencesFromControl(config, cli));
      cli.result(options, summary, () => describe(cli, summary, paths.workdir));
    });
}) satisfies RegisterCommand;
