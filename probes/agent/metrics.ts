// The monitoring half of a probe agent: certificate checks on a schedule, and /metrics.
import { once, setMaxListeners } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { type Address, formatAddress } from '../../model/address.ts';
import type { MonitorConfig } from '../../model/config/monitor.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { CheckRecord } from '../delivery/check-record.ts';
import { certificateSamples, checkRecordsOf, worstChecks } from '../monitor/certificate-metrics.ts';
import { checkTarget, describeChecks, type MonitorTarget, type TargetCheck } from '../monitor/check.ts';
import { metricsContentType, renderSamples, type Sample, sample } from '../monitor/scrape.ts';
import { configuredTargets } from './monitoring.ts';
import { type MonitoredVisit, VisitMetrics } from '../monitor/visit-metrics.ts';

export interface MonitorOptions {
  readonly region: string;
  /** Besides those of `monitor.targets`. */
  readonly targets: readonly MonitorTarget[];
  /** Instead of `monitor.listen`. */
  readonly listen?: Address | undefined;
  progress(message: string): void;
  /** Gets each check's records, and about how long it is until the next. */
  onChecks?(checks: CheckRecord[], periodMs: number): void;
}

export interface Monitor {
  /** Undefined where no address was asked for. */
  readonly address: Address | undefined;
  recordVisit(visit: MonitoredVisit): void;
  setSpool(waiting: { records: number; bytes: number }): void;
  stop(): Promise<void>;
}

async function serve(address: Address, metrics: () => Promise<string>): Promise<Server> {
  const server = createServer((request, response) => {
    const reply = (status: number, body: string, type = 'text/plain; charset=utf-8'): void =>
      void response.writeHead(status, { 'content-type': type, 'x-content-type-options': 'nosniff' }).end(body);
    const path = request.url?.split('?')[0];
    if (request.method !== 'GET' && request.method !== 'HEAD') reply(405, 'Use GET.\n');
    else if (path === '/healthz') reply(200, 'ok\n');
    else if (path !== '/metrics') reply(404, 'There are /metrics and /healthz.\n');
    else {
      metrics().then(
        (text) => reply(200, text, metricsContentType),
        (error: unknown) => reply(500, `${messageOf(error)}\n`),
      );
    }
  });
  await once(server.listen(address), 'listening').catch((error: unknown) => {
    const hint = 'Change monitor.listen or --metrics-listen.';
    throw new InputError(`cannot serve /metrics on ${formatAddress(address)}: ${messageOf(error)}`, hint);
  });
  return server;
}

/** The parts of a check whose change is worth printing. */
const fingerprintOf = (result: TargetCheck | undefined): string =>
  JSON.stringify(result?.checks.map((check) => [check.result, check.warning === null, check.served?.chain[0]?.sha256]));

export async function startMonitor(config: MonitorConfig, options: MonitorOptions): Promise<Monitor> {
  const { region, listen = config.listen } = options;
  const targets = [...options.targets, ...configuredTargets(config)];
  const results = new Map<MonitorTarget, TargetCheck>();
  const visits = new VisitMetrics(region);
  let spool: Sample[] = [];

  async function metrics(): Promise<string> {
    const checks = [...results.values()].flatMap((result) => checkRecordsOf(result, region));
    const samples = [...certificateSamples(checks), ...visits.samples(), ...spool];
    return `${await renderSamples(samples)}\n${await visits.totals.metrics()}`;
  }

  const server = listen && (await serve(listen, metrics));
  const address = listen && { host: listen.host, port: (server?.address() as AddressInfo).port };
  if (address) options.progress(`Metrics are at http://${formatAddress(address)}/metrics`);

  const checking = repeat(config.interval, async (stopping) => {
    setMaxListeners(targets.length + 10, stopping);
    const check = async (target: MonitorTarget): Promise<CheckRecord[]> => {
      const result = await checkTarget(target, config, stopping);
      if (stopping.aborted) return [];
      if (fingerprintOf(result) !== fingerprintOf(results.get(target)))
        options.progress(describeChecks(result).join('\n'));
      results.set(target, result);
      return checkRecordsOf(result, region);
    };
    const checks = (await Promise.all(targets.map(check))).flat();
    // A server that never answers adds the timeouts of two handshakes to the pause.
    options.onChecks?.(worstChecks(checks), Math.max(config.interval, 2 * config.timeout));
  });

  return {
    address,
    recordVisit: (visit) => visits.record(visit),
    setSpool({ records, bytes }) {
      spool = [
        sample('firstflight_agent_spool_records', { region }, records),
        sample('firstflight_agent_spool_bytes', { region }, bytes),
      ];
    },
    async stop() {
      server?.close().closeAllConnections();
      await checking.stop();
    },
  };
}
