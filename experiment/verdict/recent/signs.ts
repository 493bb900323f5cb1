// The change detector's tests on the windows of one segment. An arm's failures are held against three things: the
// clients themselves, control in the same window, and what the same fingerprints did earlier. The first and the last
// need no control, so they work at 100%. Their findings are dropped if control shares the rise.
import type { VerdictSettings } from '../../../model/config/verdict.ts';
import type { RecentFinding } from '../../../model/verdict.ts';
import { countOf, type Counts, placesOf, type Tally } from './counts.ts';
import { rateIn } from './past.ts';
import { type Outcome, outcomes } from './periods.ts';
import { countEvidence, oddsOfLow, type Rate, riseEvidence, type Tolerance } from './rise.ts';
import { ownControls, type Window } from './windows.ts';

interface Measured {
  readonly evidence: number;
  /** The number of clients that are hurt, which are those at `places` in `counts`. */
  readonly hurt: number;
  readonly counts: Counts;
  readonly places: readonly number[];
  /** The rate that was tested, and the share that it was held against. */
  readonly seen: Rate;
  readonly expected: number;
}

type Test = (window: Window) => Measured;
type Found = Measured & { readonly window: Window };
export type Rise = Found & Pick<RecentFinding, 'kind' | 'symptom' | 'against'>;

export interface Rules {
  readonly margins: VerdictSettings['margins'];
  /** The evidence that shows harm, and that which raises a suspicion. */
  readonly harm: number;
  readonly suspicion: number;
  /** By the newest split: control's clients for each of the arm's, and the arm's share of all. */
  readonly controlRatio: number;
  readonly share: number;
  /** The windows of all the arm's clients. */
  readonly overall: readonly Window[];
}

/** The outcomes that a certificate can cause. */
const causes = ['rejected', 'unmatched', 'hung_up', 'silent'] as const;
type Cause = (typeof causes)[number];
/** How many tests below can find harm: against the clients themselves, against control, and against the past. */
export const harmTests = Object.keys(ownControls).length + 2 + causes.length;

const failures: readonly Outcome[] = ['rejected', 'unmatched', 'hung_up', 'stalled'];
const codesOf = (...those: Outcome[]): number[] => those.map((outcome) => outcomes.indexOf(outcome));
const codes = { stalled: codesOf('stalled'), hungUp: codesOf('hung_up'), refused: codesOf('rejected', 'unmatched') };
const at = {
  served: placesOf(['served']),
  failed: placesOf(failures),
  silent: placesOf(['silent']),
  stalled: placesOf(['stalled']),
  unserved: placesOf(outcomes.slice(1)),
  unhelped: placesOf(['hung_up'], ['unhelped']),
  lost: placesOf(['rejected', 'unmatched'], ['lost']),
  returning: placesOf(outcomes, ['regular', 'lost']),
};
/**
 * The fewest hurt clients for each kind of finding. A few addresses can share an owner, and so fail together for a
 * reason of their own. Hang-ups and silence have more causes than a refusal, so against the past they take more.
 */
const fewestHurt = { harm: 10, ambiguous: 20, ownControls: 5, suspected: 3, beyondAnyScan: 1000 };
/** A suspicion lasts this long after the failures, and longer only while they go on. */
const briefMs = 900_000;
/** The base rate of clients that are their own control, until control shows a higher one. */
const ownControlPrior: Rate = { clients: 20_000, share: 0.001 };
/** The share of a segment from which a few regulars that keep refusing the arm are harm. */
const partnersShare = 0.1;
/** The rise in failures that is called an outage. */
const outage: Tolerance = { margin: 0.03, factor: 2 };
/** Below this many of control's clients for each of the arm's, control is too small to show a rise in time. */
const thinControl = 0.02;
/**
 * Thresholds, as log odds: control `shared` a rise or was `spared` it; the victims were `known` clients; served clients
 * are `missing`; a rise has `ended`. At 95%, `spared` takes about 300 victims. A lower one would roll back on scans.
 */
const odds = { shared: -3, spared: 12, known: 7, missing: 7, ended: 7 };

const rateOf = (hurt: number, clients: number): Rate => ({ clients, share: clients > 0 ? hurt / clients : 0 });
const symptomOf = (cause: string): Rise['symptom'] => (cause === 'silent' ? 'no_request' : 'failed_handshakes');
/** Whether an outage can give this outcome too: clients then hang up, or send no request. */
const isAmbiguous = (cause: string): boolean => cause === 'hung_up' || cause === 'silent';

/** The clients at `places`, as a share of `among`. */
function measure(
  counts: Counts,
  places: readonly number[],
  among: Counts,
  reference: Rate,
  tolerance: Tolerance,
): Measured {
  const hurt = countOf(counts, places);
  const seen = rateOf(hurt, countOf(among));
  const evidence = hurt > 0 ? riseEvidence(seen, reference, tolerance) : 0;
  return { evidence, hurt, counts, places, seen, expected: reference.share };
}

/** The window with the most evidence, if that is suspicious. Its start is the likeliest time of the change. */
function strongest(windows: readonly Window[], rules: Rules, test: Test): Found | undefined {
  let best: Found | undefined;
  for (const window of windows) {
    const found = test(window);
    if (found.hurt >= fewestHurt.suspected && found.evidence > (best?.evidence ?? rules.suspicion))
      best = { ...found, window };
  }
  return best;
}

const excessOf = ({ hurt, seen, expected }: Measured): number => hurt - seen.clients * expected;

/** The newer half of the window has its part of the rise, as it does not after a scan or an outage has ended. */
function isGoingOn(windows: readonly Window[], found: Found, test: Test): boolean {
  const newer = windows.find(({ lengthMs }) => lengthMs < 0.55 * found.window.lengthMs);
  return !!newer && excessOf(test(newer)) >= Math.max(2, excessOf(found) / 4);
}

/**
 * The clients since the last failures are clean beyond chance. Scans that are days apart fill both halves of a long
 * window, and only this tells them from a rise that lasts.
 */
function hasEnded(windows: readonly Window[], found: Found, test: Test): boolean {
  let failing: Measured = found;
  for (const window of windows.slice(windows.indexOf(found.window) + 1)) {
    const newer = test(window);
    if (excessOf(newer) < 2) {
      return oddsOfLow(newer.seen, Math.max(newer.expected, 0.005), Math.min(0.95, failing.seen.share)) >= odds.ended;
    }
    if (window.lengthMs <= briefMs) return false;
    failing = newer;
  }
  return false;
}

const isCurrent = (windows: readonly Window[], found: Found, test: Test): boolean =>
  found.window.lengthMs <= briefMs || (isGoingOn(windows, found, test) && !hasEnded(windows, found, test));

/**
 * Control's clients in the window, or in a slightly longer one if it has far fewer clients there than the split would
 * give it.
 */
function controlNear(windows: readonly Window[], window: Window, rules: Rules): Tally {
  const due = countOf(window.paired.arm) * rules.controlRatio;
  const near = windows.slice(Math.max(0, windows.indexOf(window) - 2), windows.indexOf(window) + 1);
  return (near.findLast(({ control }) => countOf(control.clients) >= due / 2 - 2) ?? window).control;
}

/** Timeouts have risen too, or second chances fail as well. An outage does that, and a bad certificate does not. */
function isOutage(found: Found, rules: Rules): boolean {
  const hasSigns = ({ known, expected }: Window): boolean => {
    const share = rateIn(expected, codes.stalled).share + rateIn(expected, codes.hungUp).share / 10;
    const usual = share * countOf(known.visits);
    const signs = countOf(known.visits, at.stalled) + countOf(known.clients, at.unhelped);
    return signs - usual - 3 * Math.sqrt(usual) >= Math.max(1.5, excessOf(found) / 10);
  };
  // Among many small segments, one may have none of an outage's timeouts.
  return [found.window, ...rules.overall.filter(({ lengthMs }) => lengthMs === found.window.lengthMs)].some(hasSigns);
}

/** Control shares the rise, or it comes with an outage. `control` is control's rate of the same thing. */
function isExcused(found: Found, cause: string, control: Rate, rules: Rules): boolean {
  const { seen, expected } = found;
  const spared = oddsOfLow(control, Math.max(expected, Math.min(0.005, seen.share / 2)), Math.min(0.95, seen.share));
  return isAmbiguous(cause) ? spared < 0 || isOutage(found, rules) : spared < odds.shared;
}

/**
 * The regulars that keep refusing the arm, if there are enough to matter, and otherwise 0. Each of them is a certain
 * victim, so they are counted and not tested as a sample: a closed population may never have enough for a test. They
 * matter if they are a tenth of their segment, or if ten or more are above the `tolerated` share of it.
 */
function lostBeyondDoubt({ known: { clients } }: Window, tolerated: number): number {
  const refusing = countOf(clients, at.lost);
  // A client counts by the first failure of its run, which for a few victims was an unrelated hang-up.
  const lost = refusing + Math.min(countOf(clients, ownControls.hung_up), Math.floor(refusing / 2));
  const least = lost >= fewestHurt.harm ? Math.min(partnersShare, tolerated) : partnersShare;
  return lost >= least * countOf(clients) ? lost : 0;
}

/** Tests the clients that fail in the arm and are served with control's certificates. Each is its own control. */
function againstThemselves(
  windows: readonly Window[],
  cause: keyof typeof ownControls,
  rules: Rules,
): Rise | undefined {
  const [places, tolerance] = [ownControls[cause], { margin: rules.margins.failed_handshakes / 100, factor: 1.5 }];
  const test: Test = ({ known: { clients, visits }, expected, ownControlShare }) => {
    // Where refusals happen by chance, a client that comes often is likely to have had one.
    const byChance = cause === 'refused' ? rateIn(expected, codes.refused).share : 0;
    const perClient = countOf(visits) / Math.max(1, countOf(clients));
    const share = Math.min(1, ownControlPrior.share + Math.max(ownControlShare, byChance * perClient));
    return measure(clients, places, clients, { clients: ownControlPrior.clients, share }, tolerance);
  };
  const whole = windows[0]!;
  // To be lost by chance, a client has to be refused by chance twice.
  const tolerated = ownControlPrior.share + test(whole).expected ** 2 + tolerance.margin;
  const lost = cause === 'refused' ? lostBeyondDoubt(whole, tolerated) : 0;
  const found = strongest(windows, rules, test) ?? (lost > 0 && { ...test(whole), window: whole });
  if (!found) return undefined;
  const { clients } = controlNear(windows, found.window, rules);
  if (isExcused(found, cause, rateOf(countOf(clients, places), countOf(clients)), rules)) return undefined;
  const isHarm = Math.max(lost, found.evidence >= rules.harm ? found.hurt : 0) >= fewestHurt.ownControls;
  return { ...found, kind: isHarm ? 'harm' : 'suspected', symptom: symptomOf(cause), against: 'themselves' };
}

const pairedOf = ({ paired }: Window, places: readonly number[], margin: number): Measured =>
  measure(paired.arm, places, paired.arm, rateOf(countOf(paired.control, places), countOf(paired.control)), {
    margin: margin / 100,
    factor: 1,
  });

/**
 * Tests the arm against control. They differ only in what they serve, so any failure counts, and an outage cancels out.
 */
function againstControl(windows: readonly Window[], symptom: Rise['symptom'], rules: Rules): Rise | undefined {
  const margin = rules.margins[symptom];
  const test: Test = (window) => {
    if (symptom === 'failed_handshakes') return pairedOf(window, at.failed, margin);
    // A client that fails in control and finishes in the arm is no worse off there.
    const silent = pairedOf(window, at.silent, margin);
    if (silent.evidence === 0) return silent;
    return { ...silent, evidence: Math.min(silent.evidence, pairedOf(window, at.unserved, margin).evidence) };
  };
  const found = strongest(windows, rules, test);
  const isHarm = !!found && found.evidence >= rules.harm && found.hurt >= fewestHurt.harm;
  if (!found || !(isHarm || isCurrent(windows, found, test))) return undefined;
  return { ...found, kind: isHarm ? 'harm' : 'suspected', symptom, against: 'control' };
}

const placesByCause = Object.fromEntries(
  causes.map((cause) => [
    cause,
    {
      hurt: placesOf([cause], ['stranger', 'regular', 'rescued', 'lost']),
      known: placesOf([cause], ['regular', 'rescued', 'lost']),
      returning: placesOf([cause], ['regular', 'lost']),
    },
  ]),
);

/** More of the hurt were served before, or rescued after, than chance would give. No scan has such clients. */
function hasKnownVictims({ window: { known }, expected }: Found, cause: Cause): boolean {
  const exceeds = (places: readonly number[], visits: number): boolean => {
    const [hurt, usual] = [countOf(known.clients, places), 1.5 * Math.max(expected, 0.001) * visits];
    return hurt >= fewestHurt.ownControls && hurt > usual && countEvidence(hurt, usual) >= odds.known;
  };
  const places = placesByCause[cause]!;
  return exceeds(places.known, countOf(known.visits)) || exceeds(places.returning, countOf(known.visits, at.returning));
}

/** The failures have taken the place of the arm's usual clients. A scan comes on top of those. */
function areServedMissing(windows: readonly Window[], found: Found, test: Test, rules: Rules): boolean {
  const isMissing = (window: Window): boolean => {
    const [served, usual] = [countOf(window.known.visits, at.served), 0.7 * rules.share * window.usuallyServed()];
    return served < usual && countEvidence(served, usual) >= odds.missing && test(window).hurt >= served;
  };
  // Once a break fills the whole sample, there is no earlier pace to go by.
  if (found.hurt >= Math.max(fewestHurt.beyondAnyScan, 10 * countOf(found.window.known.visits, at.served))) return true;
  // Over a longer time a fingerprint may fade by itself, as its browser is updated.
  const shortest = windows.findLast((window) => test(window).hurt >= 0.8 * found.hurt)!;
  const near = windows.filter(({ lengthMs }) => lengthMs >= shortest.lengthMs && lengthMs < 2.2 * shortest.lengthMs);
  return isCurrent(windows, { ...test(shortest), window: shortest }, test) && near.some(isMissing);
}

function toleranceOf(cause: Cause, { lengthMs }: Window, { margins }: Rules): Tolerance {
  // In the last seconds, clients that will get in at their next try still seem locked out.
  const unretried = 0.05 * Math.min(1, 1000 / lengthMs);
  // The past is another time of day, with other visitors on other pages.
  return cause === 'silent'
    ? { margin: Math.max(unretried, margins.no_request / 100), factor: 2 }
    : { margin: Math.max(unretried, margins.failed_handshakes / 100), factor: 1.5 };
}

/**
 * Tests the arm against its past. That is not randomised, so a rise is harm only with a sign that it is neither a scan
 * nor an outage. Without control, victims that are new and never retry leave the same records as strangers who would
 * reject any certificate, and so only hold the rollout.
 */
function againstPast(windows: readonly Window[], cause: Cause, rules: Rules): Rise | undefined {
  const [places, code] = [placesByCause[cause]!.hurt, codesOf(cause)];
  const test: Test = (window) => {
    const { clients, visits } = window.known;
    return measure(clients, places, visits, rateIn(window.expected, code), toleranceOf(cause, window, rules));
  };
  const found = strongest(windows, rules, test);
  if (!found) return undefined;
  const control = controlNear(windows, found.window, rules);
  if (isExcused(found, cause, rateOf(countOf(control.clients, places), countOf(control.visits)), rules))
    return undefined;
  const isArms =
    hasKnownVictims(found, cause) ||
    areServedMissing(windows, found, test, rules) ||
    pairedOf(found.window, places, 0).evidence >= odds.spared;
  const fewest = isAmbiguous(cause) ? fewestHurt.ambiguous : fewestHurt.harm;
  const isHarm = isArms && found.evidence >= rules.harm && excessOf(found) >= fewest - 0.5;
  if (!isHarm && !isCurrent(windows, found, test)) return undefined;
  return { ...found, kind: isHarm ? 'harm' : 'suspected', symptom: symptomOf(cause), against: 'past' };
}

export function risesIn(windows: readonly Window[], rules: Rules): Rise[] {
  if (windows.length === 0) return [];
  return [
    ...(['refused', 'hung_up', 'silent'] as const).map((cause) => againstThemselves(windows, cause, rules)),
    againstControl(windows, 'failed_handshakes', rules),
    againstControl(windows, 'no_request', rules),
    ...causes.map((cause) => againstPast(windows, cause, rules)),
  ].filter((rise) => rise !== undefined);
}

/** Many visitors failing now, where nothing pins that on the arm. It stops an advance, and rolls nothing back. */
export function troubleIn(windows: readonly Window[], rules: Rules): Rise | undefined {
  const rise = (those: readonly Outcome[], who: 'known' | 'everyone'): Omit<Rise, 'kind'> | undefined => {
    const [places, own] = [placesOf(those), codesOf(...those)];
    const test: Test = (window) => {
      const reference = rateIn(who === 'known' ? window.expected : window.earlier, own);
      return measure(window[who].clients, places, window[who].visits, reference, outage);
    };
    const found = strongest(windows, rules, test);
    if (!found || !isCurrent(windows, found, test)) return undefined;
    return { ...found, symptom: symptomOf(those[0]!), against: 'past' };
  };
  const known = rise(failures, 'known') ?? rise(['stalled'], 'known') ?? rise(['silent'], 'known');
  if (known) return { ...known, kind: 'outage' };
  // A new version of a browser and a scanner both lack a past, and without control only rescues tell them apart.
  const unknown = rules.controlRatio < thinControl && rise(['rejected', 'hung_up'], 'everyone');
  return unknown ? { ...unknown, kind: 'suspected' } : undefined;
}
