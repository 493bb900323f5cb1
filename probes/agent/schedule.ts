/** Each round holds every item once, in a new random order, so a drift in load falls on all of them alike. */
export function* interleave<T>(items: readonly T[], rounds: number, random = Math.random): Generator<T> {
  for (let round = 0; round < rounds; round++) {
    const left = [...items];
    while (left.length > 0) yield left.splice(Math.floor(random() * left.length), 1)[0]!;
  }
}

/**
 * The pause before the next run. Runs start 0.8 to 1.2 intervals apart, so that agents do not fall in step with each
 * other or with the site's own periodic work. After a run that overran, nothing is caught up.
 */
export function pauseMs(intervalMs: number, tookMs: number, random = Math.random): number {
  return Math.max(0, intervalMs * (0.8 + 0.4 * random()) - tookMs);
}
