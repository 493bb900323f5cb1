import { compareSections } from './compare.ts';
import { drawOn, h } from './dom.ts';
import { editorPage } from './editor.ts';
import { compareFilters, type Filter, filterBar, monitorFilters } from './filters.ts';
import { healthSections } from './health.ts';
import { liveSection } from './live.ts';
import { monitorSections } from './monitor.ts';
import type { Section } from './parts.ts';
import { rolloutSections } from './rollout.ts';

drawOn({
  document,
  isLive: true,
  screenshotUrl: (name) => `/screenshots/${name}`,
  mount(holder, draw) {
    let drawnAt = 0;
    const observer = new ResizeObserver(() => {
      if (!holder.isConnected) return observer.disconnect();
      if (holder.clientWidth === drawnAt || holder.clientWidth === 0) return;
      drawnAt = holder.clientWidth;
      // Changing the height from within this callback would be reported as an error.
      observer.unobserve(holder);
      holder.replaceChildren(draw(drawnAt));
      holder.style.minHeight = '';
      requestAnimationFrame(() => observer.observe(holder));
    });
    observer.observe(holder);
  },
});

const pages: Readonly<Record<string, { sections(): Section[]; filters?: Filter[] }>> = {
  '/': { sections: () => rolloutSections },
  '/compare': {
    sections: () => compareSections(new URLSearchParams(location.search).get('quantile')),
    filters: compareFilters,
  },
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

const page = pages[path];
if (page) {
  const board = h('div.board');
  let leaving: AbortController | undefined;
  const show = (): void => {
    leaving?.abort();
    leaving = new AbortController();
    const watch = {
      search: location.search,
      signal: leaving.signal,
      isLive: () => live.checked,
      onUpdate: () =>
        (document.querySelector('#updated')!.textContent = `${new Date().toISOString().slice(11, 19)} UTC`),
    };
    board.replaceChildren(...page.sections().map((section) => liveSection(section, watch)));
  };
  const start = (): void => {
    main.replaceChildren(heading, page.filters ? filterBar(page.filters, show) : '', board);
    show();
  };
  addEventListener('popstate', () => location.hash === '' && start());
  start();
} else {
  live.parentElement!.hidden = true;
  main.replaceChildren(heading, editorPage());
}
