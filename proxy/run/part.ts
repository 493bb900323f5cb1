import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { type Address, formatAddress } from '../../model/address.ts';
import { CheckError } from '../../model/errors.ts';
import { describePercents } from '../../model/split.ts';
import { currentSplit } from '../../experiment/stages/split-file.ts';
import { appendEvent } from '../../infra/host/events.ts';
import { repeat } from '../../infra/host/repeat.ts';
import type { Part, PartContext, RunningPart } from '../../infra/host/part.ts';
import { AddressWatch } from './addresses.ts';
import { type EdgeCertificates, startCertificates } from './certificates.ts';
import { startEnvoy } from './envoy.ts';
import { EdgeHealth } from './health.ts';
import { LiveSplit } from './split.ts';
import { TlsContexts } from './contexts.ts';

function upstreamOf({ config, endpoints }: PartContext): string {
  if (config.edge.upstream !== 'demo') return config.edge.upstream;
  if (!endpoints.site) throw new CheckError('edge.upstream is demo, but the test site is not running');
  return `http://${formatAddress(endpoints.site)}`;
}

async function startEdge(context: PartContext, certificates: EdgeCertificates): Promise<RunningPart> {
  const { config, layout, edgeName } = context;
  const listen = await context.listenOn('edge', config.edge.listen);
  const probes: Record<string, Address> = {};
  for (const [arm, { probe_listen }] of Object.entries(config.experiment.arms)) {
    probes[arm] = await context.listenOn(`probe.${arm}`, probe_listen);
  }
  const first = currentSplit(config);
  const deriveKey = (purpose: string, bytes: number): Buffer => context.deriveKey(purpose, bytes);
  const envoy = await startEnvoy({
    toolbox: context.toolbox,
    dir: layout.edge,
    outputFile: join(layout.logs, 'edge.log'),
    split: first,
    deriveKey,
    notify: (message) => context.progress(message),
    model: {
      config,
      edgeName,
      listen,
      probes,
      upstream: upstreamOf(context),
      beacon: context.endpoints.beacon,
      certificates: certificates.served(),
      logFile: layout.edgeLog,
      adminSocket: join(context.socketDir, 'edge.sock'),
    },
  });
  if (envoy.moduleProblem) context.progress(`The edge runs without its module. ${envoy.moduleProblem}`);

  const split = new LiveSplit(envoy, layout.edge, first);
  const contexts = new TlsContexts(envoy, layout.edge, deriveKey);
  const health = new EdgeHealth(envoy);
  const addresses = new AddressWatch(layout.edgeLog);
  const heartbeat = (): void => {
    // A heartbeat says that connections are being recorded, so an Envoy that is down has none.
    if (envoy.status().state !== 'running') return;
    appendEvent(layout, edgeName, 'heartbeat', { ...split.loaded, module: envoy.model.recorder.kind === 'module' });
  };
  // A failure here is the first round's to report.
  await contexts.update(certificates.served()).catch(() => {});
  const chores = {
    'follow the rollout': repeat(250, async () => {
      if (await split.update(() => currentSplit(config), certificates.served())) heartbeat();
    }),
    'update its TLS contexts': repeat(250, () => contexts.update(certificates.served())),
    'reopen its log': repeat(250, async () => {
      if (!existsSync(layout.edgeLog)) await envoy.admin.call('POST', '/reopen_logs');
    }),
    'write its heartbeat': repeat(5000, heartbeat),
    'read its counters': repeat(10_000, async () => void (await health.sample())),
    'sample its log': repeat(1000, () => addresses.sample()),
  };

  return {
    process: () => envoy.status(),
    async report() {
      const parts = [await health.report(), certificates.report()] as const;
      const failures = Object.entries(chores).flatMap(([what, chore]) => {
        const failure = chore.failure();
        return failure ? [`The edge cannot ${what}: ${failure}`] : [];
      });
      const { experiment, percents } = split.loaded;
      return {
        details: { edge: { name: edgeName, split: split.loaded, ...parts[0].details, ...parts[1].details } },
        summary: [`${experiment}: ${describePercents(percents)}`, ...parts.flatMap(({ summary }) => summary)],
        warnings: [...parts.flatMap(({ warnings }) => warnings), ...failures, addresses.warning() ?? []].flat(),
      };
    },
    async stop() {
      const { 'reopen its log': reopening, ...others } = chores;
      await Promise.all([certificates, ...Object.values(others)].map((part) => part.stop()));
      await envoy.stop();
      await reopening.stop();
      appendEvent(layout, edgeName, 'edge_stopped', { experiment: config.experiment.name });
    },
  };
}

export const edgePart: Part = {
  name: 'edge',
  role: 'edge',
  async start(context) {
    const certificates = await startCertificates(context);
    try {
      return await startEdge(context, certificates);
    } catch (error) {
      await certificates.stop();
      throw error;
    }
  },
};
