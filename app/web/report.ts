// The dashboard's pages, drawn once into a file with no script in it: ticket systems and mail clients run none.
import { readFileSync } from 'node:fs';
import { parseHTML } from 'linkedom';
import { packagePath, writeUserFile } from '../../infra/files.ts';
import { escapeHtml } from '../../model/text.ts';
import type { Verdict } from '../../model/verdict.ts';
import { browserSections } from './client/browsers.ts';
import { compareSections } from './client/compare.ts';
import { drawOn, h, link, type Surface } from './client/dom.ts';
import { moment } from './client/format.ts';
import { healthSections } from './client/health.ts';
import { monitorSections } from './client/monitor.ts';
import { card, type Section } from './client/parts.ts';
import { rolloutSections } from './client/rollout.ts';
import { whileStoreAnswers } from '../../store/watchdog.ts';
import { describeResult, readResultFacts } from './result.ts';
import { loadView, type ViewData } from './views/index.ts';
import { readScreenshot } from './views/screenshots.ts';
import type { ViewContext } from './views/view.ts';

const phoneWidth = 340;

/** The report's pages. Each leaves out what the Rollout page already shows. */
function pagesFor({ browsers }: ViewData<'verdict'>): Record<string, Section[]> {
  return {
    Rollout: rolloutSections,
    Compare: compareSections().filter(({ view }) => view !== 'clients' && view !== 'networks'),
    ...(!browsers?.cells.length && { Browsers: browserSections }),
    Monitor: monitorSections,
    Health: healthSections,
  };
}

function staticSurface(pictures: ReadonlyMap<string, Buffer | undefined>, document: Document): Surface {
  return {
    document,
    isLive: false,
    screenshotUrl: (name) => `data:image/jpeg;base64,${pictures.get(name)?.toString('base64') ?? ''}`,
    mount(container, draw, usualWidth) {
      const [large, small] = [draw(usualWidth), draw(phoneWidth)];
      large.classList.add('large');
      small.classList.add('small');
      container.append(large, small);
    },
  };
}

/** Writes the report, and gives the verdict that it states. */
export async function writeReport(context: ViewContext, file: string, signal?: AbortSignal): Promise<Verdict> {
  const { config } = context;
  const stated = (await loadView('verdict', context, {}, signal)) as ViewData<'verdict'>;
  const pages = pagesFor(stated);
  const { verdict } = stated;
  const filters = { handshakes: verdict.comparisons[0]?.tail_handshakes };
  const data = new Map<string, unknown>([['verdict', stated]]);
  for (const { view } of Object.values(pages).flat()) {
    if (!data.has(view)) data.set(view, await loadView(view, context, filters, signal));
  }
  const pictures = new Map<string, Buffer | undefined>();
  for (const { screenshot: name } of (data.get('probes') as ViewData<'probes'>)?.failures.rows ?? []) {
    if (name)
      pictures.set(
        name,
        await whileStoreAnswers(context.admin, (signal) => readScreenshot(context, name, signal), signal),
      );
  }

  const results = describeResult(config, await readResultFacts(context, verdict, signal));

  const { document } = parseHTML('<!doctype html><html><body></body></html>');
  drawOn(staticSurface(pictures, document));
  const heading = (name: string): HTMLElement => Object.assign(h('h1', name), { id: name.toLowerCase() });
  const top = h(
    'header.top',
    h('span.brand', 'firstflight'),
    h(
      'nav',
      ['Result', ...Object.keys(pages)].map((name) => link(`#${name.toLowerCase()}`, name)),
    ),
    h('span.live', `${config.hostname} · ${moment(verdict.time)}`),
  );
  const main = h(
    'main',
    heading('Result'),
    h(
      'div.board',
      results.map(({ arm, parts }) =>
        card(
          {
            title: `${config.experiment.name} on ${config.hostname}: ${arm} against control`,
            note: verdict.rollout.summary,
          },
          parts.map(([title, sentences]) => h('p', h('b', `${title}. `), sentences.join(' '))),
        ),
      ),
    ),
    Object.entries(pages).map(([name, sections]) => [
      heading(name),
      h(
        'div.board',
        sections.map(({ view, render }) => render(data.get(view))),
      ),
    ]),
  );
  const styles = ['base', 'cards'].map((name) => readFileSync(packagePath(`app/web/client/${name}.css`), 'utf8'));
  writeUserFile(
    file,
    `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>${config.experiment.name}: ${verdict.decision} · firstflight</title>
<style>${styles.join('')}</style>
<body>${markupOf(top)}${markupOf(main)}</body>
</html>
`,
    'the report',
  );
  return verdict;
}

/**
 * Serialises a node. linkedom's own serialiser leaves the text of a `title` unescaped, even in an SVG, where Plot puts
 * tooltips with clients' names.
 */
function markupOf(node: Node): string {
  if (node.nodeType !== node.ELEMENT_NODE) return escapeHtml(node.textContent ?? '');
  const { localName, attributes, childNodes } = node as Element;
  const start = `<${localName}${[...attributes].map(({ name, value }) => ` ${name}="${escapeHtml(String(value))}"`).join('')}>`;
  return localName === 'img' ? start : `${start}${[...childNodes].map(markupOf).join('')}</${localName}>`;
}
