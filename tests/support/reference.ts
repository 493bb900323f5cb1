// Writes the tables of docs/reference from the definitions themselves. A name without a description is an error.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { packagePath } from '../../infra/files.ts';
import { configSchema } from '../../model/config/index.ts';
import type { Store } from '../../model/store.ts';
import { journeySchema } from '../../probes/journeys/yaml.ts';
import { metricGroups } from '../../probes/monitor/scrape.ts';
import { VisitMetrics } from '../../probes/monitor/visit-metrics.ts';
import { namedQueries } from '../../queries/named.ts';

const code = (text: string) => `\`${text}\``;
const codes = (names: string[]) => names.map(code).join(', ');
const blocks = (...parts: (string | string[])[]) => parts.flat().filter(Boolean).join('\n\n');
const sentence = (text: string) => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, '.');

/** The last cell of a row is its description. */
function table(head: string[], rows: string[][]) {
  for (const row of rows) assert.ok(row.at(-1), `${row[0]} has no description`);
  const line = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return rows.length === 0 ? '' : [head, head.map(() => '---'), ...rows].map(line).join('\n');
}

/** A zod schema and all that it wraps, from the outside in. The last is an object or a single value. */
function layersOf(schema): any[] {
  const { innerType, element, valueType, in: input, out } = schema.def;
  const inner = innerType ?? element ?? valueType ?? (input?.type === 'transform' ? out : input);
  return [schema, ...(inner ? layersOf(inner) : [])];
}

const descriptionOf = (schema): string => layersOf(schema).find((layer) => layer.description)?.description ?? '';

/** A default that the schema does not hold stands at the end of the description, as "(default: …)". */
function defaultOf(schema) {
  const value = schema.def.defaultValue;
  if (value === undefined) return schema.safeParse(undefined).success ? '' : 'required';
  if (typeof value !== 'object') return code(String(value));
  return Object.keys(value).length === 0 ? '' : code(`[${value.join(', ')}]`);
}

/** A row for each key. Keys that several places share are listed at the first, and a mere group has no row. */
function keyRows(shape: object, prefix = '', seen = new Set<unknown>()): string[][] {
  return Object.entries(shape).flatMap(([key, schema]) => {
    const layers = layersOf(schema);
    const [, meaning, stated] = /^(.*?)(?: ?\(default: (.*)\))?$/.exec(descriptionOf(schema));
    const row = [code(prefix + key), stated ?? defaultOf(schema), meaning];
    const inner = layers.at(-1).shape;
    if (!inner || seen.has(inner)) return [row];
    seen.add(inner);
    const steps = layers.map(({ type }) => ({ array: '[]', record: '.NAME' })[type] ?? '').join('');
    return [...(meaning ? [row] : []), ...keyRows(inner, `${prefix}${key}${steps}.`, seen)];
  });
}

export function configReference({ shape }: { shape: object } = configSchema) {
  const keyTable = (rows: string[][]) => table(['Key', 'Default', 'Meaning'], rows);
  const seen = new Set();
  const isSection = ([, schema]) => layersOf(schema).at(-1).shape !== undefined;
  const entries = Object.entries<any>(shape);
  const sections = entries.filter(isSection).map(([key, schema]) => {
    const [[, , about], ...rows] = keyRows({ [key]: schema }, '', seen);
    assert.equal(about, descriptionOf(schema), `${key} has no description`);
    return blocks(
      `## ${code(key)}`,
      about,
      keyTable(rows.map(([path, ...rest]) => [path.replace(`${key}.`, ''), ...rest])),
    );
  });
  // The verbs share some keys, which get one row each.
  const journey = keyRows(journeySchema.shape).map(([path, ...rest]) => [path.replace('steps[].', ''), ...rest]);
  const merged = [...Map.groupBy(journey, (row) => row[2] || row).values()].map((same) =>
    same.length === 1 ? same[0] : [same.map(([path]) => path).join(', '), '', same[0][2]],
  );
  return blocks(
    keyTable(keyRows(Object.fromEntries(entries.filter((entry) => !isSection(entry))))),
    sections,
    '## Journey files',
    'These are the keys of a [YAML journey](../journeys.md), and of its steps.',
    keyTable(merged),
  );
}

/** A flag that means the same in several commands is described under the first. */
export function commandReference(program: Command) {
  const firstUse = new Map<string, string>();
  const sectionOf = (command: Command, path: string): string[] => {
    assert.ok(command.description(), `${path} has no description`);
    const help = command.createHelp();
    const describe = (item, text: string) => (item.description ? text : '');
    const flags = command.options.map((option) => [
      code(option.flags),
      describe(option, help.optionDescription(option)),
    ]);
    for (const flag of flags) if (!firstUse.has(flag.join())) firstUse.set(flag.join(), path);
    const [own, shared] = [true, false].map((isOwn) =>
      flags.filter((flag) => (firstUse.get(flag.join()) === path) === isOwn),
    );
    const operands = command.registeredArguments.map((operand) => [
      code(operand.required ? `<${operand.name()}>` : `[${operand.name()}]`),
      help.argumentDescription(operand),
    ]);
    const links = shared.map(
      (flag) => `[${flag[0].replace(/ [<[].*`/, '`')}](#${firstUse.get(flag.join()).replace(' ', '-')})`,
    );
    const required = command.options.filter(({ mandatory }) => mandatory).map(({ long }) => long);
    return [
      command.parent
        ? blocks(`${command.parent.parent ? '###' : '##'} ${code(path)}`, sentence(command.description()))
        : '',
      table(['Argument', 'Meaning'], [...operands, ...own]),
      links.length > 0 ? `It takes ${links.join(', ')}${own.length > 0 ? ' too' : ''}.` : '',
      required.length > 0 ? `It requires ${codes(required)}.` : '',
      ...command.commands.flatMap((child) => sectionOf(child, `${path} ${child.name()}`.trim())),
    ];
  };
  return blocks(sectionOf(program, ''));
}

export async function metricReference() {
  const totals = await new VisitMetrics('').totals.getMetricsAsJSON();
  const metrics = (helps: object) =>
    table(
      ['Metric', 'Meaning'],
      Object.entries(helps).map(([name, help]) => [code(name), help]),
    );
  const rules = readFileSync(packagePath('probes/monitor/alerts.yml'), 'utf8').replace(/\n +# (?!Fires)/g, ' ');
  const alerts = [...rules.matchAll(/(?:# (Fires when.*)\s+)?- alert: (\w+)[^]*?severity: (\w+)/g)];
  return blocks(
    '## Certificates',
    metrics(metricGroups.certificates),
    '## Journeys',
    metrics(metricGroups.journeys),
    '## Only from an agent',
    metrics({ ...Object.fromEntries(totals.map(({ name, help }) => [name, help])), ...metricGroups.agent }),
    '## Only from the web app',
    metrics(metricGroups.web),
    '## Alerts',
    table(
      ['Alert', 'Severity', 'Fires when'],
      alerts.map(([, when = '', name, severity]) => [code(name), severity, when.replace(/^Fires when,? /, '')]),
    ),
  );
}

/** `reader` sees exactly the public views. A column whose comment is "As in VIEW" is only named. */
export async function columnReference(reader: Store) {
  const views = await reader.rows<any>(
    `SELECT name, comment FROM system.tables WHERE database = currentDatabase()
     ORDER BY name != 'handshakes', name != 'page_loads', name`,
  );
  const columns = await reader.rows<any>(
    'SELECT table, name, type, comment FROM system.columns WHERE database = currentDatabase() ORDER BY position',
  );
  const shortType = (type: string) =>
    type
      .replace(/^LowCardinality\((.*)\)$/, '$1')
      .replace(/^Nullable\((.*)\)$/, '$1?')
      .replace(/(DateTime\d*)\(.*\)/, '$1');
  const namesIn = (view: string) => columns.filter(({ table }) => table === view).map(({ name }) => name);
  const sections = views.map(({ name: view, comment }) => {
    const about = comment.replace(/^Public[.:]? */, '');
    assert.ok(about, `${view} has no description`);
    const bySource = Map.groupBy(
      columns.filter(({ table }) => table === view),
      ({ comment }) => /^As in (\w+)$/.exec(comment)?.[1] ?? view,
    );
    const shared = [...bySource]
      .filter(([source]) => source !== view)
      .map(
        ([source, same]) =>
          `As in ${code(source)}: ${same.length === namesIn(source).length ? 'every column' : codes(same.map(({ name }) => name))}.`,
      );
    const rows = (bySource.get(view) ?? []).map(({ name, type, comment }) => [
      code(name),
      code(shortType(type)),
      comment,
    ]);
    return blocks(
      `## ${code(view)}`,
      [sentence(about), ...shared].join(' '),
      table(['Column', 'Type', 'Meaning'], rows),
    );
  });
  const queries = namedQueries().map(({ name, sql, title }) => [
    `[${code(name)}](../../queries/${name}.sql)`,
    sql.startsWith('-- ') ? title : '',
  ]);
  return blocks(sections, '## Named queries', table(['Query', 'Answers'], queries));
}
