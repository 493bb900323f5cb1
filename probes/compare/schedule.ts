// Which cells have the machine. A browser goes on working for a while after a visit, and the machine's speed drifts
// within seconds, so a cell makes several whole pairs on end, and not a visit at a time among others.
import type { CellContext, CellRun } from './cell.ts';

const roundsInTurn = 6;

/** The cells of a group run side by side. The group that is furthest behind goes next. */
export async function runInTurns(groups: readonly (readonly CellRun[])[], context: CellContext): Promise<void> {
  const roundsOf = (cells: readonly CellRun[]): number => Math.min(...cells.map(({ rounds }) => rounds));
  for (;;) {
    const running = groups.map((cells) => cells.filter((cell) => cell.isRunning)).filter((cells) => cells.length > 0);
    const [next] = running.sort((a, b) => roundsOf(a) - roundsOf(b));
    if (!next) return;
    // All must have ended before their browsers are stopped: a cell that still ran would start its own again.
    const ends = await Promise.allSettled(next.map((cell) => cell.run(roundsInTurn, context)));
    for (const end of ends) if (end.status === 'rejected') throw end.reason;
  }
}
