import { Option } from 'commander';
import type { DemoOptions } from '../../demo/run.ts';
import type { RegisterCommand } from '../../context.ts';

export default ((program, cli) => {
  program
    .command('demo')
    .description(
      'Installs what is missing, issues lab certificates, starts Envoy, the collector and ClickHouse, sends real ' +
        'browsers and simulated visitors through both arms, and compares them. All traffic stays on this machine.',
    )
    .addOption(
      new Option(
        '--scenario <name>',
        'in place of the browsers, watch an automatic rollout succeed or back out',
      ).choices(['healthy', 'broken-client']),
    )
    .option('--dir <folder>', "where to keep the demo's config, data and report", 'firstflight-demo')
    .option('--keep', 'keep the stack and its dashboard running afterwards, until Ctrl-C')
    .option('--json', 'print JSON')
    .action(async (options: DemoOptions) => {
      const { runDemo } = await import('../../demo/run.ts');
      if (!(await runDemo(cli, options))) process.exitCode = 1;
    });
}) satisfies RegisterCommand;
