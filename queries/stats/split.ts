// Whether clients fell into the arms as intended: Lindon's sequential test for a sample ratio mismatch.

/** How firmly the alternative stays near the intended split, in clients. */
const concentration = 100;

/** Stirling's series, once the recurrence has lifted `x` to where it is exact to 1e-10. */
export function logGamma(x: number): number {
  let product = 1;
  for (; x < 10; x++) product *= x;
  const series = (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + series - Math.log(product);
}

export interface ArmCount {
  readonly clients: number;
  /** Above 0; all add up to 1. */
  readonly intended: number;
}

/** The log odds of another split. Under the intended one, the chance that they ever reach ln(1/α) is at most α. */
export function mismatchLogOdds(arms: readonly ArmCount[]): number {
  let [odds, total] = [0, 0];
  for (const { clients, intended } of arms) {
    const prior = concentration * intended;
    odds += logGamma(prior + clients) - logGamma(prior) - clients * Math.log(intended);
    total += clients;
  }
  return odds + logGamma(concentration) - logGamma(concentration + total);
}
