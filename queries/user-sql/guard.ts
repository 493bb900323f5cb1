// What a statement from the web may do. The reader's grants are not enough: with SELECT alone, the scalar file()
// reads any local file, and an existing ClickHouse may have been given no separate reader.
import { InputError } from '../../model/errors.ts';
import { readSql } from '../../model/sql.ts';
import type { Store } from '../../model/store.ts';
import { parseStatement, type Statement, type SyntaxNode } from './parse.ts';

/** What this server has. Function names are in lower case. */
export interface Catalog {
  readonly database: string;
  readonly views: ReadonlySet<string>;
  readonly privateTables: ReadonlySet<string>;
  readonly tableFunctions: ReadonlySet<string>;
  readonly refusedFunctions: ReadonlySet<string>;
  /** Those of them that a bare name can call. */
  readonly refusedNames: ReadonlySet<string>;
  readonly showsWindows: boolean;
}

const lowered = (names: string): Set<string> => new Set(names.toLowerCase().trim().split(/\s+/));

/** Syntax whose expressions all show in the tree. APPLY and SETTINGS hide theirs, and are not here. */
const transparentKinds = lowered(`
  SelectWithUnionQuery SelectIntersectExceptQuery SelectQuery DescribeQuery Subquery WithElement ExpressionList
  Function Identifier Literal Asterisk QualifiedAsterisk TablesInSelectQuery TablesInSelectQueryElement
  TableExpression TableIdentifier TableJoin ArrayJoin OrderByElement InterpolateElement WindowListElement
  WindowDefinition ColumnsTransformerList ColumnsExceptTransformer ColumnsReplaceTransformer
  ColumnsReplaceTransformer::Replacement`);

const clauseNames: Readonly<Record<string, string>> = {
  Set: 'SETTINGS',
  ColumnsApplyTransformer: 'APPLY',
  ColumnsRegexpMatcher: 'COLUMNS',
  ColumnsListMatcher: 'COLUMNS',
};

const numberSources = lowered('numbers numbers_mt generate_series generateSeries');

/** ClickHouse files whatever touches the server under "Other", so of those only the following may be called. */
const harmlessOthers = lowered(`
  bar transform identity materialize ignore throwIf version uptime currentDatabase toTypeName byteSize countDigits digits
  formatReadableSize formatReadableDecimalSize formatReadableQuantity formatReadableTimeDelta parseTimeDelta
  parseReadableSize parseReadableSizeOrNull parseReadableSizeOrZero minSampleSizeContinuous minSampleSizeConversion
  finalizeAggregation initializeAggregation rowNumberInAllBlocks rowNumberInBlock sleep sleepEachRow visibleWidth
  connectionId`);

/** For servers whose functions have no categories. */
const alwaysRefused = lowered('file catboostEvaluate joinGet joinGetOrNull hasColumnInTable getClientHTTPHeader');

export async function readCatalog(admin: Store, database: string): Promise<Catalog> {
  const [tables, tableFunctions, functions] = await Promise.all([
    admin.rows<{ name: string; is_public: number }>(
      `SELECT name, engine = 'View' AND startsWith(comment, 'Public') AS is_public
       FROM system.tables WHERE database = currentDatabase()`,
    ),
    admin.rows<{ name: string }>('SELECT lower(name) AS name FROM system.table_functions'),
    admin.rows<{ name: string; target: string; is_suspect: number; takes_nothing: number }>(
      readSql(import.meta, 'functions'),
    ),
  ]);
  const suspects = new Set(functions.filter((f) => f.is_suspect && f.name === f.target).map((f) => f.name));
  const refused = functions.filter(({ target }) => suspects.has(target) && !harmlessOthers.has(target));
  // A higher-order function passes arguments, so it cannot call one that takes none. SQL's CURRENT_… need no brackets.
  const inert = new Set(functions.filter((f) => f.takes_nothing && f.name === f.target).map((f) => f.name));
  const callable = refused.filter(({ name, target }) => !inert.has(target) || name.startsWith('current'));
  return {
    database,
    showsWindows: await showsWindows(admin),
    views: new Set(tables.filter((table) => table.is_public).map((table) => table.name)),
    privateTables: new Set(tables.filter((table) => !table.is_public).map((table) => table.name)),
    tableFunctions: new Set(tableFunctions.map(({ name }) => name)),
    refusedFunctions: new Set([...alwaysRefused, ...refused.map(({ name }) => name)]),
    refusedNames: new Set([...alwaysRefused, ...callable.map(({ name }) => name)]),
  };
}

/** Statements with file() inside a window, which older versions of ClickHouse leave out of the tree. */
const canaries = [
  "SELECT count() OVER (ORDER BY file('x'))",
  "SELECT count() OVER (ORDER BY 1 ROWS length(file('x')) PRECEDING)",
  "SELECT count() OVER w WINDOW w AS (ORDER BY 1 ROWS length(file('x')) PRECEDING)",
];

/** Whether this server's syntax trees show what a window holds. */
async function showsWindows(store: Store): Promise<boolean> {
  const hasFile = ({ name, children }: SyntaxNode): boolean => name === 'file' || children.some(hasFile);
  const statements = await Promise.all(canaries.map((sql) => parseStatement(store, sql)));
  return statements.every(({ tree }) => hasFile(tree));
}

/** Throws unless the statement only computes on the public views. */
export function checkStatement({ sql, tree }: Statement, catalog: Catalog): void {
  // The text is the engine's own, which spells these keywords one way.
  if (!catalog.showsWindows && /\b(OVER|WINDOW)\b/.test(sql)) {
    throw new InputError('windows are not allowed here on this version of ClickHouse', 'The sql command accepts them.');
  }
  if (!/^(SelectWithUnionQuery|SelectIntersectExceptQuery|DescribeQuery)$/.test(tree.kind)) {
    throw new InputError('only SELECT and DESCRIBE are allowed here');
  }
  if (tree.children.some(({ kind }) => kind === 'Literal')) throw new InputError('INTO OUTFILE is not allowed here');
  checkNode(tree, catalog);
}

function checkNode(node: SyntaxNode, catalog: Catalog): void {
  const { kind, name, children } = node;
  const lower = name.toLowerCase();
  if (!transparentKinds.has(kind.toLowerCase())) {
    throw new InputError(`${clauseNames[kind] ?? kind} is not allowed here`, 'The sql command accepts it.');
  }
  // A bare name can be a call too: arrayMap(file, […]).
  if (
    kind === 'Function' ? catalog.refusedFunctions.has(lower) : kind === 'Identifier' && catalog.refusedNames.has(lower)
  ) {
    const hint = kind === 'Identifier' ? 'If that is your name for a column, choose another.' : undefined;
    throw new InputError(`the function ${name} is not allowed here`, hint);
  }
  if (kind === 'TableIdentifier') checkTable(name, catalog);
  if (kind === 'TableExpression' && children[0]?.kind === 'Function' && !catalog.views.has(children[0].name))
    checkSource(children[0]);
  // The right side of IN may name a table, directly or through an alias.
  if (kind === 'Function' && /^(global)?(not)?(null)?in(ignoreset)?$/.test(lower)) {
    const set = children[0]?.children[1];
    if (set?.kind === 'Identifier') {
      throw new InputError(`IN ${set.name} is not allowed here`, 'Write IN (SELECT …), or has(array, value).');
    }
    if (set?.kind === 'Function' && catalog.tableFunctions.has(set.name.toLowerCase())) checkSource(set);
  }
  // format() is also a string function.
  if (kind === 'Function' && catalog.tableFunctions.has(lower) && lower !== 'format') checkSource(node);
  for (const child of children) checkNode(child, catalog);
}

function checkSource({ name }: SyntaxNode): void {
  if (!numberSources.has(name.toLowerCase())) throw new InputError(`the table function ${name} is not allowed here`);
}

/**
 * Throws unless the table may be read. The tree does not give the names of WITH clauses, so a bare name passes unless a
 * private table has it.
 */
function checkTable(name: string, { database, views, privateTables }: Catalog): void {
  const isAllowed = name.includes('.')
    ? name.startsWith(`${database}.`) && views.has(name.slice(database.length + 1))
    : !privateTables.has(name);
  if (isAllowed) return;
  throw new InputError(`${name} is not one of the public views: ${[...views].sort().join(', ')}`);
}
