// Keeps a page's sections loaded and up to date, and says so when it cannot.
import { call, reasonOf } from './api.ts';
import { type Child, h, nodesOf, set } from './dom.ts';
import { card, type Section } from './parts.ts';

const shortestPauseMs = 5000;
const longestPauseMs = 30_000;
/** The pause as a multiple of a view's load time, so that an open tab leaves the store time for other work. */
const pausePerLoad = 10;
const viewDeadlineMs = 120_000;
/** Figures whose refresh takes longer than this are marked as old. */
const lateMs = 8000;
/** How long new figures wait for a reader who is selecting the old ones. */
const selectingMs = 8000;
const focusable = 'a, button, summary, [tabindex]';

/** Replaces a slot's content, and keeps what the reader has opened, their focus and the scroll positions. */
function replaceContent(slot: HTMLElement, content: Child): void {
  const all = <E extends Element>(selector: string): E[] => [...slot.querySelectorAll<E>(selector)];
  // Identifies a `details` by its card or item, since those come and go and positions shift.
  const keyOf = (details: Element): string => {
    const owner = details.closest<HTMLElement>('[data-key], .card') ?? slot;
    return `${owner.dataset.key ?? owner.querySelector('h2')?.textContent} ${[...owner.querySelectorAll('details')].indexOf(details as HTMLDetailsElement)}`;
  };
  const open = new Set(all('details[open]').map(keyOf));
  const heights = all<HTMLElement>('.chart').map((chart) => chart.offsetHeight);
  const offsets = all('.scroll, pre').map(({ scrollLeft, scrollTop }) => [scrollLeft, scrollTop] as const);
  const focused = all(focusable).indexOf(document.activeElement!);
  const { scrollX, scrollY } = window;

  slot.replaceChildren(...nodesOf(content));
  all<HTMLDetailsElement>('details').forEach((details) => (details.open = open.has(keyOf(details))));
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

/** One view, and the sections that are drawn from it. */
export class LiveView {
  readonly slots = new Map<Section, HTMLElement>();
  readonly view: string;
  readonly #watch: Watch;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #loading: AbortController | undefined;
  #shown: string | undefined;
  #shownAt = 0;
  #lastLoadMs = 0;

  constructor(sections: readonly Section[], watch: Watch) {
    this.view = sections[0]!.view;
    this.#watch = watch;
    for (const section of sections) {
      const loading = card(section, set(h('div.loading', 'Loading…'), { role: 'status' }));
      this.slots.set(section, set(h('div.slot', loading), { 'aria-busy': 'true', 'data-view': this.view }));
    }
    watch.signal.addEventListener('abort', () => clearTimeout(this.#timer));
    void this.load();
  }

  /** Loads it now, in place of a load that is under way. */
  async load(): Promise<void> {
    const { search, signal } = this.#watch;
    clearTimeout(this.#timer);
    this.#loading?.abort();
    const own = (this.#loading = new AbortController());
    const started = performance.now();
    const late = setTimeout(() => !own.signal.aborted && this.markOld(), lateMs);
    let pauseMs = shortestPauseMs;
    try {
      const response = await call(
        `/api/views/${this.view}${search}`,
        { signal: AbortSignal.any([signal, own.signal]) },
        viewDeadlineMs,
      );
      this.#show(await response.text());
      // One slow load, as after a stall, does not slow the page down.
      const tookMs = performance.now() - started;
      pauseMs = Math.min(longestPauseMs, Math.max(pauseMs, pausePerLoad * Math.min(tookMs, this.#lastLoadMs)));
      this.#lastLoadMs = tookMs;
    } catch (error) {
      if (signal.aborted || own.signal.aborted) return;
      this.fail(reasonOf(error));
    } finally {
      clearTimeout(late);
    }
    this.#loadAfter(pauseMs);
  }

  /** Marks the figures as old, which removes their green, until the next ones come. */
  markOld(): void {
    if (this.#shown === undefined) return;
    for (const slot of this.slots.values()) slot.classList.add('old');
  }

  /** Shows an error in place of the last numbers, which would otherwise pass for current ones. */
  fail(message: string): void {
    this.#shown = undefined;
    for (const [index, [section, slot]] of [...this.slots].entries()) {
      const retry = h('button', 'Try again');
      retry.addEventListener('click', () => void this.load());
      replaceContent(
        slot,
        index === 0 && card(section, set(h('div.error', h('p', message), retry), { role: 'alert' })),
      );
      slot.className = 'slot';
      slot.setAttribute('aria-busy', 'false');
    }
  }

  #show(text: string): void {
    const selection = getSelection();
    const isSelecting =
      selection?.isCollapsed === false && [...this.slots.values()].some((slot) => selection.containsNode(slot, true));
    if (
      isSelecting &&
      this.#shown !== undefined &&
      text !== this.#shown &&
      performance.now() - this.#shownAt < selectingMs
    )
      return;
    const data: unknown = JSON.parse(text);
    for (const [{ render }, slot] of this.slots) {
      if (text !== this.#shown) replaceContent(slot, render(data));
      slot.className = 'slot';
      slot.setAttribute('aria-busy', 'false');
    }
    [this.#shown, this.#shownAt] = [text, performance.now()];
    this.#watch.onUpdate();
  }

  #loadAfter(pauseMs: number): void {
    if (this.#watch.signal.aborted) return;
    this.#timer = setTimeout(() => {
      if (this.#watch.isLive() && !document.hidden) return void this.load();
      this.markOld();
      this.#loadAfter(250);
    }, pauseMs);
  }
}

const pulseEveryMs = 3000;
const pulseDeadlineMs = 11_000;

/**
 * Asks whether the server and its store answer, for ever. `onChange` gets the reason why not, or nothing once they do
 * again or the split has changed.
 */
export async function watchPulse(
  isLive: () => boolean,
  onChange: (problem: string | undefined) => void,
): Promise<never> {
  for (let last: string | undefined; ; await new Promise((resolve) => setTimeout(resolve, pulseEveryMs))) {
    if (!isLive() || document.hidden) continue;
    let problem: string | undefined;
    const beat = await call('/api/views/pulse', {}, pulseDeadlineMs)
      .then((response) => response.text())
      .catch((error: unknown) => (problem = reasonOf(error)));
    if (last === undefined ? problem : beat !== last) onChange(problem);
    last = beat;
  }
}
