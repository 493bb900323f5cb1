// One segment's rates of failure in an arm against control.
import type { ByArm, FailureKinds } from '../../model/verdict.ts';
import { type Numbers, sum } from '../stats/clusters.ts';
import { type ArmRate, rateEvidence } from '../stats/rates.ts';
import type { OutcomesCell, Symptom } from './evidence.ts';

/** Fewer distinct clients than this never amount to harm, however often they come back. */
export const fewestHurt = 5;
/** A client that fails once and then gets in has lost half of its connections. */
const retriedShare = 0.5;

type Pairs = readonly ByArm<OutcomesCell>[];

export interface Failures {
  /** Of all clients. */
  readonly plain: Readonly<Record<Symptom, ByArm<ArmRate>>>;
  /**
   * Of the viable clients: those with a ClientHello that can complete in control. The others cannot be harmed, and
   * their chance imbalance between the arms would be most of the variance. `unserved` is either symptom.
   */
  readonly viable: Readonly<Record<Symptom | 'locked_out' | 'retried' | 'unserved', ByArm<ArmRate>>>;
  /** The viable clients' share of all. */
  readonly viableShare: number;
}

type Field = 'totals' | 'viable';

function rateOf(pairs: Pairs, among: Field, hits: (cell: OutcomesCell) => Numbers, leastShare = 1): ByArm<ArmRate> {
  const tally = (cell: OutcomesCell) => ({ groups: cell.groups, totals: cell[among], hits: hits(cell) });
  return rateEvidence(
    pairs.map(({ control, treatment }) => ({ control: tally(control), treatment: tally(treatment) })),
    leastShare,
  );
}

function plus(a: Numbers, b: Numbers): Numbers {
  const sums = new Float64Array(a.length);
  for (let index = 0; index < a.length; index++) sums[index] = a[index]! + b[index]!;
  return sums;
}

const failed = (cell: OutcomesCell): Numbers => plus(cell.locked_out, cell.retried);

/** The cell with every client taken as viable, and every failure as a lock-out. */
const unscreened = (cell: OutcomesCell): OutcomesCell => ({
  ...cell,
  viable: cell.totals,
  locked_out: cell.failed_handshakes,
  retried: new Float64Array(cell.groups.length),
  viable_no_request: cell.no_request,
});

/** `pairs` holds the stages that have the segment in both arms. */
export function failuresOf(pairs: Pairs): Failures | undefined {
  if (pairs.length === 0) return undefined;
  const screened = pairs.filter(({ control, treatment }) => sum(control.viable) > 0 && sum(treatment.viable) > 0);
  const viable =
    screened.length > 0
      ? screened
      : pairs.map(({ control, treatment }) => ({ control: unscreened(control), treatment: unscreened(treatment) }));
  const clients = (field: Field): number =>
    viable.reduce((total, { control, treatment }) => total + sum(control[field]) + sum(treatment[field]), 0);
  return {
    plain: {
      failed_handshakes: rateOf(pairs, 'totals', (cell) => cell.failed_handshakes),
      no_request: rateOf(pairs, 'totals', (cell) => cell.no_request),
    },
    viable: {
      failed_handshakes: rateOf(viable, 'viable', failed),
      locked_out: rateOf(viable, 'viable', (cell) => cell.locked_out),
      retried: rateOf(viable, 'viable', (cell) => cell.retried, retriedShare),
      no_request: rateOf(viable, 'viable', (cell) => cell.viable_no_request),
      unserved: rateOf(viable, 'viable', (cell) => plus(failed(cell), cell.viable_no_request)),
    },
    viableShare: Math.min(1, clients('viable') / clients('totals')),
  };
}

/** What each arm's failed handshakes consist of. */
export function failureKinds(pairs: Pairs): ByArm<FailureKinds> | null {
  if (pairs.length === 0) return null;
  const of = (field: 'failed_handshakes' | 'locked_out' | 'retried') => rateOf(pairs, 'totals', (cell) => cell[field]);
  const [all, locked, retried] = [of('failed_handshakes'), of('locked_out'), of('retried')];
  const kinds = (arm: keyof ByArm<unknown>): FailureKinds => ({
    in_control_too_percent: 100 * Math.max(0, all[arm].share - locked[arm].share - retried[arm].share),
    locked_out_percent: 100 * locked[arm].share,
    retried_percent: 100 * retried[arm].share,
  });
  return { control: kinds('control'), treatment: kinds('treatment') };
}
