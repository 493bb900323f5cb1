// Which clients an arm has. The module hashes each client to one of 10,000 points, and an arm owns ranges of them.
import { z } from 'zod';

export const points = 10_000;

const point = z.int().min(0).max(points);

/**
 * Each arm's ranges of points. Control is left out, and has the rest. A range runs from its first number towards its
 * second, up or down, and an arm gives up its points in the reverse order. An arm at 0% keeps an empty range, to grow
 * from the same place again.
 */
export const rangesSchema = z.record(z.string(), z.array(z.tuple([point, point])).min(1));
export type Ranges = z.infer<typeof rangesSchema>;
type Range = Ranges[string][number];

const widthOf = (ranges: readonly Range[]): number => ranges.reduce((sum, [from, to]) => sum + Math.abs(to - from), 0);
export const ascending = ([from, to]: Range): Range => (from <= to ? [from, to] : [to, from]);

/** The ranges that no arm has, in order. */
export function freeRanges(ranges: Ranges): Range[] {
  const taken = Object.values(ranges).flatMap((own) => own.map(ascending).filter(([from, to]) => from < to));
  const edges = [0, ...taken.sort((a, b) => a[0] - b[0]).flat(), points];
  return edges.flatMap((edge, index): Range[] =>
    index % 2 === 1 && edges[index - 1]! < edge ? [[edges[index - 1]!, edge]] : [],
  );
}

/** The ranges of an experiment's first stage: in name order, the arms take the bottom and the top in turn. */
export function firstRanges(widths: Readonly<Record<string, number>>): Ranges {
  let [bottom, top] = [0, points];
  const rangeFor = (width: number, index: number): Range =>
    index % 2 === 0 ? [bottom, (bottom += width)] : [top, (top -= width)];
  const arms = Object.keys(widths).sort();
  return Object.fromEntries(arms.map((arm, index) => [arm, [rangeFor(widths[arm]!, index)]]));
}

function shrunk(ranges: readonly Range[], width: number): Range[] {
  let left = width;
  const kept = ranges.map(([from, to]): Range => {
    const own = Math.min(left, Math.abs(to - from));
    left -= own;
    return [from, from + Math.sign(to - from) * own];
  });
  return kept.filter(([from, to], index) => index === 0 || from !== to);
}

/** Extends the arm's last range as far as it is free, and then takes from the lowest free one. */
function grown(all: Ranges, arm: string, width: number): Range[] {
  const own = [...all[arm]!];
  while (widthOf(own) < width) {
    const [missing, [from, to]] = [width - widthOf(own), own.at(-1)!];
    const free = freeRanges({ ...all, [arm]: own });
    const isUpward = from === to ? from < points : from < to;
    const next = free.find(([low, high]) => (isUpward ? low <= to && to < high : low < to && to <= high));
    if (next)
      own[own.length - 1] = [from, isUpward ? Math.min(next[1], to + missing) : Math.max(next[0], to - missing)];
    else own.push([free[0]![0], Math.min(free[0]![1], free[0]![0] + missing)]);
  }
  return own;
}

/** Resizes the ranges to these widths. A client moves only between control and an arm whose width has changed. */
export function fitRanges(before: Ranges, widths: Readonly<Record<string, number>>): Ranges {
  const arms = Object.keys(widths).sort();
  const known = arms.filter((arm) => Object.hasOwn(before, arm));
  const ranges: Ranges = Object.fromEntries(known.map((arm) => [arm, shrunk(before[arm]!, widths[arm]!)]));
  for (const arm of arms.filter((one) => !known.includes(one))) {
    const starts = Object.values(ranges).map(([first]) => first![0]);
    const start = [0, points].find((end) => !starts.includes(end)) ?? points / 2;
    ranges[arm] = [[start, start]];
  }
  for (const arm of arms) ranges[arm] = grown(ranges, arm, widths[arm]!);
  return ranges;
}
