import { Counter, Histogram, Registry } from 'prom-client';
import { knownLabels, type Labels, type Sample, sample } from './scrape.ts';

export interface MonitoredVisit {
  readonly target: string;
  readonly journey: string;
  readonly browser: string;
  readonly network: string;
  readonly device?: string | undefined;
  readonly arm?: string | undefined;
  readonly ok: boolean;
  readonly failedStep?: string | undefined;
  /** It failed, and another try follows at once. */
  readonly retried?: boolean | undefined;
  readonly durationMs: number;
  readonly pages: readonly { tlsUs: number | null; loadUs: number | null; resumed?: boolean | undefined }[];
}

/** The window of every metric about the recent past, here and in the web app. */
export const recentMinutes = 15;

const labelNames = ['region', 'target', 'journey', 'browser', 'network', 'device', 'arm'];
const buckets = [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30];

export const handshakeLabel = (resumed: boolean | null | undefined): string =>
  resumed === true ? 'resumed' : resumed === false ? 'full' : 'unknown';

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

/** What an agent's visits add up to. Its memory depends on the number of series, not on how long it runs. */
export class VisitMetrics {
  readonly totals = new Registry();
  readonly #visits = new Counter({
    name: 'firstflight_visits_total',
    help: 'Visits, by result.',
    labelNames: [...labelNames, 'result'],
    registers: [this.totals],
  });
  readonly #tls = new Histogram({
    name: 'firstflight_page_tls_seconds',
    help: 'The TLS handshake in the browser, for each page that made one.',
    labelNames: [...labelNames, 'handshake'],
    buckets,
    registers: [this.totals],
  });
  readonly #load = new Histogram({
    name: 'firstflight_page_load_seconds',
    help: 'From the start of the navigation to the load event.',
    labelNames,
    buckets,
    registers: [this.totals],
  });
  readonly #region: string;
  readonly #latest = new Map<string, Sample[]>();
  #recent: { atMs: number; labels: Labels; seconds: number }[] = [];
  #activeAtMs = Date.now();

  constructor(region: string) {
    this.#region = region;
  }

  record(visit: MonitoredVisit): void {
    const { target, journey, browser, network, device = 'real', arm, ok, failedStep, durationMs, pages } = visit;
    const labels = knownLabels({ region: this.#region, target, journey, browser, network, device, arm });
    this.#activeAtMs = Date.now();
    // Both results exist from the first visit on, or increase() would miss the first failure.
    this.#visits.inc({ ...labels, result: 'ok' }, ok ? 1 : 0);
    this.#visits.inc({ ...labels, result: 'failed' }, ok ? 0 : 1);
    // The key leaves out the network and device: a visit that falls back to the real ones must replace the emulated
    // one's result.
    if (!visit.retried)
      this.#latest.set(JSON.stringify([target, journey, browser, arm]), [
        sample('probe_success', { ...labels, probe: 'journey' }, ok),
        sample('probe_duration_seconds', { ...labels, probe: 'journey' }, durationMs / 1000),
        sample('firstflight_journey_failed_step', { ...labels, step: failedStep }, failedStep ? 1 : null),
      ]);
    this.#forgetOld();
    for (const { tlsUs, loadUs, resumed } of pages) {
      if (loadUs !== null) this.#load.observe(labels, loadUs / 1e6);
      if (tlsUs === null) continue;
      const withHandshake = { ...labels, handshake: handshakeLabel(resumed) };
      this.#tls.observe(withHandshake, tlsUs / 1e6);
      this.#recent.push({ atMs: this.#activeAtMs, labels: withHandshake, seconds: tlsUs / 1e6 });
    }
  }

  samples(): Sample[] {
    this.#forgetOld();
    const series = [...Map.groupBy(this.#recent, ({ labels }) => JSON.stringify(labels)).values()];
    return [
      ...[...this.#latest.values()].flat(),
      ...series.map((pages) =>
        sample('firstflight_page_tls_median_seconds', pages[0]!.labels, median(pages.map(({ seconds }) => seconds))),
      ),
      sample('firstflight_agent_last_activity_timestamp_seconds', { region: this.#region }, this.#activeAtMs / 1000),
    ];
  }

  #forgetOld(): void {
    const oldest = Date.now() - recentMinutes * 60_000;
    this.#recent = this.#recent.filter(({ atMs }) => atMs >= oldest);
  }
}
