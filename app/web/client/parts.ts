import type { ViewData, ViewName } from '../views/index.ts';
import { type Child, h, link, set, surface } from './dom.ts';
import { moment } from './format.ts';

export type Tone = 'good' | 'bad' | 'warn' | 'plain';

/** A part of a page: the view that it needs, and the cards that it makes of it. */
export interface Section {
  readonly view: ViewName;
  /** Shown while it loads, and if it fails. */
  readonly title: string;
  readonly half: boolean;
  render(data: unknown): Child;
}

export function section<Name extends ViewName>(
  view: Name,
  title: string,
  render: (data: ViewData<Name>) => Child,
  half = false,
): Section {
  return { view, title, half, render };
}

/** A sign for each tone, so that colour is never the only cue. */
export const signs: Readonly<Record<Tone, string>> = { good: '✓', bad: '✕', warn: '!', plain: '…' };

export function badge(tone: Tone, text: string): HTMLElement {
  return h(`span.badge.${tone}`, set(h('span', signs[tone]), { 'aria-hidden': 'true' }), text);
}

export function bullets(items: readonly Child[]): Child {
  return (
    items.length > 0 &&
    h(
      'ul.reasons',
      items.map((item) => h('li', item)),
    )
  );
}

/** A command line to copy. */
export function command(text: string): HTMLElement {
  const code = h('code', text);
  const copy = surface.isLive && set(h('button', 'Copy'), { type: 'button' });
  if (copy) {
    copy.addEventListener('click', () => {
      // Selects the text too: a page on plain HTTP has no clipboard access, unless it is on this machine.
      getSelection()?.selectAllChildren(code);
      void navigator.clipboard?.writeText(text).then(
        () => (copy.textContent = 'Copied'),
        () => {},
      );
    });
  }
  return h('p.command', code, copy);
}

/** A link to this page with some filters changed. The report has none. */
export function linkWith(filters: Readonly<Record<string, string>>, text: string): Child {
  if (!surface.isLive) return null;
  return link(
    `?${new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), ...filters })}`,
    text,
  );
}

/** States the range that a page's cards cover, with a link that keeps it as it is now. */
export function rangeNote({ from, to }: { from: string; to: string }, more = ''): HTMLElement {
  return h(
    'p.note.range',
    `${moment(from)} to ${moment(to)}. ${more} `,
    linkWith({ from, to }, 'Link to exactly this range'),
  );
}

export function empty(message: string, next?: Child): HTMLElement {
  return h('div.empty', h('p', message), next && h('div.note', next));
}

export interface CardOptions {
  readonly title: string;
  readonly note?: Child;
  readonly half?: boolean;
  /** The chart's numbers, for those who cannot see or point at it. */
  readonly numbers?: HTMLElement;
  /** For links to this card. */
  readonly id?: string;
  /** One statement for each table of numbers. */
  readonly sql?: string | readonly string[];
  /** Said above the SQL. */
  readonly sqlNote?: string;
  /** It reads private tables, so the editor would refuse it. */
  readonly isPrivate?: boolean;
}

export function card(
  { title, note, half, id, numbers, sql, sqlNote, isPrivate }: CardOptions,
  ...body: Child[]
): HTMLElement {
  const shown = (text: string): Child => [
    set(h('pre', h('code', text)), { tabindex: 0 }),
    surface.isLive && !isPrivate && link(`/sql#${encodeURIComponent(text)}`, 'Open in the editor'),
  ];
  const statement = sql && [sqlNote && h('p.note', sqlNote), [sql].flat().map(shown)];
  return h(
    half ? 'section.card.half' : 'section.card',
    set(h('header', h('h2', title), note && h('p.note', note)), { id }),
    body,
    (numbers || statement) &&
      h(
        'footer',
        numbers && h('details', h('summary', 'Numbers'), numbers),
        statement && h('details.sql', h('summary', 'SQL'), statement),
      ),
  );
}

/** A heading that starts with `#` marks a column of numbers. With `stacks`, a phone shows each row as a block. */
export function table(
  label: string,
  headings: readonly string[],
  rows: readonly (readonly Child[])[],
  { stacks = false } = {},
): HTMLElement {
  const kind = (index: number): string => (headings[index]?.startsWith('#') ? '.number' : '');
  const head = headings.map((heading, index) =>
    set(h(`th${kind(index)}`, heading.replace(/^#/, '')), { scope: 'col' }),
  );
  const body = rows.map((row) =>
    h(
      'tr',
      row.map((cell, index) =>
        set(h(`td${kind(index)}`, stacks ? h('div', cell) : cell), {
          'data-label': stacks && headings[index]?.replace(/^#/, ''),
        }),
      ),
    ),
  );
  return scrolling(label, h(stacks ? 'table.stacks' : 'table', h('thead', h('tr', head)), h('tbody', body)));
}

/** A scrolling box. It can take the focus, or a keyboard could not scroll it. */
export function scrolling(label: string, content: HTMLElement): HTMLElement {
  return set(h('div.scroll', content), { tabindex: 0, role: 'group', 'aria-label': label });
}

/** One question, answered in a few large words. */
export function tile(question: string, tone: Tone, answer: string, ...details: Child[]): HTMLElement {
  return h(
    `section.card.tile.${tone}`,
    h('h2', question),
    h('p.answer', answer),
    details.map((detail) => detail && h('p.note', detail)),
  );
}
