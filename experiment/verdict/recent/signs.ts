// What the windows of one segment can show. docs/statistics.md gives the reasoning.
import type { VerdictSettings } from '../../../model/config/verdict.ts';
import type { RecentFinding } from '../../../model/verdict.ts';
import { type Fate, fates } from './periods.ts';
import { oddsOfLow, type Rate, riseEvidence, type Tolerance } from './rise.ts';
import { countOf, type Counts, totalOf, type Window } from './windows.ts';

export interface Rise extends Pick<RecentFinding, 'kind' | 'symptom' | 'against'> {
  readonly evidence: number;
  readonly window: Window;
  readonly seen: Rate;
  readonly expected: number;
}

export interface Rules {
  readonly margins: VerdictSettings['margins'];
  /** The evidence that shows harm, and that which raises a suspicion. */
  readonly harm: number;
  readonly suspicion: number;
  /** Control's clients for each of the arm's, by the newest split. */
  readonly controlRatio: number;
}

/** How many tests below can find harm: two against control, and four against the past. */
export const harmTests = 6;

const failures: readonly Fate[] = ['rejected', 'unmatched', 'hung_up', 'stalled'];
const unserved: readonly Fate[] = [...failures, 'silent'];
/** A few addresses can share an owner, and so fail together for a reason of their own. */
const fewestHurt = { harm: 10, lasting: 5, suspected: 3 };
/** A suspicion that rests on fewer clients than `lasting` is dropped after this long. */
const faintSuspicionMs = 3_600_000;
/** An outage counts as going on while it shows within this time, or among this many of the newest clients. */
const ongoing = { ms: 900_000, clients: 30 };
const outage: Tolerance = { margin: 0.05, factor: 2 };
/** With less control than this, waiting for its word would take too long. */
const thinControl = 0.02;
/** Without control only timeouts give an outage away, and among fewer hurt clients it may well have none. */
const fewestUnwitnessed = 17;
/** The log odds at which control is taken to share the arm's trouble, and to be free of it. */
const odds = { shared: -3, spared: 4.6 };

function rateOf(counts: Counts, those: readonly Fate[]): Rate {
  const clients = totalOf(counts);
  return { clients, share: clients > 0 ? countOf(counts, those) / clients : 0 };
}

function expectedOf({ expected }: Window, those: readonly Fate[]): Rate {
  const share = those.reduce((sum, fate) => sum + expected[fates.indexOf(fate)]!.share, 0);
  return { clients: expected[0]!.clients, share };
}

export const hurtIn = ({ clients, share }: Rate): number => Math.round(clients * share);

type Measured = Pick<Rise, 'evidence' | 'seen' | 'expected'>;
type Found = Measured & Pick<Rise, 'window'>;

function measure(seen: Rate, reference: Rate, tolerance: Tolerance): Measured {
  return { evidence: riseEvidence(seen, reference, tolerance), seen, expected: reference.share };
}

/** The window with the most evidence, if that is suspicious. Its start is the likeliest time of the change. */
function strongest(windows: readonly Window[], rules: Rules, test: (window: Window) => Measured): Found | undefined {
  let best: Found | undefined;
  for (const window of windows) {
    const found = test(window);
    const hurt = hurtIn(found.seen);
    const counts = hurt >= fewestHurt.lasting || (hurt >= fewestHurt.suspected && window.lengthMs <= faintSuspicionMs);
    if (counts && found.evidence > (best?.evidence ?? rules.suspicion)) best = { ...found, window };
  }
  return best;
}

const isProven = ({ evidence, seen }: Found, rules: Rules): boolean =>
  evidence >= rules.harm && hurtIn(seen) >= fewestHurt.harm;

/** The arms are alike but for what they serve, so any failure counts here, and an outage cancels out. */
function againstControl(windows: readonly Window[], symptom: Rise['symptom'], rules: Rules): Rise | undefined {
  const tolerance = { margin: rules.margins[symptom] / 100, factor: 1 };
  const found = strongest(windows, rules, ({ paired }) => {
    const of = (those: readonly Fate[]): Measured =>
      measure(rateOf(paired.arm, those), rateOf(paired.control, those), tolerance);
    if (symptom === 'failed_handshakes') return of(failures);
    // A client that fails in control and finishes in the arm is no worse off there.
    const silent = of(['silent']);
    return { ...silent, evidence: silent.evidence && Math.min(silent.evidence, of(unserved).evidence) };
  });
  return found && { ...found, kind: isProven(found, rules) ? 'harm' : 'suspected', symptom, against: 'control' };
}

/** Control in the window, or from a little earlier if it has far fewer clients there than the split would give it. */
function witnessOf(windows: readonly Window[], window: Window, rules: Rules): Counts {
  const due = totalOf(window.paired.arm) * rules.controlRatio;
  const near = windows.slice(Math.max(0, windows.indexOf(window) - 2), windows.indexOf(window) + 1);
  return (near.findLast(({ control }) => totalOf(control) >= due / 2 - 2) ?? window).control;
}

/** Timeouts and the like have risen too, as they do in an outage, and as a bad certificate does not make them. */
function hasStalls({ window, seen, expected }: Found): boolean {
  const usual = seen.clients * expectedOf(window, ['stalled']).share;
  const excess = countOf(window.known, ['stalled']) - usual - 3 * Math.sqrt(usual);
  return excess >= Math.max(1.5, (seen.clients * (seen.share - expected)) / 10);
}

function toleranceOf(fate: Fate, { lengthMs }: Window, { margins }: Rules): Tolerance {
  const isSilent = fate === 'silent';
  // In the last seconds, clients that will get in at their next try still look locked out.
  const unretried = 0.05 * Math.min(1, 1000 / lengthMs);
  const margin = Math.max(unretried, margins[isSilent ? 'no_request' : 'failed_handshakes'] / 100);
  // The past is another time of day, with other visitors on other pages.
  return { margin, factor: isSilent ? 2 : 1.5 };
}

/** Nothing was randomised here, so only what a certificate can cause counts, and signs of an outage clear it. */
function againstPast(windows: readonly Window[], fate: Fate, rules: Rules): Rise | undefined {
  const found = strongest(windows, rules, (window) =>
    measure(rateOf(window.known, [fate]), expectedOf(window, [fate]), toleranceOf(fate, window, rules)),
  );
  if (!found) return undefined;
  const { seen, expected, window } = found;
  const control = rateOf(witnessOf(windows, window, rules), [fate]);
  const spared = oddsOfLow(control, Math.max(expected, Math.min(0.005, seen.share / 2)), Math.min(0.95, seen.share));
  // Clients also hang up, or say nothing, when the edge or the network is in trouble.
  const isAmbiguous = fate === 'hung_up' || fate === 'silent';
  if (spared < (isAmbiguous ? 0 : odds.shared) || (isAmbiguous && hasStalls(found))) return undefined;
  // When most clients are hurt, waiting for a thin control's word costs too many of them.
  const isWholesale =
    control.share === 0 &&
    windows
      .slice(Math.max(0, windows.indexOf(window) - 2))
      .some(({ known }) => countOf(known, [fate]) >= Math.max(2 * fewestHurt.harm, 0.6 * totalOf(known)));
  const isUnwitnessed = rules.controlRatio < thinControl && hurtIn(seen) >= fewestUnwitnessed;
  const isPinned = !isAmbiguous || isUnwitnessed || spared >= odds.spared || isWholesale;
  const kind = isPinned && isProven(found, rules) ? 'harm' : 'suspected';
  return { ...found, kind, symptom: fate === 'silent' ? 'no_request' : 'failed_handshakes', against: 'past' };
}

export function risesIn(windows: readonly Window[], rules: Rules): Rise[] {
  return [
    againstControl(windows, 'failed_handshakes', rules),
    againstControl(windows, 'no_request', rules),
    ...(['rejected', 'unmatched', 'hung_up', 'silent'] as const).map((fate) => againstPast(windows, fate, rules)),
  ].filter((rise) => rise !== undefined);
}

/** Many visitors failing now, where nothing pins that on the arm. It stops an advance, and rolls nothing back. */
export function troubleIn(windows: readonly Window[], rules: Rules): Rise | undefined {
  const latest = windows.filter(({ lengthMs, known }) => lengthMs <= ongoing.ms || totalOf(known) <= ongoing.clients);
  const found = strongest(latest, rules, (window) =>
    measure(rateOf(window.known, unserved), expectedOf(window, unserved), outage),
  );
  if (found) {
    const symptom =
      countOf(found.window.known, ['silent']) > hurtIn(found.seen) / 2 ? 'no_request' : 'failed_handshakes';
    const those = symptom === 'no_request' ? (['silent'] as const) : failures;
    const [seen, expected] = [rateOf(found.window.known, those), expectedOf(found.window, those).share];
    return { ...found, seen, expected, kind: 'outage', symptom, against: 'past' };
  }
  if (rules.controlRatio >= thinControl) return undefined;
  // A new version of a browser and a scanner both lack a past, and without control nothing tells them apart.
  const strangers = strongest(latest, rules, (window) => {
    const all = window.known.map((own, fate) => own + window.strangers[fate]!);
    return measure(rateOf(all, ['rejected']), expectedOf(window, ['rejected']), outage);
  });
  return strangers && { ...strangers, kind: 'suspected', symptom: 'failed_handshakes', against: 'past' };
}
