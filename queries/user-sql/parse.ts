import { buffer } from 'node:stream/consumers';
import { InputError } from '../../model/errors.ts';
import type { Parameters, Store } from '../../model/store.ts';

/** A node of ClickHouse's syntax tree, such as kind `Function` and name `count`. */
export interface SyntaxNode {
  readonly kind: string;
  readonly name: string;
  readonly children: SyntaxNode[];
}

export interface Statement {
  /** The statement as the engine writes it back. The tree is that of this text. */
  readonly sql: string;
  readonly tree: SyntaxNode;
  /** What its FORMAT clause names. */
  readonly format: string | undefined;
}

/** Has ClickHouse parse one statement, without running any of it. */
export async function parseStatement(store: Store, text: string, parameters: Parameters = {}): Promise<Statement> {
  // EXPLAIN takes options in front of the statement, some of which evaluate it. Text that parses alone has none.
  const [formatted] = await store.rows<{ sql: string }>('SELECT formatQuerySingleLine({text:String}) AS sql', { text });
  const sql = formatted!.sql;
  const tree = treeOf((await buffer(await store.stream(`EXPLAIN AST ${sql}`, 'TSVRaw', parameters))).toString());
  const clause = tree.children.find(({ kind }, index) => kind === 'Identifier' && (index > 0 || isShow(tree)));
  return { sql, tree, format: /\bFORMAT\b/.test(sql) ? clause?.name : undefined };
}

function isShow(tree: SyntaxNode): boolean {
  return tree.kind === 'ShowTables';
}

/**
 * Parses the output of EXPLAIN AST. That prints names unescaped, so an alias with a line break can forge lines. Forged
 * lines cannot move a real node without giving some earlier node more children than it declared, which is refused.
 */
export function treeOf(explained: string): SyntaxNode {
  const forged = new InputError('a name in the statement holds a line break');
  const top: SyntaxNode = { kind: '', name: '', children: [] };
  const declared = new Map([[top, 1]]);
  const path = [top];
  for (const line of explained.replace(/\n$/, '').split('\n')) {
    const [, indent = '', kind, rest = '', count = '0'] =
      /^( *)(\S+) ?(.*?)(?: ?\(children (\d+)\))?$/s.exec(line) ?? [];
    const parent = path[indent.length];
    if (kind === undefined || !parent) throw forged;
    const node = { kind, name: rest.replace(/ ?\(alias .*$/s, ''), children: [] };
    parent.children.push(node);
    declared.set(node, Number(count));
    path.splice(indent.length + 1, Infinity, node);
  }
  for (const [node, count] of declared) if (node.children.length !== count) throw forged;
  return top.children[0]!;
}
