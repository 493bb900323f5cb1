// Which cells have the machine. A browser goes on working for a while after a visit, and the machine's speed drifts
// within seconds, so a cell makes several whole pairs on end, and not a visit at a time among others.
import type { CellContext, CellRun, CellTurn } from './cell.ts';

const turn: CellTurn = { rounds: 6, ms: 20_000 };

/** The cells of a group run side by side. A group that overruns its turn, as when its visits time out, owes that time. */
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
