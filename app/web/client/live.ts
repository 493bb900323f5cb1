// Keeps one section of a page loaded and up to date.
import { call, messageOf } from './api.ts';
import { type Child, h, nodesOf, set } from './dom.ts';
import { card, type Section } from './parts.ts';

const shortestPauseMs = 5000;
/** A slow view is asked less often, so that an open tab keeps the store busy a twentieth of the time at most. */
const pausePerLoad = 20;
const focusable = 'a, button, summary, [tabindex]';

/** A refresh must not close what the reader opened, move their focus or scroll the page. */
function replaceContent(slot: HTMLElement, content: Child): void {
  const all = <E extends Element>(selector: string): E[] => [...slot.querySelectorAll<E>(selector)];
  const open = all<HTMLDetailsElement>('details').map((details) => details.open);
  const heights = all<HTMLElement>('.chart').map((chart) => chart.offsetHeight);
  const offsets = all('.scroll, pre').map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop] as const);
  const focused = all(focusable).indexOf(document.activeElement!);
  const { scrollX, scrollY } = window;

  slot.replaceChildren(...nodesOf(content));
  all<HTMLDetailsElement>('details').forEach((details, index) => (details.open = open[index] ?? false));
  all<HTMLElement>('.chart').forEach((chart, index) => (chart.style.minHeight = `${heights[index] ?? 0}px`));
  all('.scroll, pre').forEach((box, index) => box.scrollTo(...(offsets[index] ?? [0, 0])));
  all<HTMLElement>(focusable)[focused]?.focus({ preventScroll: true });
  window.scrollTo(scrollX, scrollY);
}

export interface Watch {
  /** The query string with the filters. */
  readonly search: string;
  readonly signal: AbortSignal;
  isLive(): boolean;
  onUpdate(): void;
}

export function liveSection({ view, title, half, render }: Section, watch: Watch): HTMLElement {
  const { search, signal } = watch;
  const loading = card({ title, half }, set(h('div.loading', 'Loading…'), { role: 'status' }));
  const slot = set(h('div.slot', loading), { 'aria-busy': 'true', 'data-view': view });
  let timer: ReturnType<typeof setTimeout> | undefined;
  let shown: string | undefined;
  signal.addEventListener('abort', () => clearTimeout(timer));

  async function load(): Promise<void> {
    clearTimeout(timer);
    const started = performance.now();
    try {
      const text = await (await call(`/api/views/${view}${search}`, { signal })).text();
      if (text !== shown) replaceContent(slot, render(JSON.parse(text)));
      shown = text;
      watch.onUpdate();
    } catch (error) {
      if (signal.aborted) return;
      // The last numbers go too: left in place, they would pass for current ones.
      shown = undefined;
      const retry = h('button', 'Try again');
      retry.addEventListener('click', () => void load());
      replaceContent(
        slot,
        card({ title, half }, set(h('div.error', h('p', messageOf(error)), retry), { role: 'alert' })),
      );
    }
    slot.setAttribute('aria-busy', 'false');
    loadAfter(Math.max(shortestPauseMs, Math.min(300_000, pausePerLoad * (performance.now() - started))));
  }

  function loadAfter(pauseMs: number): void {
    clearTimeout(timer);
    if (signal.aborted) return;
    timer = setTimeout(() => {
      const isSelecting = getSelection()?.isCollapsed === false && getSelection()?.containsNode(slot, true);
      if (watch.isLive() && !document.hidden && !isSelecting) void load();
      else loadAfter(500);
    }, pauseMs);
  }

  void load();
  return slot;
}
