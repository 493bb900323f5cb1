import { call, reasonOf } from './api.ts';
import { type Child, h, nodesOf, set } from './dom.ts';
import { count, counted } from './format.ts';
import { card, empty, table } from './parts.ts';

interface Column {
  readonly name: string;
  readonly type: string;
}

interface Result {
  readonly meta: readonly Column[];
  readonly data: readonly (readonly (string | null)[])[];
  /** The row of WITH TOTALS. */
  readonly totals?: readonly (string | null)[];
  readonly statistics?: { readonly elapsed: number; readonly rows_read: number };
}

interface SchemaView {
  readonly name: string;
  readonly comment: string;
  readonly columns: readonly (Column & { readonly comment: string })[];
}

const firstStatement = `-- Stages differ in their split and their traffic. The weight makes each the same part of every arm.
SELECT experiment, arm, count() AS full_handshakes,
    quantileExactWeighted(0.5)(handshake_us, weight) / 1000 AS p50_ms
FROM compared_handshakes
WHERE NOT resumed
GROUP BY experiment, arm
ORDER BY experiment, arm`;
/** The server ends a statement sooner, at `web.sql.timeout`. This is for a server that has stopped answering. */
const deadlineMs = 3_600_000;
const mostRowsShown = 1000;
const downloads = [
  ['CSV', 'CSVWithNames'],
  ['JSON', 'JSONEachRow'],
  ['Parquet', 'Parquet'],
] as const;
/** File extensions by media type. A statement's own FORMAT clause overrides the button's format. */
const extensions: Readonly<Record<string, string>> = {
  'application/json': 'json',
  'application/x-ndjson': 'jsonl',
  'text/csv': 'csv',
  'text/tab-separated-values': 'tsv',
  'application/vnd.apache.parquet': 'parquet',
};
const schemaRetryMs = 5000;
const draftKey = 'sql-draft';

/** The statement to start with: the one in the address, or else this tab's draft, or else the example. */
function openingStatement(): string {
  try {
    const linked = location.hash !== '#main' && decodeURIComponent(location.hash.slice(1));
    return linked || sessionStorage.getItem(draftKey) || firstStatement;
  } catch {
    return firstStatement;
  }
}

function button(selector: string, text: Child, onClick: () => void): HTMLButtonElement {
  const element = set(h(selector, text), { type: 'button' }) as HTMLButtonElement;
  element.addEventListener('click', onClick);
  return element;
}

const errorOf = (error: unknown): HTMLElement => set(h('div.error', h('p', reasonOf(error))), { role: 'alert' });

function resultTable({ meta, data, totals }: Result): HTMLElement {
  if (data.length === 0 && !totals) return empty('The statement gave no rows.');
  const isNumber = (type: string): boolean => /^((Nullable|LowCardinality)\()*(U?Int|Float|Decimal)/.test(type);
  const headings = meta.map(({ name, type }) => (isNumber(type) ? `#${name}` : name.replace(/^#/, ' #')));
  const cell = (value: string | null): Child => (value === null || value === 'ᴺᵁᴸᴸ' ? h('i.note', 'NULL') : value);
  const result = table(
    'Result',
    headings,
    data.slice(0, mostRowsShown).map((row) => row.map(cell)),
  );
  return totals ? h('div', result, h('h3', 'Totals'), table('Totals', headings, [totals.map(cell)])) : result;
}

function schemaOf(views: readonly SchemaView[], insert: (text: string) => void): Child {
  return views.map(({ name, comment, columns }, index) => {
    const items = columns.map((column) => {
      const type = column.type.replace(/^LowCardinality\((.*)\)$/, '$1').replace(/^Nullable\((.*)\)$/, '$1?');
      return h(
        'li',
        button('button.column', column.name, () => insert(column.name)),
        h('code', type),
        h('p.note', column.comment),
      );
    });
    return set(h('details', h('summary', name), h('p.note', comment), h('ul', items)), { open: index === 0 });
  });
}

/** The SQL page. A link fills the editor but never runs the statement, since the link may come from anyone. */
export function editorPage(): HTMLElement {
  const input = set(h('textarea'), {
    'aria-label': 'SQL statement',
    spellcheck: 'false',
    autocapitalize: 'off',
    rows: 12,
  }) as HTMLTextAreaElement;
  input.value = openingStatement();
  addEventListener('hashchange', () => location.hash !== '#main' && (input.value = openingStatement()));
  addEventListener('pagehide', () => sessionStorage.setItem(draftKey, input.value));
  // The address holds the draft too, so that it can be shared. Browsers drop changes of address that come too fast.
  const keepDraft = (): void => history.replaceState(null, '', `#${encodeURIComponent(input.value.toWellFormed())}`);
  let lastTry: ReturnType<typeof setTimeout> | undefined;
  input.addEventListener('input', () => {
    clearTimeout(lastTry);
    lastTry = setTimeout(keepDraft, 1000);
    keepDraft();
  });
  const status = set(h('p.note'), { role: 'status' });
  const failure = h('div.result');
  const output = h('div.result', empty('Run a statement to see its result.'));
  let running: AbortController | undefined;
  /** The statement whose result is shown. A download of that statement leaves it there. */
  let shownFor: string | undefined;

  async function send(format: string, use: (response: Response) => Promise<string>): Promise<void> {
    running?.abort();
    const own = (running = new AbortController());
    cancel.hidden = false;
    status.textContent = 'Running…';
    failure.replaceChildren();
    if (shownFor !== input.value) output.replaceChildren();
    keepDraft();
    try {
      status.textContent = await use(
        await call(`/api/sql?format=${format}`, { method: 'POST', body: input.value, signal: own.signal }, deadlineMs),
      );
    } catch (error) {
      if (running !== own) return;
      status.textContent = own.signal.aborted ? 'Cancelled.' : '';
      if (!own.signal.aborted) failure.replaceChildren(errorOf(error));
    }
    if (running === own) cancel.hidden = true;
  }

  function run(): void {
    output.replaceChildren();
    shownFor = input.value;
    void send('JSONCompactStrings', async (response) => {
      const text = await response.text();
      // The statement may have a FORMAT clause of its own.
      if (response.headers.get('x-format') === 'Parquet') return 'Parquet cannot be shown here. Download it.';
      if (response.headers.get('x-format') !== 'JSONCompactStrings') {
        output.replaceChildren(h('pre', text.slice(0, 200_000)));
        return text.length > 200_000 ? 'The start of the result. Download it for the rest.' : '';
      }
      const result = JSON.parse(text) as Result;
      output.replaceChildren(resultTable(result));
      const { data, statistics } = result;
      const cost = statistics ? ` in ${statistics.elapsed.toFixed(2)} s, from ${count(statistics.rows_read)} read` : '';
      return `${counted(data.length, 'row')}${cost}.${data.length > mostRowsShown ? ` The first ${count(mostRowsShown)} are shown; a download has all.` : ''}`;
    });
  }

  const download = (format: string): void =>
    void send(format, async (response) => {
      const file = await response.blob();
      const href = URL.createObjectURL(file);
      const name = `firstflight.${extensions[file.type.split(';')[0]!]}`;
      set(h('a'), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      return `Saved ${name}.`;
    });

  const cancel = set(
    button('button', 'Cancel', () => running?.abort()),
    { hidden: true },
  );
  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  });

  const schema = h('div.schema', set(h('div.loading', 'Loading…'), { role: 'status' }));
  const insert = (text: string): void => {
    input.setRangeText(text, input.selectionStart, input.selectionEnd, 'end');
    input.focus();
    keepDraft();
  };
  async function loadSchema(): Promise<void> {
    try {
      const response = await call('/api/schema', {}, 15_000);
      schema.replaceChildren(...nodesOf(schemaOf((await response.json()) as SchemaView[], insert)));
    } catch (error) {
      schema.replaceChildren(errorOf(error));
      setTimeout(() => void loadSchema(), schemaRetryMs);
    }
  }
  void loadSchema();

  const actions = h(
    'div.actions',
    button('button.primary', 'Run', run),
    cancel,
    h('span.note.grow', 'Ctrl+Enter'),
    h('span.note', 'Download'),
    downloads.map(([label, format]) => button('button', label, () => download(format))),
  );
  return h(
    'div.editor',
    card(
      { title: 'Statement', note: 'ClickHouse SQL: read-only, on the public views.' },
      input,
      actions,
      status,
      failure,
      output,
    ),
    card({ title: 'Schema', note: 'A type with ? may be NULL, which means unknown.' }, schema),
  );
}
