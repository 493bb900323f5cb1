import { shellWord } from '../../../infra/shell.ts';
import { printable } from '../../../model/text.ts';
import type { DetachOptions, DetachResult } from '../../../proxy/run/detach/detach.ts';
import type { GatewayDetached } from '../../gateway/detach.ts';
import type { Cli, RegisterCommand } from '../../context.ts';

function describe(cli: Cli, result: DetachResult): string {
  const { arm, out, files, workdir, envoy, handshakes, difference, renewals, warnings } = result;
  const isOwnEdge = difference === null;
  const start = `  ${isOwnEdge || workdir === process.cwd() ? '' : `cd ${shellWord(workdir)} && `}envoy -c ${shellWord(out)}`;
  return [
    ...(difference ? difference.split(/\r?\n/) : []),
    ...(difference === '' ? [`Your own config serves what ${arm} does, so this is a copy of it.`] : []),
    `Wrote ${files.toReversed().join(', ')}. Envoy ${envoy.version} (${envoy.binary}) served what ${arm} serves, in ${handshakes} handshakes.`,
    '',
    ...renewals,
    ...warnings.map((warning) => `Warning: ${warning}`),
    '',
    isOwnEdge
      ? 'Next, start it beside the edge, whose port it shares:'
      : 'Next, restart Envoy on it; a hot restart will do:',
    start,
    `Then keep the result with ${cli.suggest('report')}, and stop up. Envoy needs none of firstflight's files.`,
  ]
    .map(printable)
    .join('\n');
}

function describeGateway(cli: Cli, { arm, out, changes, commands, warnings }: GatewayDetached): string {
  return [
    changes.length > 0
      ? `Wrote ${out}, which serves what ${arm} serves:`
      : `Wrote ${out}. Your own Gateway has the certificates of ${arm}, so this is a copy of it.`,
    ...changes.map((change) => `  ${change}`),
    ...warnings.map((warning) => `Warning: ${warning}`),
    '',
    'Keep that file with your manifests. Next, make the change in the cluster. The pods then restart one by one:',
    ...commands.map((command, index) => `  ${command}${index < commands.length - 1 ? ' &&' : ''}`),
    `The store stays. Keep the result with ${cli.suggest('report')} before you delete it.`,
  ]
    .map(printable)
    .join('\n');
}

export default ((program, cli) => {
  program
    .command('detach')
    .description(
      "Writes your own Envoy config, changed to serve what one arm serves, and tries it with real handshakes. The input is never changed. For firstflight's own edge, it writes the plain config. With edge.gateway, it writes your Gateway.",
    )
    .requiredOption('--keep <arm>', 'the arm to serve to everyone; control is the way back out')
    .requiredOption('--out <file>', 'the config to write')
    .option(
      '--force',
      'write it although clients depend on firstflight, a certificate fails its check, or the file exists',
    )
    .option('--json', 'print the result as JSON')
    .action(async (options: DetachOptions & { json?: boolean }) => {
      const config = cli.config();
      if (config.edge.gateway !== undefined) {
        const written = await (await import('../../gateway/detach.ts')).detachFromGateway(config, cli, options);
        return cli.result(options, written, () => describeGateway(cli, written));
      }
      const { detach } = await import('../../../proxy/run/detach/detach.ts');
      const result = await detach(config, cli, options);
      cli.result(options, result, () => describe(cli, result));
    });
}) satisfies RegisterCommand;
