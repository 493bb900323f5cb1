// The table of arms compared in real browsers, for a terminal.
import { formatTable } from '../../infra/table.ts';
import { controlArm } from '../../model/record.ts';
import { printable } from '../../model/text.ts';
import type { Change, Interval } from '../../model/verdict.ts';
import type { BrowserCell } from './cell.ts';

type Column = readonly [title: string, value: (cell: BrowserCell) => string];

const signed = (value: number, decimals: number): string =>
  `${value < 0 ? '−' : value > 0 ? '+' : ''}${Math.abs(value).toFixed(decimals)}`;

/** Rounds away from the estimate, so that a printed interval is never narrower than the real one. */
function outwards({ low, high }: Interval, decimals: number): [number, number] {
  const scale = 10 ** decimals;
  return [Math.floor(low * scale + 1e-9) / scale, Math.ceil(high * scale - 1e-9) / scale];
}

/** `−5.1 (−5.9 to −4.3)`, with more decimals where one would make a bound look like zero. */
export function intervalText(interval: Interval): string {
  const hidesSign = (decimals: number): boolean =>
    interval.low * interval.high > 0 && outwards(interval, decimals).includes(0);
  const decimals = [1, 2].find((count) => !hidesSign(count)) ?? 3;
  const [low, high] = outwards(interval, decimals).map((bound) => signed(bound, decimals));
  return `${signed(Number(interval.estimate.toFixed(decimals)), decimals)} (${low} to ${high})`;
}

/** What a change amounts to, in words. */
export function findingText(change: Change): string {
  if (change.kind === 'no_answer') return `no answer yet: ${change.reason}`;
  if (change.finding !== 'unclear') return change.finding;
  return `no difference larger than ${Math.max(...outwards(change.change_ms, 1).map(Math.abs)).toFixed(1)} ms`;
}

const inMs = (change: Change): string | null => (change.kind === 'measured' ? intervalText(change.change_ms) : null);
const inPercent = (change: Change): string | null =>
  change.kind === 'measured' ? intervalText(change.change_percent) : null;
const medians = (change: Change): (string | null)[] =>
  change.kind === 'measured' ? [change.control_ms.toFixed(1), change.treatment_ms.toFixed(1)] : [null, null];

/** The columns that tell the cells apart. Region and device appear only where they say something. */
function placeColumns(cells: readonly BrowserCell[]): Column[] {
  const region: Column = ['region', (cell) => cell.region];
  const device: Column = ['device', (cell) => cell.device];
  return [
    ...(cells.some((cell) => cell.region !== 'local') ? [region] : []),
    ['browser', (cell) => cell.browser],
    ['network', (cell) => cell.network],
    ...(cells.some((cell) => cell.device !== 'real') ? [device] : []),
  ];
}

/** Cells of one arm with the same setups, site and verification. */
function formatGroup(cells: readonly BrowserCell[]): string[] {
  const { arm, setups, target, verification } = cells[0]!;
  const keys = [setups.control, setups.treatment].map((setup) => setup?.split(',')[0]);
  const arms = keys[0] && keys[1] && keys[0] !== keys[1] ? [keys[0], keys[1]] : [controlArm, arm];
  const named = (name: string, setup: string | null): string => (setup ? `${name} (${setup})` : name);
  const subject = `${named(arm, setups.treatment)} against ${named(controlArm, setups.control)}`;
  const site = `${target && ` on ${target}`}${verification === 'warm' ? ', warm verification' : ''}`;

  const places = placeColumns(cells);
  const titles = places.map(([title]) => title);
  const placeOf = (cell: BrowserCell): string[] => places.map(([, value]) => value(cell));
  const hasFailures = cells.some(({ failed_visits }) => failed_visits.control + failed_visits.treatment > 0);
  const ifFailures = (text: string): string[] => (hasFailures ? [text] : []);
  const firstPages = formatTable(
    [...titles, 'pairs', ...ifFailures('failed'), ...arms, 'change, ms (95%)', 'first response', 'load', 'TLS time'],
    cells.map((cell) => [
      ...placeOf(cell),
      cell.pairs,
      ...ifFailures(`${cell.failed_visits.control} / ${cell.failed_visits.treatment}`),
      ...medians(cell.tls),
      ...[cell.tls, cell.first_response, cell.load].map(inMs),
      findingText(cell.tls),
    ]),
  );
  const journeyRows = cells.flatMap((cell) =>
    cell.journeys.map(({ journey, pairs, tls, load }) => [
      ...placeOf(cell),
      ...[journey, pairs, ...medians(load), inMs(load), inPercent(load), inMs(tls), inPercent(tls)],
    ]),
  );
  const journeyHeader = [...titles, 'journey', 'pairs', ...arms, 'change, ms (95%)', 'in %', 'TLS, ms', 'TLS, in %'];
  return [
    `${printable(`TLS time of a first visit, in ms: ${subject}${site}`)}\n${firstPages}`,
    ...(journeyRows.length > 0
      ? [`Whole journeys, as the sum of their pages' load times:\n${formatTable(journeyHeader, journeyRows)}`]
      : []),
    ...ifFailures(printable(`Failed visits are ${controlArm} / ${arm}. Their pairs enter no time.`)),
  ];
}

/** Whether the first response moved by about a round trip, which a TLS time mostly is, while the handshake did not. */
function hasRoundTripStep({ tls, first_response: response }: BrowserCell): boolean {
  if (tls.kind !== 'measured' || response.kind !== 'measured' || response.finding === 'unclear') return false;
  return Math.abs(response.change_ms.estimate - tls.change_ms.estimate) > Math.max(10, tls.control_ms / 2);
}

const stepNote =
  "Where the first response moves by about a round trip, the page's first bytes probably fit TCP's window in one arm\n" +
  "only: a longer handshake can leave a wider window. That depends on the page's size and the server's TCP.";

export function formatBrowserCells(cells: readonly BrowserCell[]): string {
  const groups = Map.groupBy(cells, (cell) => JSON.stringify([cell.arm, cell.setups, cell.target, cell.verification]));
  const notes = [
    "Times are medians. A change is the median of the pairs' differences; below zero is faster.",
    ...(cells.some(hasRoundTripStep) ? [stepNote] : []),
  ];
  return [...[...groups.values()].flatMap(formatGroup), notes.join('\n')].join('\n\n');
}
