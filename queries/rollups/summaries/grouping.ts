// What the summaries share: which rows count, and how one pass groups them by several dimensions at once.
import { groupCount } from '../../stats/clusters.ts';

/** A dimension's name, and the columns of `handshakes` that make its value. */
export type Dimensions = Readonly<Record<string, readonly string[]>>;

/** Between the parts of a value that has several columns. */
export const separator = '\x1f';

/** The condition for rows that may enter a comparison. The views that count them for the rollups have the same one. */
export const comparable = "arm NOT IN ('', 'excluded') AND outcome != 'not_tls'";
/**
 * The condition for rows that were served by their own arm. A second chance has control's certificates, so it would
 * dilute both the arm's failures and its times. It is left out in control too, which keeps the arms alike.
 */
export const inOwnArm = `${comparable} AND NOT second_chance`;

interface Limit {
  /** How many values, those with the most clients, get cells of their own. */
  readonly most: number;
  /** The value under which the others are counted together. */
  readonly rest: string;
  /** The cheapest table that has the column. */
  readonly table: string;
}

/**
 * The columns that can have any number of values: a scanner makes up a name or a fingerprint for each connection, and
 * a cluster names each edge anew. A cell costs tens of kilobytes to build, so they are limited before any is built.
 */
const limits: Readonly<Record<string, Limit>> = {
  client_family: { most: 100, rest: '(other)', table: 'named_connections' },
  ja4_family: { most: 100, rest: '(other)', table: 'named_connections' },
  ja4: { most: 1000, rest: '', table: 'connections' },
  edge: { most: 100, rest: '(other)', table: 'connections' },
  country: { most: 300, rest: '(other)', table: 'connections' },
};
/** More than a device, an operating system or a network can have. */
const fewValues = 40;

/** The most values that a dimension with these columns has in one span, the unknown and the rest included. */
export function mostValues(columns: readonly string[]): number {
  return (
    Math.min(
      1000,
      columns.reduce((product, column) => product * (limits[column]?.most ?? fewValues), 1),
    ) + 2
  );
}

export interface Grouping {
  /** The key of the first GROUP BY, which gathers the rows that agree in every column. A hash is quicker than their texts. */
  readonly combination: string;
  readonly columns: string;
  /** The grouping sets of the second GROUP BY, which adds the first one's rows up for every dimension at once. */
  readonly sets: string;
  readonly labels: string;
}

/** A column's part of the first key, and its value in the rows of one key. */
function limited(column: string, where: string): { hash: string; value: string } {
  const [hash, value, limit] = [`ifNull(cityHash64(${column}), 0)`, `ifNull(any(${column}), '')`, limits[column]];
  if (!limit) return { hash, value };
  const isCommon = `ifNull(${column} IN (
    SELECT assumeNotNull(${column}) AS common FROM ${limit.table} WHERE ${where} AND ${column} IS NOT NULL
    GROUP BY common ORDER BY uniq(client_id) DESC, common LIMIT ${limit.most}
  ) AS is_common_${column}, 1)`;
  return {
    hash: `if(ifNull(is_common_${column}, 1), ${hash}, 1)`,
    value: `if(any(${isCommon}), ${value}, '${limit.rest}')`,
  };
}

/** For the rows that meet `where`. Every grouping set has the columns `always`. */
export function grouping(dimensions: Dimensions, always: string, where: string): Grouping {
  const columns = [...new Set(Object.values(dimensions).flat())];
  const entries = Object.entries(dimensions);
  const key = (column: string): string => `by_${column}`;
  // GROUPING has a bit for each column, set where the row's grouping set leaves it out.
  const mask = (own: readonly string[]): number =>
    columns.reduce((bits, column) => 2 * bits + +!own.includes(column), 0);
  const choose = (of: (name: string, own: readonly string[]) => string): string =>
    entries.length === 1
      ? of(...entries[0]!)
      : `CASE GROUPING(${columns.map(key).join(', ')})
         ${entries.map(([name, own]) => `WHEN ${mask(own)} THEN ${of(name, own)}`).join(' ')} ELSE '' END`;
  const value = (own: readonly string[]): string => own.map(key).join(" || '\\x1f' || ") || "''";
  const parts = ['arm', ...columns].map((column) => ({ column, ...limited(column, where) }));
  return {
    combination: `cityHash64(stage, ${parts.map(({ hash }) => hash).join(', ')})`,
    columns: parts.map((part) => `${part.value} AS ${key(part.column)}`).join(', '),
    sets: `GROUPING SETS (${entries.map(([, own]) => `(${[always, ...own.map(key)].join(', ')})`).join(', ')})`,
    labels: `${choose((name) => `'${name}'`)} AS dimension, by_arm AS arm, ${choose((_, own) => value(own))} AS value`,
  };
}

/** The elements of `values` where `dense` is not zero. */
export const sparse = (values: string, dense: string): string => `arrayFilter((v, d) -> d > 0, ${values}, ${dense})`;

/** How often each number below `length` is among `keys`. */
export const countIn = (length: number, keys: string): string =>
  `arrayReduce('countResample(0, ${length}, 1)', ${keys})`;

/** An array with an element for every group, cut down to the groups that the cell's `per_group` has. */
export const byGroup = (dense: string): string => sparse(dense, 'per_group');
export const groupTotals = `${byGroup(`range(${groupCount})`)} AS groups, ${byGroup('per_group')} AS totals`;
