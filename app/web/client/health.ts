import * as Plot from '@observablehq/plot';
import type { EdgeRow, HealthData, LocalStatus } from '../views/health.ts';
import { chart, timeAxis, timeMargin } from './charts.ts';
import { type Child, h } from './dom.ts';
import { amount, count, counted, moment, none, share, span } from './format.ts';
import { badge, bullets, card, command, empty, type Section, section, table, tile } from './parts.ts';

type Stored = NonNullable<HealthData['stored']>;
/** How far ahead an edge's clock may be. One that is further ahead would make old heartbeats look fresh. */
const aheadMs = 60_000;

const localOf = ({ local }: HealthData): LocalStatus | undefined => (typeof local === 'object' && local) || undefined;

/** Whether this machine should have a collector that works, and has none. */
const isCollectorDown = (data: HealthData): boolean =>
  localOf(data)?.roles.includes('collector') === true && !localOf(data)?.collector;

/** Why a role's figures are missing, unless "Needs attention" has said so. */
function absence(data: HealthData, role: 'collector' | 'edge'): string | false {
  if (data.local === 'silent' || localOf(data)?.roles.includes(role)) return false;
  return `This machine runs no ${role}. Run firstflight status where one runs.`;
}

function oldestEdge({ stored }: HealthData): EdgeRow | undefined {
  return stored?.edges.rows
    .filter(({ stopped }) => !stopped)
    .sort((a, b) => Math.abs(b.age_ms) - Math.abs(a.age_ms))[0];
}

const behindEdge = ({ stored }: HealthData): EdgeRow | undefined =>
  stored?.edges.rows.find(({ stopped, has_backlog }) => has_backlog && !stopped);

function isFlowing(data: HealthData): boolean {
  if (behindEdge(data)) return false;
  const ageMs = oldestEdge(data)?.age_ms;
  return (
    ageMs !== undefined && ageMs > -aheadMs && ageMs <= Math.min(30_000, data.stale_after_ms) && !isCollectorDown(data)
  );
}

function lag(data: HealthData): HTMLElement {
  if (!data.stored)
    return tile('Lag', 'bad', 'Store away', 'Records wait until it is back, and edges keep their split.');
  if (isCollectorDown(data))
    return tile('Lag', 'bad', 'Collector down', 'The store answers, but gets nothing. Records wait on disk.');
  const behind = behindEdge(data);
  if (behind)
    return tile(
      'Lag',
      'bad',
      'Backlog',
      `Logs of ${behind.edge} have waited over a minute, while its heartbeats arrive.`,
    );
  const oldest = oldestEdge(data);
  if (!oldest) return tile('Lag', 'plain', 'Unknown', 'No running edge was heard from in the last day.');
  if (oldest.age_ms <= -aheadMs)
    return tile('Lag', 'warn', 'Unknown', `The clock of ${oldest.edge} is ${span(-oldest.age_ms)} ahead.`);
  return tile(
    'Lag',
    isFlowing(data) ? 'good' : oldest.age_ms > data.stale_after_ms ? 'bad' : 'warn',
    span(Math.max(0, oldest.age_ms)),
    `The age of the last stored heartbeat from ${oldest.edge}. Edges send one every 5 s.`,
  );
}

function queue(data: HealthData): HTMLElement {
  const collector = localOf(data)?.collector;
  if (!collector) return tile('Queue', 'plain', 'Unknown', absence(data, 'collector'));
  const { queue_bytes: bytes, queue_limit_bytes: limit } = collector;
  return tile(
    'Queue',
    bytes > limit / 2 || !data.stored ? 'warn' : 'good',
    bytes === 0 ? 'Empty' : bytes < 1e6 ? `${amount(bytes / 1e3)} kB` : `${amount(bytes / 1e6)} MB`,
    `${share(bytes, limit)} of the collector’s ${amount(limit / 1e6)} MB on disk.`,
  );
}

function drops(data: HealthData): HTMLElement {
  if (!data.stored) return tile('Drops', 'plain', 'Unknown', 'Losses are recorded in the store.');
  const counts = [
    ...data.stored.drops.rows.map(({ records }) => records),
    localOf(data)?.collector?.failed_records ?? 0,
  ];
  const total = counts.reduce<number>((sum, records) => sum + (records ?? 0), 0);
  if (counts.includes(null)) return tile('Drops', 'warn', 'Some', 'A loss in the last day could not be counted.');
  if (total > 0)
    return tile(
      'Drops',
      'warn',
      `Up to ${count(total)}`,
      'Records lost or set aside in the last day, or given up by the collector since its start.',
    );
  return isFlowing(data)
    ? tile('Drops', 'good', 'None', 'No record was reported lost or set aside in the last day.')
    : tile(
        'Drops',
        'plain',
        'None reported',
        'Edges report their losses along with their records, and those are not arriving.',
      );
}

function resumption(data: HealthData): HTMLElement {
  const title = 'Resumption cross-check';
  const check = localOf(data)?.edge.resumption_check;
  if (!check)
    return tile(
      title,
      'plain',
      'Unknown',
      check === null
        ? 'Only firstflight’s own edge has Envoy’s count, and only while Envoy answers.'
        : absence(data, 'edge'),
    );
  if (check.agrees && check.envoy === 0)
    return tile(title, 'plain', 'Nothing to check', 'No handshake has been resumed yet.');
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

function edgeCells({ edge, stopped, age_ms, split }: EdgeRow, data: HealthData): Child[] {
  const percents = Object.entries(JSON.parse(split || '{}') as Record<string, number>).filter(
    ([arm]) => arm !== 'control',
  );
  const state = stopped
    ? badge('plain', 'stopped')
    : isCollectorDown(data)
      ? badge('plain', 'unknown')
      : age_ms > data.stale_after_ms
        ? badge('bad', 'silent')
        : age_ms <= -aheadMs
          ? badge('warn', 'clock ahead')
          : badge('good', 'reporting');
  return [
    h('b', edge),
    state,
    `${span(Math.max(0, age_ms))} ago`,
    percents.map(([arm, percent]) => `${arm} ${percent}%`).join(', ') || none,
  ];
}

function healthCards(data: HealthData): Child {
  const { stored } = data;
  const local = localOf(data);
  const { problems, warnings } = data.attention;
  const troubles = [...problems, ...warnings].map((line) => line.charAt(0).toUpperCase() + line.slice(1));
  const isSilent = (name: string): boolean =>
    (name === 'store' && !stored) ||
    (name === 'collector' && isCollectorDown(data)) ||
    (name === 'edge' && local?.edge.is_silent === true);
  const edges = stored?.edges.rows.map((row) => edgeCells(row, data)) ?? [];
  const processes = local?.processes.map(({ name, state, restarts, started_at }) => [
    h('b', name),
    state !== 'running' ? badge('bad', state) : isSilent(name) ? badge('bad', 'not answering') : badge('good', state),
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
    troubles.length > 0 &&
      h(
        `section.card.attention.${problems.length > 0 ? 'bad' : 'warn'}`,
        h('h2', 'Needs attention'),
        bullets(troubles),
        command('firstflight status'),
      ),
    h('div.tiles.four', lag(data), queue(data), drops(data), resumption(data)),
    losses.length > 0 &&
      card(
        { title: 'Drops in the last day', sql: stored?.drops.sql, isPrivate: true },
        table('Drops', ['Where', 'Cause', '#Times', '#Records, at most', 'Last'], losses),
      ),
    stored && deliveries(stored.deliveries, data.now),
    card(
      { title: 'Edges', half: true, sql: stored?.edges.sql },
      edges.length > 0
        ? table('Edges', ['Edge', 'State', 'Heard', 'Split'], edges, { stacks: true })
        : empty(stored ? 'No edge was heard from in the last day.' : 'Unknown for now.'),
    ),
    card(
      { title: 'Processes on this machine', half: true },
      processes
        ? table('Processes', ['Role', 'State', 'Started', '#Restarts'], processes, { stacks: true })
        : empty(data.local === 'silent' ? 'Unknown for now.' : 'firstflight up is not running here.'),
    ),
  ];
}

export const healthSections: Section[] = [section('health', 'Pipeline', healthCards)];
