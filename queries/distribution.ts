import type { HistogramRow } from './dashboard.ts';

export interface Distribution {
  readonly arm: string;
  readonly handshakes: number;
  /** Ascending, with no gaps. Shares add up to 1. */
  readonly bins: readonly { from_ms: number; to_ms: number; share: number }[];
  readonly p50_ms: number;
  readonly p95_ms: number;
}

const edgeMs = (bin: number): number => Math.exp(bin / 25) / 1000;
const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/**
 * Each arm's distribution, with the same mix of stages in both. Pooled rows would show treatment mostly in the late
 * stages and control in the early ones. `isPaired` is false if no stage has both arms; then the rows are pooled.
 */
export function distributionsOf(rows: readonly HistogramRow[]): { isPaired: boolean; arms: Distribution[] } {
  const stages = [...Map.groupBy(rows, (row) => row.stage).values()].map((inStage) =>
    [...Map.groupBy(inStage, (row) => row.arm)].map(([arm, bins]) => ({
      arm,
      bins,
      total: sum(bins.map((bin) => bin.handshakes)),
    })),
  );
  const paired = stages.filter((arms) => arms.length > 1);
  const weighted = (paired.length > 0 ? paired : stages).flatMap((arms) => {
    const weight = 1 / sum(arms.map(({ total }) => 1 / total));
    return arms.flatMap(({ bins, total }) => bins.map((row) => ({ ...row, mass: (weight * row.handshakes) / total })));
  });

  const arms = [...Map.groupBy(weighted, (row) => row.arm)].map(([arm, parts]): Distribution => {
    const mass = sum(parts.map((part) => part.mass));
    const byBin = Map.groupBy(parts, (part) => part.bin);
    const first = Math.min(...byBin.keys());
    const bins = Array.from({ length: Math.max(...byBin.keys()) - first + 1 }, (_, index) => ({
      from_ms: edgeMs(first + index),
      to_ms: edgeMs(first + index + 1),
      share: sum(byBin.get(first + index)?.map((part) => part.mass) ?? []) / mass,
    }));
    const handshakes = sum(parts.map((part) => part.handshakes));
    return { arm, handshakes, bins, p50_ms: quantileOf(bins, 0.5), p95_ms: quantileOf(bins, 0.95) };
  });
  return { isPaired: paired.length > 0, arms };
}

function quantileOf(bins: Distribution['bins'], level: number): number {
  let below = 0;
  for (const { from_ms, to_ms, share } of bins) {
    if (below + share >= level) return from_ms * (to_ms / from_ms) ** ((level - below) / share);
    below += share;
  }
  return bins.at(-1)!.to_ms;
}
