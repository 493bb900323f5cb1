// What the demo's simulated visitors do. Only they are simulated: the edge, the verdict and the controller are the product.
import { type CrowdOptions, crowdNetwork, type KindTally, runCrowd } from '../../probes/crowd/crowd.ts';
import { brokenKind, ordinaryKinds, type VisitorKind } from '../../probes/crowd/kinds.ts';
import type { Address } from '../../model/address.ts';
import type { Config } from '../../model/config/index.ts';
import type { Environment } from '../../model/secret.ts';
import { describePercents } from '../../model/split.ts';
import type { Store } from '../../model/store.ts';
import { printable } from '../../model/text.ts';
import { type RolloutOutcome, runController } from '../../experiment/rollout/controller.ts';
import { until } from '../../infra/host/until.ts';
import { eventLines } from '../../experiment/rollout/webhook.ts';
import { connectStore } from '../../store/connect.ts';
import { computeVerdict } from '../../experiment/verdict/compute.ts';

/** A running stack whose edge listens on IPv4 loopback. */
export interface ScenarioContext {
  readonly config: Config;
  readonly env: Environment;
  readonly edge: Address;
  readonly roots: CrowdOptions['roots'];
  readonly signal: AbortSignal;
  progress(message: string): void;
}

export interface ScenarioResult {
  /** It went as the scenario says it should. */
  readonly ok: boolean;
  readonly summary: readonly string[];
}

export interface Scenario {
  /** To be merged into the demo's config. */
  readonly config: object;
  /** Files that `config` names, relative to it. */
  readonly files: Readonly<Record<string, string>>;
  /** Ends once the crowd's connections are in the store. */
  play(context: ScenarioContext): Promise<ScenarioResult>;
}

const visitorsPerSecond = 150;
/** These two bound a ramp that never ends. An idle machine needs a fraction of either. */
const mostVisitors = 30_000;
const longestMs = 600_000;

const files = { 'networks.csv': `network,label\n${crowdNetwork},simulated visitors\n` };

const shared = {
  networks: { labels: 'networks.csv' },
  // A few thousand visitors cannot show the default margins, which are sized for a real site's traffic.
  verdict: { margins: { failed_handshakes: 3, no_request: 3, tail_latency: 100, tail_latency_floor: '100ms' } },
};

const ramp = {
  ...shared,
  experiment: { arms: { treatment: { percent: 0 } } },
  rollout: { stages: [10, 25, 50, 95, 100], pace: 'strict', min_time: '4s', min_clients: 100, interval: '2s' },
};

type Tallies = Record<string, KindTally>;

const total = (tallies: Tallies, key: 'visitors' | 'connections' | 'turnedAway' | 'lockedOut'): number =>
  Object.values(tallies).reduce((sum, tally) => sum + tally[key], 0);

function crowd(
  context: ScenarioContext,
  kinds: readonly VisitorKind[],
  visitors: number,
  signal: AbortSignal,
): Promise<Tallies> {
  const { edge, roots, config } = context;
  context.progress(
    `Simulated visitors of ${kinds.length} kinds are arriving, each from its own address in ${crowdNetwork}.`,
  );
  return runCrowd({ edge, roots, hostname: config.hostname, kinds, visitors, visitorsPerSecond, signal });
}

async function awaitRecords(store: Store, tallies: Tallies, signal: AbortSignal): Promise<string> {
  const made = total(tallies, 'connections');
  let recorded = 0;
  const hasAll = async (): Promise<boolean> => {
    const [row] = await store.rows<{ n: number }>("SELECT count() AS n FROM handshakes WHERE source = 'visitor'");
    return (recorded = row!.n) >= made;
  };
  await until(hasAll, { withinMs: 60_000, everyMs: 500, signal });
  const [visitors, connections, stored] = [total(tallies, 'visitors'), made, recorded].map((n) =>
    n.toLocaleString('en'),
  );
  return `${visitors} simulated visitors made ${connections} connections; the store has ${stored}.`;
}

async function withAdmin<T>({ config, env }: ScenarioContext, work: (store: Store) => Promise<T>): Promise<T> {
  const store = connectStore(config, env, 'admin');
  try {
    return await work(store);
  } finally {
    await store.close();
  }
}

/** Runs `rollout auto` while the crowd visits, until either ends. */
async function rampWithCrowd(
  context: ScenarioContext,
  store: Store,
  kinds: readonly VisitorKind[],
): Promise<{ result: RolloutOutcome; tallies: Tallies; summary: string[] }> {
  const { config, env } = context;
  const over = new AbortController();
  const signal = AbortSignal.any([context.signal, over.signal, AbortSignal.timeout(longestMs)]);
  let lastPrintedMs = 0;
  const controller = runController({
    config,
    env,
    store,
    signal,
    onEvent(event) {
      lastPrintedMs = Date.now();
      context.progress(eventLines(event).slice(0, 3).join('\n'));
    },
    say(message) {
      if (Date.now() - lastPrintedMs < 8000) return;
      lastPrintedMs = Date.now();
      context.progress(printable(message));
    },
  });
  const [result, tallies] = await Promise.all([
    controller.finally(() => over.abort()),
    crowd(context, kinds, mostVisitors, signal).finally(() => over.abort()),
  ]);
  const ending = `The rollout ended at ${describePercents(result.percents)}: ${result.outcome.replace('_', ' ')}.`;
  return { result, tallies, summary: [await awaitRecords(store, tallies, context.signal), ending] };
}

export const plainCrowd: Scenario = {
  // Each batch costs the store a tenth of a second, which would show in the browsers' handshakes.
  config: { ...shared, collector: { batch_interval: '5s' }, experiment: { arms: { treatment: { percent: 50 } } } },
  files,
  play: (context) =>
    withAdmin(context, async (store) => {
      const tallies = await crowd(context, ordinaryKinds, 1500, context.signal);
      return { ok: total(tallies, 'lockedOut') === 0, summary: [await awaitRecords(store, tallies, context.signal)] };
    }),
};

const healthy: Scenario = {
  config: ramp,
  files,
  play: (context) =>
    withAdmin(context, async (store) => {
      const { result, tallies, summary } = await rampWithCrowd(context, store, ordinaryKinds);
      const turnedAway = `By their own count, ${total(tallies, 'turnedAway')} visitors were turned away.`;
      return { ok: result.outcome === 'complete', summary: [...summary, turnedAway] };
    }),
};

const brokenClient: Scenario = {
  config: ramp,
  files,
  play: (context) =>
    withAdmin(context, async (store) => {
      const family = brokenKind.userAgent.split('/')[0]!;
      context.progress(`One kind, ${family}, does not trust the ECDSA root. The controller is not told.`);
      const { result, tallies, summary } = await rampWithCrowd(context, store, [...ordinaryKinds, brokenKind]);
      const { who_breaks } = await computeVerdict(store, context.config);
      const named = [...new Set(who_breaks.filter((each) => each.confirmed).map((each) => each.client_family))];
      const { turnedAway, lockedOut, visitors } = tallies[brokenKind.name]!;
      return {
        ok: result.outcome === 'rolled_back' && named.includes(family),
        summary: [
          ...summary,
          `The verdict names ${named.map((name) => printable(name ?? 'an unknown client')).join(', ') || 'nobody'}.`,
          `By their own count, ${turnedAway} of ${visitors} ${family} visitors were turned away, and ${turnedAway - lockedOut} of those got in on their second chance.`,
        ],
      };
    }),
};

export const scenarios = { healthy, 'broken-client': brokenClient } as const;
