import { existsSync } from 'node:fs';
import { loadGenerator } from '../../../infra/tools/bench.ts';
import {
  certutil,
  chromium,
  clickhouse,
  collector,
  edgeModule,
  envoy,
  firefox,
  openssl,
} from '../../../infra/tools/catalog.ts';
import { readStatus } from '../../../infra/host/status.ts';
import { linkTool } from '../../../infra/tools/links.ts';
import type { Tool } from '../../../infra/tools/toolbox.ts';
import { messageOf, UserError } from '../../../model/errors.ts';
import { defaultConfigFile } from '../../../model/layout.ts';
import { linkObstacle } from '../../../probes/link/open.ts';
import { deliveryWarnings, describeDelivery } from '../../../store/delivery.ts';
import { examineStore } from '../../../store/examine.ts';
import type { Cli, RegisterCommand } from '../../context.ts';
import { formatTable } from '../../../infra/table.ts';

interface Finding {
  readonly name: string;
  readonly needed_for: string;
  /** `installable` installs itself at first use; `missing` and `wrong` need the user. */
  readonly state: 'ok' | 'installable' | 'missing' | 'wrong';
  readonly path: string | null;
  readonly fix: string | null;
}

const tools: [Tool, string][] = [
  [envoy, 'the edge'],
  [edgeModule, 'the split and the records'],
  [collector, 'shipping records'],
  [clickhouse, 'the embedded store'],
  [chromium, 'probes'],
  [firefox, 'probes in Firefox'],
  [certutil, 'probes that trust lab roots'],
  [linkTool, 'emulated networks'],
  [loadGenerator, 'bench'],
  [openssl, 'bench primitives'],
];

const explain = (error: unknown): string =>
  [messageOf(error), error instanceof UserError && error.hint].filter(Boolean).join('\n');

async function examine(cli: Cli, tool: Tool, needed_for: string, install: boolean): Promise<Finding> {
  const finding = { name: tool.name, needed_for, path: null };
  try {
    const path = await (install ? cli.toolbox.ensure(tool) : cli.toolbox.find(tool));
    if (path !== undefined) return { ...finding, state: 'ok', path, fix: null };
    const obstacle = await tool.obstacle(cli.toolbox);
    if (obstacle) return { ...finding, state: 'missing', fix: `${obstacle}\nOr set ${tool.setting} to your own copy.` };
    return { ...finding, state: 'installable', fix: `${cli.invocation} doctor --install` };
  } catch (error) {
    return { ...finding, state: 'wrong', fix: explain(error) };
  }
}

async function examineNamespaces(cli: Cli): Promise<Finding> {
  const fix = (await linkObstacle(cli.toolbox)) ?? null;
  return { name: 'namespaces', needed_for: 'emulated networks', state: fix ? 'missing' : 'ok', path: null, fix };
}

function examineConfig(cli: Cli): Finding[] {
  if (cli.configFile === defaultConfigFile && !existsSync(defaultConfigFile)) return [];
  const finding = { name: 'config', needed_for: 'up', path: cli.configFile };
  try {
    cli.partialConfig();
    return [{ ...finding, state: 'ok', fix: null }];
  } catch (error) {
    return [{ ...finding, state: 'wrong', fix: explain(error) }];
  }
}

/** An embedded store is examined only while it runs. */
async function examineRecords(cli: Cli): Promise<Finding[]> {
  const config = cli.partialConfig();
  if (config.store.url === undefined && !(await readStatus(config))?.store) return [];
  const finding = { name: 'store', needed_for: 'taking and reading records', path: config.store.url ?? null };
  try {
    const delivery = await examineStore(config, cli.env);
    if (!delivery) return [{ ...finding, state: 'installable', fix: `${cli.invocation} up --only store` }];
    const fix = deliveryWarnings(delivery)[0] ?? null;
    return [{ ...finding, needed_for: `records: ${describeDelivery(delivery)}`, state: fix ? 'missing' : 'ok', fix }];
  } catch (error) {
    return [{ ...finding, state: 'wrong', fix: explain(error) }];
  }
}

export default ((program, cli) => {
  program
    .command('doctor')
    .description(
      'Lists each tool that firstflight uses and checks the config and the store. Exits 1 if something needs your help.',
    )
    .option('--install', 'install what is missing now, instead of at its first use')
    .option('--json', 'print JSON')
    .action(async (options: { install?: boolean; json?: boolean }) => {
      const findings: Finding[] = [
        { name: 'node', needed_for: 'everything', state: 'ok', path: process.execPath, fix: null },
        ...(await Promise.all(tools.map(([tool, purpose]) => examine(cli, tool, purpose, options.install ?? false)))),
        ...examineConfig(cli),
      ];
      if (findings.some(({ name, state }) => name === 'config' && state === 'ok'))
        findings.push(...(await examineRecords(cli)));
      if (findings.some(({ name, state }) => name === linkTool.name && state === 'ok'))
        findings.push(await examineNamespaces(cli));
      const ok = findings.every(({ state }) => state === 'ok' || state === 'installable');
      const fixes = Map.groupBy(
        findings.filter(({ fix }) => fix),
        ({ fix }) => fix,
      );
      cli.result(options, { ok, cache: cli.toolbox.cacheDir, tools: findings }, () =>
        [
          formatTable(
            ['part', 'state', 'needed for', 'path'],
            findings.map(({ name, state, needed_for, path }) => [name, state, needed_for, path]),
          ),
          ...[...fixes].map(([fix, group]) => `\n${group.map(({ name }) => name).join(', ')}: ${fix}`),
        ].join('\n'),
      );
      if (!ok) process.exitCode = 1;
    });
}) satisfies RegisterCommand;
