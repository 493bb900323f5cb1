import { resolve } from 'node:path';
import type { RegisterCommand } from '../../context.ts';

export default ((program, cli) => {
  program
    .command('report')
    .description("write the dashboard's findings as one HTML file")
    .option('--out <file>', 'where to write it', 'firstflight-report.html')
    .option('--json', 'print the path and the decision as JSON')
    .action(async (options: { out: string; json?: boolean }) => {
      const config = cli.config();
      const file = resolve(options.out);
      const { withStore } = await import('../../../store/open.ts');
      const { writeReport } = await import('../../web/report.ts');
      const { decision } = await withStore(cli, config, 'admin', (admin) =>
        writeReport({ config, env: cli.env, admin }, file),
      );
      cli.result(options, { file, decision }, () => `Wrote ${file}. Its verdict is: ${decision}.`);
    });
}) satisfies RegisterCommand;
