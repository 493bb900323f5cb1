// One kind of failure, with the picture, steps and requests of a visit that had it.
import type { Conditions, FailureKind, JourneyKey } from '../views/failed-visits.ts';
import { type Child, h, set, surface } from './dom.ts';
import { count, counted, moment, ms, named } from './format.ts';

export const journeyLabel = ({ target, region, journey }: JourneyKey): string =>
  [named(region), journey, target?.replace(/^https:\/\//, '')].filter(Boolean).join(' · ');

export const conditionsLabel = ({ browser, network, device, arm }: Conditions): string =>
  [named(browser), network, device, arm].filter((part) => part && part !== 'real').join(', ');

interface Bar {
  readonly label: string;
  readonly startMs: number;
  readonly lengthMs: number;
  readonly words: string;
  readonly hasFailed: boolean;
  readonly isStep: boolean;
}

function barsOf({ steps, requests }: FailureKind): Bar[] {
  const ofSteps = steps.map(({ verb, subject, time_ms, duration_us, error }, index) => ({
    label: `${index + 1}. ${verb} ${subject}`,
    startMs: time_ms,
    lengthMs: duration_us / 1000,
    words: [ms(duration_us / 1000), error && 'failed'].filter(Boolean).join(', '),
    hasFailed: Boolean(error),
    isStep: true,
  }));
  const endMs = Math.max(...ofSteps.map(({ startMs, lengthMs }) => startMs + lengthMs));
  const ofRequests = requests.map(({ method, url, time_ms, duration_us, tls_us, status, error }) => ({
    label: `${method} ${url.replace(/^https:\/\//, '')}`,
    startMs: time_ms,
    lengthMs: duration_us === null ? Math.max(0, endMs - time_ms) : Number(duration_us) / 1000,
    words: [
      error ?? status,
      duration_us === null ? 'unfinished' : ms(duration_us / 1000),
      tls_us && `TLS ${ms(tls_us / 1000)}`,
    ]
      .filter(Boolean)
      .join(', '),
    hasFailed: Boolean(error) || (status ?? 0) >= 400,
    isStep: false,
  }));
  return [...ofSteps, ...ofRequests].sort((a, b) => a.startMs - b.startMs);
}

function waterfall(kind: FailureKind): Child {
  const bars = barsOf(kind);
  if (bars.length === 0) return null;
  const from = bars[0]!.startMs;
  const length = Math.max(1, ...bars.map(({ startMs, lengthMs }) => startMs + lengthMs - from));
  const percent = (ms: number): string => `${((100 * ms) / length).toFixed(2)}%`;
  const rows = bars.map(({ label, startMs, lengthMs, words, hasFailed, isStep }) =>
    h(
      `li${isStep ? '.step' : ''}${hasFailed ? '.bad' : ''}`,
      h('span', label),
      h('span.track', set(h('i'), { style: `margin-left: ${percent(startMs - from)}; width: ${percent(lengthMs)}` })),
      h('span.note', words),
    ),
  );
  return h('details', h('summary', `Steps and requests of this visit, over ${ms(length)}`), h('ol.waterfall', rows));
}

export function failureItem(kind: FailureKind): HTMLElement {
  const { screenshot, visits, retried_visits, first, last } = kind;
  const image =
    screenshot &&
    set(h('img'), { src: surface.screenshotUrl(screenshot), alt: `The page when ${journeyLabel(kind)} failed` });
  const when = visits === 1 ? moment(last) : `${counted(visits, 'visit')} from ${moment(first)} to ${moment(last)}`;
  return set(
    h(
      'li',
      // Opening it enlarges the picture, in the report too, which has no script.
      image
        ? h('details.picture', set(h('summary', image), { title: 'Enlarge or shrink' }))
        : h('p.note.picture', 'No screenshot was sent.'),
      h(
        'div',
        h('h3', journeyLabel(kind)),
        h('p', kind.error ?? 'No error was recorded.'),
        h(
          'p.note',
          [
            when,
            ...(visits > 1 ? [...kind.browsers, ...kind.arms] : [conditionsLabel(kind)]),
            retried_visits > 0 && `${count(retried_visits)} tried again`,
          ]
            .filter(Boolean)
            .join(' · '),
          visits > 1 && h('span.line', `Shown: ${moment(kind.time)} in ${conditionsLabel(kind)}`),
          h('span.line', kind.last_url),
          h('span.line', `Visit and trace ${kind.visit}`),
        ),
        waterfall(kind),
      ),
    ),
    { 'data-key': JSON.stringify([journeyLabel(kind), kind.error_kind]) },
  );
}
