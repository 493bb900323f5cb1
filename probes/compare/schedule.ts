// Shares the machine between cells. A cell makes several whole pairs in a row, not one visit among others': a browser
// goes on working for a while after a visit, and the machine's speed drifts within seconds.
import type { CellContext, CellRun, Turn } from './cell.ts';

const turn: Turn = { rounds: 6, ms: 20_000 };

/**
 * Runs the groups in turn, and the cells of a group side by side. The group that has used the least time goes next, so
 * one that overruns its turn, as when its visits time out, waits longer.
 */
export async function runInTurns(groups: readonly (readonly CellRun[])[], context: CellContext): Promise<void> {
  const accounts = groups.map((cells) => ({ cells, usedMs: 0 }));
  for (;;) {
    const [next] = accounts
      .filter(({ cells }) => cells.some((cell) => cell.isRunning))
      .sort((a, b) => a.usedMs - b.usedMs);
    if (!next) return;
    const beganMs = performance.now();
    // All must have ended before their browsers are stopped: a cell that still ran would start its own again.
    const ends = await Promise.allSettled(
      next.cells.flatMap((cell) => (cell.isRunning ? cell.run(turn, context) : [])),
    );
    for (const end of ends) if (end.status === 'rejected') throw end.reason;
    next.usedMs += Math.max(turn.ms, performance.now() - beganMs);
  }
}
