// The docs as data: their headings, links and code, and the commands in that code.
import { globSync, readFileSync } from 'node:fs';
import { parsers } from 'prettier/plugins/markdown';
import { packagePath, packageRoot } from '../../infra/files.ts';

export const pages = globSync(['*.md', 'docs/**/*.md'], { cwd: packageRoot }).sort();

const descendants = (node): any[] => [node, ...(node.children ?? []).flatMap(descendants)];

export const textOf = (node): string =>
  descendants(node)
    .map(({ value = '' }) => value)
    .join('');

/** Every node of the Markdown's syntax tree. `where` is its file and line. */
export async function parseMarkdown(page: string, text: string) {
  const tree = await parsers.markdown.parse(text, {} as any);
  return descendants(tree).map((node) => ({ ...node, page, where: `${page}:${node.position?.start.line}` }));
}

export const nodes = (
  await Promise.all(pages.map((page) => parseMarkdown(page, readFileSync(packagePath(page), 'utf8'))))
).flat();

export const codeBlocks = (language: string) => nodes.filter(({ type, lang }) => type === 'code' && lang === language);

/** The words of each command in a script, without its comments, redirections and variables. Nothing is expanded. */
export function splitScript(script: string): string[][] {
  const tokens =
    script.replaceAll('\\\n', ' ').match(/#.*|[\n;|&()]|\d?[<>]+ *\S+|(?:"[^"]*"|'[^']*'|[^\s;|&()])+/g) ?? [];
  const commands: string[][] = [[]];
  for (const token of tokens) {
    const words = commands.at(-1);
    if (/^[\n;|&()]$/.test(token)) commands.push([]);
    else if (/^(#|\d?[<>])/.test(token) || (words.length === 0 && /^\w+=/.test(token))) continue;
    else words.push(token.replace(/"([^"]*)"|'([^']*)'/g, '$1$2'));
  }
  return commands.filter((words) => words.length > 0);
}

/** Each call of `program` in a shell block, or after a `$` in any other block. */
export function callsOf(program: string): { where: string; args: string[] }[] {
  return nodes
    .filter(({ type }) => type === 'code')
    .flatMap(({ lang, value, where }) =>
      splitScript(lang === 'sh' ? value : (value.match(/(?<=^\$ ).*/gm) ?? []).join('\n'))
        .filter(([name]) => name.replace(/^\.\//, '') === program)
        .map(([, ...args]) => ({ where, args })),
    );
}

/** What `check` throws for each item, after the item's place. An empty list is a fault too, since it checks nothing. */
export async function faultsIn<Item extends { where: string }>(items: Item[], check: (item: Item) => unknown) {
  const faults = items.length === 0 ? ['there is nothing to check'] : [];
  for (const item of items) {
    try {
      await check(item);
    } catch (error) {
      faults.push(`${item.where}: ${error.message}`);
    }
  }
  return faults;
}
