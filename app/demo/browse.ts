import { certutil, chromium } from '../../infra/tools/catalog.ts';
import { until } from '../../infra/host/until.ts';
import { linkTool } from '../../infra/tools/links.ts';
import type { Tool } from '../../infra/tools/toolbox.ts';
import type { Config } from '../../model/config/index.ts';
import { CheckError } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import type { NetworkProfile } from '../../probes/link/profiles.ts';
import { Outbox } from '../../probes/agent/outbox.ts';
import { type ProbeContext, Prober, type VisitResult } from '../../probes/agent/prober.ts';
import { prepareRun } from '../../probes/agent/run.ts';
import { withStoredRecords } from '../../probes/agent/stored.ts';

export const demoTools: readonly Tool[] = [chromium, certutil, linkTool];

export interface BrowseSummary {
  readonly visits: number;
  readonly pages: number;
  /** Visits. */
  readonly failed: number;
  readonly regions: readonly string[];
  readonly emulated: boolean;
}

const atDistance = (rttMs: number): NetworkProfile => ({ name: `rtt=${rttMs}ms`, rttMs });
/** As seen from a site in western Europe. */
const regions = { 'eu-west': atDistance(10), 'us-east': atDistance(80), 'ap-south': atDistance(140) };
/** After both journeys, the shorter one is repeated for this long, since each visit has only one full handshake. */
const browsingMs = 55_000;

/** Has Chromium walk both journeys in every arm of the running stack, from three emulated regions where links work. */
export async function browse({ config, ...context }: ProbeContext & { config: Config }): Promise<BrowseSummary> {
  const { plan: base, collector } = await prepareRun(config, context.env);
  const outbox = new Outbox(config, collector, context.progress);
  const started = Date.now();
  const visits: VisitResult[] = [];
  const places: { region: string; plan: typeof base; prober: Prober }[] = [];
  const open = async (region: string, network: NetworkProfile | undefined): Promise<Prober> => {
    const plan = { ...base, network, settings: { ...base.settings, region } };
    const prober = await Prober.start(plan, context);
    places.push({ region, plan, prober });
    return prober;
  };
  // One visit at a time: on a small machine, browsers that run side by side would time each other.
  const round = async (journeys?: readonly string[]): Promise<void> => {
    for (const { region, plan, prober } of places) {
      if (journeys && Date.now() - started > browsingMs) return;
      if (!journeys)
        context.progress(`Chromium is browsing from ${region}${plan.network ? `, ${plan.network.rttMs} ms away` : ''}`);
      for await (const visit of prober.run(1, journeys)) {
        outbox.keep(visit, plan);
        visits.push(visit);
        if (visit.error) context.progress(printable(`${visit.journey} failed in ${visit.arm}: ${visit.error}`));
      }
      await outbox.deliver();
    }
  };

  try {
    for (const [region, network] of Object.entries(regions)) {
      if ((await open(region, network)).isOnLink) continue;
      // Without its link, a region would be a false label.
      await places.pop()?.prober.stop();
      if (places.length === 0) await open('local', undefined);
      break;
    }
    await round();
    const withinMs = started + browsingMs - Date.now();
    await until(() => round(['shopping-cart']).then(() => false), { withinMs, everyMs: 0, signal: context.signal });
  } finally {
    await Promise.all(places.map(({ prober }) => prober.stop()));
  }
  context.signal.throwIfAborted();
  const problem = await outbox.deliver();
  if (problem) throw new CheckError(`the collector did not take the browsers' results: ${problem}`);
  await withStoredRecords(visits, config, context);
  return {
    visits: visits.length,
    pages: visits.reduce((sum, { pages }) => sum + pages.length, 0),
    failed: visits.filter(({ error }) => error !== undefined).length,
    regions: places.map(({ region }) => region),
    emulated: places.some(({ plan }) => plan.network !== undefined),
  };
}
