// One self-contained page, with no script: the charts are drawn here, as SVG.
import * as Plot from '@observablehq/plot';
import { parseHTML } from 'linkedom';
import { escapeHtml } from '../../model/text.ts';
import { type RunInfo, describeRun, type BenchResult } from './output.ts';
import type { Chart, Point, Section } from './section.ts';

/** Okabe and Ito's palette, whose colours colour-blind readers can tell apart. */
const colours = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#999999'];

const style = `
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; font-size: 1.2rem }
.table { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #8884; text-align: left; vertical-align: top }
td.short { white-space: nowrap }
.charts { display: flex; flex-wrap: wrap; gap: 1.5rem; margin: 1rem 0 }
figure { margin: 0; max-width: 540px }
figcaption b { display: block }
figcaption span { margin-right: 1em; font-size: .85rem; white-space: nowrap }
figcaption i { display: inline-block; width: .7em; height: .7em; margin-right: .3em }
.note { opacity: .75; font-size: .9rem; margin: .4rem 0 }
.warning { border-left: 4px solid #e69f00; padding-left: .7rem }`;

function layoutOf(chart: Chart): Plot.PlotOptions {
  const points = [...chart.points];
  const isLog = chart.kind === 'dots' || chart.logY;
  // An interval of a time or a rate may reach below zero, where the axis does not.
  const ranges = points
    .filter((it) => typeof it.low === 'number')
    .map((it) => ({ ...it, low: Math.max(it.low!, isLog ? it.y / 10 : 0) }));
  const value = {
    label: chart.y,
    grid: true,
    ...(isLog ? { type: 'log' as const, tickFormat: '~g' } : { zero: true }),
  };
  if (chart.kind === 'lines') {
    const line = { x: 'x', y: 'y', stroke: 'series', sort: (it: Point) => it.x };
    const marks = [
      Plot.line([...(chart.expected ?? [])], { ...line, strokeDasharray: '4 4', strokeWidth: 1 }),
      Plot.line(points, line),
      Plot.ruleX(ranges, { x: 'x', y1: 'low', y2: 'high', stroke: 'series', clip: true }),
      points.length <= 60 ? Plot.dot(points, { x: 'x', y: 'y', fill: 'series' }) : null,
    ];
    return { height: 300, marginLeft: 55, marginBottom: 40, x: { label: chart.x, nice: true }, y: value, marks };
  }
  const names = [...new Set(points.map((it) => String(it.x)))];
  const across = { x: 'y', y: 'x', fill: 'series' };
  const marks = [
    chart.kind === 'dots' ? Plot.dot(points, { ...across, r: 4, fillOpacity: 0.8 }) : Plot.barX(points, across),
    chart.kind === 'stack' ? null : Plot.ruleY(ranges, { y: 'x', x1: 'low', x2: 'high' }),
  ];
  const marginLeft = 20 + 7.5 * Math.max(...names.map((name) => name.length));
  return {
    height: 60 + 24 * names.length,
    marginLeft,
    marginBottom: 40,
    x: value,
    y: { label: null, domain: names },
    marks,
  };
}

function chartHtml(chart: Chart): string {
  if (chart.points.length === 0) return '';
  const series = [...new Set(chart.points.map((it) => it.series))];
  const range = series.map((_, index) => colours[index % colours.length]!);
  const { document } = parseHTML('<html></html>');
  const svg = Plot.plot({
    ...layoutOf(chart),
    document,
    width: 540,
    style: { fontSize: '12px' },
    ariaLabel: chart.title,
    color: { domain: series, range },
  });
  const legend = series.map(
    (name, index) => `<span><i style="background:${range[index]}"></i>${escapeHtml(name)}</span>`,
  );
  return `<figure><figcaption><b>${escapeHtml(chart.title)}</b>${chart.kind === 'bars' ? '' : legend.join(' ')}</figcaption>${svg.outerHTML}</figure>`;
}

function sectionHtml({ title, header, rows, notes = [], charts = [] }: Section): string {
  const cell = (value: string | number | null): string =>
    `<td${String(value).length < 24 ? ' class="short"' : ''}>${escapeHtml(String(value ?? '–'))}</td>`;
  return `<h2>${escapeHtml(title)}</h2>
<div class="charts">${charts.map(chartHtml).join('\n')}</div>
<div class="table"><table><thead><tr>${header.map((name) => `<th scope="col">${escapeHtml(name)}</th>`).join('')}</tr></thead>
<tbody>${rows.map((row) => `<tr>${row.map(cell).join('')}</tr>`).join('\n')}</tbody></table></div>
${notes.map((note) => `<p class="note">${escapeHtml(note)}</p>`).join('\n')}`;
}

export function toHtml({ title, sections }: BenchResult, info: RunInfo): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${escapeHtml(title)}</title>
<style>${style}</style>
<h1>${escapeHtml(title)}</h1>
<p>${escapeHtml(describeRun(info))}</p>
${info.warnings.map((warning) => `<p class="warning">${escapeHtml(warning)}</p>`).join('\n')}
${sections.map(sectionHtml).join('\n')}
</html>
`;
}
