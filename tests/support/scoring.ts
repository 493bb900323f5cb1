// What the seeded simulations share: their arguments, and how a count of runs is reported.
const args = process.argv.slice(2);

/** A number among the arguments replaces `runs`. */
export const seeds = (runs: number, first: number) =>
  Array.from({ length: Number(args.find((arg) => /^\d+$/.test(arg)) ?? runs) }, (_, run) => first + run);

/** The target is in percent of the runs. */
export function report(what: string, hits: number, runs: number, target?: { least?: number; most?: number }) {
  const percent = (100 * hits) / runs;
  const met = percent >= (target?.least ?? 0) && percent <= (target?.most ?? 100);
  const aim = target?.least === undefined ? `at most ${target?.most}%` : `at least ${target.least}%`;
  console.log(`${what}: ${hits} of ${runs}${target ? `; target ${aim}: ${met ? 'met' : 'MISSED'}` : ''}`);
  if (!met) process.exitCode = 1;
}

/** Runs the parts that the arguments name, or all. */
export function runParts(parts: Record<string, () => void>) {
  for (const [name, run] of Object.entries(parts)) {
    if (args.includes(name) || !args.some((arg) => arg in parts)) run();
  }
}
