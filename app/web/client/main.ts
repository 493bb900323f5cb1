import { browserSections } from './browsers.ts';
import { compareSections } from './compare.ts';
import { drawOn, h, set } from './dom.ts';
import { editorPage } from './editor.ts';
import { browserFilters, compareFilters, filterBar, type FilterSet, monitorFilters } from './filters.ts';
import { healthSections } from './health.ts';
import { LiveView, watchPulse } from './live.ts';
import { monitorSections } from './monitor.ts';
import type { Section } from './parts.ts';
import { rolloutSections } from './rollout.ts';

drawOn({
  document,
  isLive: true,
  screenshotUrl: (name) => `/screenshots/${name}`,
  mount(container, draw) {
    let drawnAt = 0;
    const observer = new ResizeObserver(() => {
      if (!container.isConnected) return observer.disconnect();
      if (container.clientWidth === drawnAt || container.clientWidth === 0) return;
      drawnAt = container.clientWidth;
      // Changing the height from within this callback would be reported as an error.
      observer.unobserve(container);
      container.replaceChildren(draw(drawnAt));
      container.style.minHeight = '';
      requestAnimationFrame(() => observer.observe(container));
    });
    observer.observe(container);
  },
});

const pages: Readonly<Record<string, { sections(): Section[]; filters?: FilterSet }>> = {
  '/': { sections: () => rolloutSections },
  '/compare': {
    sections: () => compareSections(new URLSearchParams(location.search)),
    filters: compareFilters,
  },
  '/browsers': { sections: () => browserSections, filters: browserFilters },
  '/monitor': { sections: () => monitorSections, filters: monitorFilters },
  '/health': { sections: () => healthSections },
};

const path = location.pathname === '/rollout' ? '/' : location.pathname;
const main = document.querySelector('main')!;
const live = document.querySelector<HTMLInputElement>('#live')!;
const tab = document.querySelector(`nav a[href="${path}"]`)!;
tab.setAttribute('aria-current', 'page');
document.title = `${tab.textContent} · firstflight`;
const heading = h('h1.unseen', tab.textContent);

const updated = document.querySelector('#updated')!;
const outageAlert = set(h('p.cut-off'), { role: 'alert', hidden: true });
const clock = (): string => `${new Date().toISOString().slice(11, 19)} UTC`;

// The skip link only moves the focus. Followed, it would add a history entry and replace the editor's statement in the
// address.
document.querySelector('.skip')!.addEventListener('click', (event) => (event.preventDefault(), main.focus()));

let views: LiveView[] = [];
const page = pages[path];
if (page) {
  const board = h('div.board');
  const filters = page.filters && filterBar(page.filters, show);
  let leaving: AbortController | undefined;
  let shownFor: string | undefined;
  let wanted = location.hash.slice(1);

  function onUpdate(): void {
    updated.textContent = clock();
    // The browser looked for the link's target before there was one.
    const target = wanted && document.getElementById(wanted);
    if (!target) return;
    wanted = '';
    requestAnimationFrame(() => setTimeout(() => target.scrollIntoView()));
  }

  function show(): void {
    if (shownFor === location.search) return;
    shownFor = location.search;
    leaving?.abort();
    leaving = new AbortController();
    const watch = { search: location.search, signal: leaving.signal, isLive: () => live.checked, onUpdate };
    const sections = page!.sections();
    views = [...Map.groupBy(sections, ({ view }) => view).values()].map((own) => new LiveView(own, watch));
    board.replaceChildren(...sections.flatMap((section) => views.flatMap(({ slots }) => slots.get(section) ?? [])));
    filters?.update();
  }

  main.replaceChildren(heading, outageAlert, filters?.bar ?? '', board);
  addEventListener('popstate', show);
  live.addEventListener('change', () => views.forEach((view) => (live.checked ? void view.load() : view.markOld())));
  show();
} else {
  live.parentElement!.hidden = true;
  main.replaceChildren(heading, outageAlert, editorPage());
}

void watchPulse(
  () => live.checked,
  (problem) => {
    const isStoreAlone = problem !== undefined && !problem.startsWith('firstflight does not');
    // Health refreshes without the store, and states that outage itself.
    if (isStoreAlone && path === '/health') {
      outageAlert.hidden = true;
      return views.forEach((view) => void view.load());
    }
    outageAlert.hidden = problem === undefined;
    outageAlert.textContent = problem ? `This page cannot refresh, as of ${clock()}: ${problem}` : '';
    for (const view of views) {
      view.markOld();
      if (!problem) void view.load();
      // The certificates are read without the store.
      else if (!isStoreAlone || view.view !== 'certificates') view.fail(problem);
    }
  },
);
