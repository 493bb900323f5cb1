import * as Plot from '@observablehq/plot';
import type { EdgeRow, HealthData } from '../views/health.ts';
import { chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h } from './dom.ts';
import { amount, count, counted, moment, none, share, span } from './format.ts';
import { badge, card, empty, type Section, section, table, tile } from './parts.ts';

type Stored = NonNullable<HealthData['stored']>;
const elsewhere = (role: string): string => `No ${role} reports on this machine. Run firstflight status where it runs.`;

function lag({ stored, stale_after_ms }: HealthData): HTMLElement {
  if (!stored) return tile('Lag', 'bad', 'Store away', 'Records wait in the collector’s queue.');
  const running = stored.edges.rows.filter(({ stopped }) => !stopped);
  const [oldest] = running.toSorted((a, b) => b.age_ms - a.age_ms);
  if (!oldest) return tile('Lag', 'plain', 'Unknown', 'No running edge was heard from in the last day.');
  return tile(
    'Lag',
    oldest.age_ms > stale_after_ms ? 'bad' : oldest.age_ms > 30_000 ? 'warn' : 'good',
    span(oldest.age_ms),
    `The age of the last stored heartbeat from ${oldest.edge}. Edges send one every 5 s.`,
  );
}

function queue({ local }: HealthData): HTMLElement {
  const { queue_bytes: bytes, queue_limit_bytes: limit } = local?.collector ?? {};
  if (bytes === undefined || limit === undefined) return tile('Queue', 'plain', 'Unknown', elsewhere('collector'));
  return tile(
    'Queue',
    bytes > limit / 2 ? 'warn' : 'good',
    bytes === 0 ? 'Empty' : bytes < 1e6 ? `${amount(bytes / 1e3)} kB` : `${amount(bytes / 1e6)} MB`,
    `${share(bytes, limit)} of the collector’s ${amount(limit / 1e6)} MB on disk.`,
  );
}

function drops({ stored, local }: HealthData): HTMLElement {
  if (!stored) return tile('Drops', 'plain', 'Unknown', 'Losses are recorded in the store.');
  const counts = [...stored.drops.rows.map(({ records }) => records), local?.collector?.failed_records ?? 0];
  const total = counts.reduce<number>((sum, records) => sum + (records ?? 0), 0);
  if (counts.includes(null)) return tile('Drops', 'warn', 'Some', 'A loss in the last day could not be counted.');
  if (total === 0) return tile('Drops', 'good', 'None', 'No record was reported lost or set aside in the last day.');
  return tile(
    'Drops',
    'warn',
    `Up to ${count(total)}`,
    'Records lost or set aside in the last day, or given up by the collector since its start.',
  );
}

function resumption({ local }: HealthData): HTMLElement {
  const title = 'Resumption cross-check';
  const check = local?.edge?.resumption_check;
  if (!check)
    return tile(title, 'plain', 'Unknown', check === null ? 'The edge runs without its module.' : elsewhere('edge'));
  const counts = `Envoy counted ${counted(check.envoy, 'resumed handshake')}, and the module ${count(check.module)}.`;
  return tile(
    title,
    check.agrees ? 'good' : 'bad',
    check.agrees ? 'Agrees' : 'Disagrees',
    counts,
    check.unknown > 0 && `It could not tell for ${count(check.unknown)}.`,
  );
}

function deliveries({ rows, sql }: Stored['deliveries'], now: string): Child {
  if (rows.length === 0) return card({ title: 'Deliveries' }, empty('No connection was delivered in the last hour.'));
  const minutes = rows.map((row) => ({
    ...row,
    from: new Date(row.start),
    to: new Date(Date.parse(row.start) + 60_000),
  }));
  // The axis runs to the present, so that a stall shows as a gap.
  const end = new Date(Math.max(minutes.at(-1)!.to.getTime(), Date.parse(now)));
  const bars = (y: string, label: string): HTMLElement =>
    chart(
      `${label}, minute by minute`,
      (width) => ({
        ...timeMargin,
        height: 200,
        x: {
          ...timeAxis(width),
          domain: [new Date(Math.min(minutes[0]!.from.getTime(), end.getTime() - 900_000)), end],
        },
        y: { grid: true, ticks: 4, label, labelArrow: false, tickFormat: y === 'records' ? '~s' : '~f' },
        marks: [
          Plot.rectY(minutes, { x1: 'from', x2: 'to', y, fill: 'var(--treatment)', fillOpacity: 0.7, insetLeft: 1 }),
        ],
      }),
      'half',
    );
  const numbers = table(
    'Deliveries',
    ['Minute', '#Records', '#Longest lag'],
    rows.map((row) => [moment(row.start), count(row.records), `${amount(row.lag_s)} s`]),
  );
  return card(
    {
      title: 'Deliveries',
      note: 'Connections as they reached the store in the last hour.',
      numbers,
      sql,
      isPrivate: true,
    },
    h('div.pair', bars('records', 'Records a minute'), bars('lag_s', 'Longest lag (s)')),
  );
}

function edgeCells({ edge, stopped, age_ms, split, module }: EdgeRow, staleAfterMs: number): Child[] {
  const percents = Object.entries(JSON.parse(split || '{}') as Record<string, number>).filter(
    ([arm]) => arm !== 'control',
  );
  const standing = stopped
    ? badge('plain', 'stopped')
    : age_ms > staleAfterMs
      ? badge('bad', 'silent')
      : badge('good', 'reporting');
  return [
    h('b', edge),
    standing,
    `${span(age_ms)} ago`,
    percents.map(([arm, percent]) => `${arm} ${percent}%`).join(', ') || none,
    module ? 'yes' : 'no',
  ];
}

function healthCards(data: HealthData): Child {
  const { local, stored } = data;
  const troubles = [...(local?.problems ?? []), ...(local?.warnings ?? [])];
  const edges = stored?.edges.rows.map((row) => edgeCells(row, data.stale_after_ms)) ?? [];
  const processes = local?.processes.map(({ name, state, restarts, started_at }) => [
    h('b', name),
    badge(state === 'running' ? 'good' : 'bad', state),
    started_at ? moment(started_at) : none,
    count(restarts),
  ]);
  const losses =
    stored?.drops.rows.map((row) => [
      row.origin,
      row.cause.replaceAll('_', ' '),
      count(row.times),
      row.records === null ? 'unknown' : count(row.records),
      moment(row.last),
    ]) ?? [];
  return [
    h('div.tiles.four', lag(data), queue(data), drops(data), resumption(data)),
    troubles.length > 0 &&
      card(
        { title: 'Needs attention' },
        h(
          'ul.reasons',
          troubles.map((trouble) => h('li', trouble)),
        ),
      ),
    losses.length > 0 &&
      card(
        { title: 'Drops in the last day', sql: stored?.drops.sql, isPrivate: true },
        table('Drops', ['Where', 'Cause', '#Times', '#Records, at most', 'Last'], losses),
      ),
    stored && deliveries(stored.deliveries, data.now),
    card(
      { title: 'Edges', half: true, sql: stored?.edges.sql },
      edges.length > 0
        ? table('Edges', ['Edge', 'State', 'Heard', 'Split', 'Module'], edges)
        : empty(stored ? 'No edge was heard from in the last day.' : 'The store does not answer.'),
    ),
    card(
      { title: 'Processes on this machine', half: true },
      processes
        ? table('Processes', ['Role', 'State', 'Started', '#Restarts'], processes)
        : empty('firstflight up is not running here.'),
    ),
  ];
}

export const healthSections: Section[] = [section('health', 'Pipeline', healthCards)];
