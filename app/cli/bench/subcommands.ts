// What each `bench` command does with its options.
import { requireWritable, writeUserFile } from '../../../infra/files.ts';
import { InputError, NoAnswerError } from '../../../model/errors.ts';
import { resolveNetwork } from '../../../probes/link/profiles.ts';
import type { Cli } from '../../context.ts';
import { withStore } from '../../../store/open.ts';
import { startSubjects } from '../../../bench/choose.ts';
import { measureCapacity } from '../../../bench/experiments/capacity.ts';
import { measureLatency } from '../../../bench/experiments/latency.ts';
import { givenMix, readMix } from '../../../bench/experiments/mix.ts';
import { measureSlowClient } from '../../../bench/experiments/slow-client.ts';
import { measureNetworks } from '../../../bench/experiments/networks.ts';
import { measurePrimitives } from '../../../bench/experiments/primitives.ts';
import { splitCosts } from '../../../bench/experiments/costs.ts';
import { measureThroughput, type Workload } from '../../../bench/experiments/throughput.ts';
import { type Lab, withLab } from '../../../bench/lab.ts';
import { type CommonOptions, primitiveKeys, type WorkloadOptions } from './options.ts';
import type { Choices } from '../../../bench/choices.ts';
import { type BenchResult, toJson, toText } from '../../../bench/present/output.ts';
import * as present from '../../../bench/present/sections.ts';
import { startApache } from '../../../bench/servers/apache.ts';
import { startEdge } from '../../../bench/servers/edge.ts';
import { resultOf } from '../../../bench/studies/finding.ts';
import { gupta } from '../../../bench/studies/gupta.ts';
import { pantucek } from '../../../bench/studies/pantucek.ts';
import { symantec } from '../../../bench/studies/symantec.ts';
import { factsOf } from '../../../bench/subject.ts';

const roundsOf = ({ rounds, quick }: CommonOptions): number => rounds ?? (quick ? 4 : 5);

async function runAndPrint(
  cli: Cli,
  options: CommonOptions,
  experiment: (lab: Lab) => Promise<BenchResult>,
): Promise<void> {
  const { quick = false, duration: runMs = quick ? 250 : 2000, out } = options;
  if (out !== undefined) requireWritable(out, 'the report');
  const settings = { toolbox: cli.toolbox, signal: cli.interrupted(), quick, runMs, rounds: roundsOf(options) };
  const [outcome, circumstances] = await withLab(
    { ...settings, progress: (message) => cli.progress(message) },
    async (lab) => {
      const [time, measured] = [new Date(), await experiment(lab)];
      return [measured, { time, machine: lab.machine, effort: lab.effort, warnings: lab.warnings }] as const;
    },
  );
  cli.result(options, toJson(outcome, circumstances), () => toText(outcome, circumstances));
  if (out === undefined) return;
  const { toHtml } = await import('../../../bench/present/html.ts');
  writeUserFile(out, toHtml(outcome, circumstances), 'the report');
  cli.progress(`Wrote ${out}`);
}

function workloadsOf(
  options: Choices & WorkloadOptions,
  sizes: readonly number[],
  reuses: readonly number[],
): Workload[] {
  const { method, target } = options;
  if (method === 'HEAD' && options.pageSize)
    throw new InputError('--method HEAD fetches no page, so it takes no --page-size');
  const pages = target ? [null] : method === 'HEAD' ? [0] : (options.pageSize ?? sizes);
  return pages.flatMap((pageBytes) => reuses.map((reuse) => ({ pageBytes, reuse, method })));
}

function handshakesOf(options: CommonOptions & { handshakes?: number }, usual: number): number {
  const { handshakes = Math.max(roundsOf(options), options.quick ? 40 : usual) } = options;
  if (handshakes < roundsOf(options))
    throw new InputError(`--handshakes must be at least the ${roundsOf(options)} rounds`);
  return handshakes;
}

export function primitives(cli: Cli, options: CommonOptions & { key?: string[]; boringssl: boolean }): Promise<void> {
  return runAndPrint(cli, options, async (lab) => {
    const rows = await measurePrimitives(lab, options.key ?? primitiveKeys, options.boringssl);
    return { title: 'Public-key operations', data: { primitives: rows }, sections: [present.primitivesSection(rows)] };
  });
}

export function throughput(cli: Cli, options: CommonOptions & Choices & WorkloadOptions): Promise<void> {
  const asked = options.reuse ?? [0, 0.66, 0.875, 1];
  // Predicting the rate at any share of reuse takes measurements at 0% and 100%.
  const reuses = asked.some((reuse) => reuse % 1 !== 0) ? [...new Set([0, ...asked, 1])] : [...asked];
  const workloads = workloadsOf(
    options,
    [0, 30_000],
    reuses.sort((a, b) => a - b),
  );
  return runAndPrint(cli, options, async (lab) => {
    const subjects = await startSubjects(lab, cli.partialConfig(), options);
    const rows = await measureThroughput(lab, subjects, workloads, options.concurrency);
    const [facts, costs] = [subjects.map(factsOf), await splitCosts(lab, subjects, rows)];
    const sections = [present.subjectsSection(facts), present.throughputSection(rows)];
    if (costs.length > 0) sections.push(present.costsSection(costs));
    return { title: 'Throughput', data: { subjects: facts, throughput: rows, costs }, sections };
  });
}

export function latency(
  cli: Cli,
  options: CommonOptions & Choices & WorkloadOptions & { rate?: number[] },
): Promise<void> {
  const workloads = workloadsOf(options, [30_000], options.reuse ?? [0.66]);
  return runAndPrint(cli, options, async (lab) => {
    const subjects = await startSubjects(lab, cli.partialConfig(), options);
    const { rows, peaks } = await measureLatency(lab, subjects, workloads, {
      rates: options.rate,
      concurrency: options.concurrency,
    });
    const facts = subjects.map(factsOf);
    const sections = [
      present.subjectsSection(facts),
      ...(peaks.length > 0 ? [present.throughputSection(peaks)] : []),
      present.latencySection(rows),
    ];
    return { title: 'Latency', data: { subjects: facts, throughput: peaks, latency: rows }, sections };
  });
}

export interface NetworkOptions extends CommonOptions, Choices {
  readonly network?: readonly string[];
  readonly handshakes?: number;
  readonly slowClient: boolean;
  readonly slowdown: number;
}

export function networks(cli: Cli, options: NetworkOptions): Promise<void> {
  const config = cli.partialConfig();
  const names = options.network ?? ['fibre', 'lte', '3g', '2g'];
  const profiles = [...new Set(names)].map((name) => resolveNetwork(name.trim(), config.probes.networks));
  const handshakes = handshakesOf(options, 200);
  return runAndPrint(cli, options, async (lab) => {
    // Verification is part of a visitor's wait, and for a slow client most of the difference.
    const subjects = await startSubjects(lab, config, { ...options, verifyWherePossible: true });
    const rows = await measureNetworks(lab, subjects, profiles, handshakes);
    const slow = options.slowClient
      ? await measureSlowClient(lab, subjects, { slowdown: options.slowdown, loaded: !options.target })
      : [];
    const facts = subjects.map(factsOf);
    const sections = [
      present.subjectsSection(facts),
      present.networksSection(rows),
      ...(slow.length > 0 ? [present.slowClientSection(slow)] : []),
    ];
    return { title: 'Networks', data: { subjects: facts, networks: rows, slow_client: slow }, sections };
  });
}

export interface CapacityOptions extends CommonOptions {
  readonly rate?: number;
  readonly since?: Date;
  readonly resumed?: number;
  readonly capable?: number;
  readonly key?: readonly string[];
}

export async function capacity(cli: Cli, options: CapacityOptions): Promise<void> {
  const { resumed, capable, since: from = new Date(Date.now() - 7 * 86_400_000), key: keys } = options;
  if (keys && keys.length !== 2)
    throw new InputError('--key takes two names: the certificate before, and the one after');
  const isGiven = resumed !== undefined && capable !== undefined;
  if (isGiven && options.rate === undefined) throw new InputError('--resumed and --capable together need --rate');
  const config = cli.partialConfig();
  if (!isGiven && !config.edge && config.store.url === undefined) {
    throw new InputError(
      'there is no store to read the mix from',
      'Pass --config FILE, or give the mix: --resumed 40 --capable 98 --rate 1000',
    );
  }
  const mix = isGiven
    ? givenMix({ resumed, capable })
    : await withStore(cli, config, 'reader', (store) => readMix(store, from, { resumed, capable }));
  const rate = options.rate ?? mix.observed_rate;
  if (rate === null)
    throw new NoAnswerError('the handshakes span too little time to tell their rate', 'Give one with --rate.');
  await runAndPrint(cli, options, async (lab) => {
    const result = await measureCapacity(lab, config, mix, { rate, keys });
    return { title: 'Capacity', data: result, sections: present.capacitySections(result) };
  });
}

export interface StudyOptions extends CommonOptions {
  readonly server?: 'edge' | 'apache';
  readonly handshakes?: number;
  readonly slowdown?: number;
}

/**
 * Runs a study in many short rounds. A machine's speed drifts within seconds, so they decide more findings than a few
 * long ones.
 */
export function study(cli: Cli, name: string, options: StudyOptions): Promise<void> {
  const { server, slowdown = 10 } = options;
  const refuse = (given: boolean, why: string): void => {
    if (given) throw new InputError(why);
  };
  refuse(name === 'gupta-2004' && server === 'edge', 'Envoy refuses the keys of gupta-2004, so it runs on Apache');
  refuse(name === 'pantucek-2016' && server !== undefined, 'pantucek-2016 needs DHE and P-224, so it runs on Node');
  refuse(name !== 'pantucek-2016' && options.handshakes !== undefined, '--handshakes is for pantucek-2016');
  refuse(name !== 'symantec-2013' && options.slowdown !== undefined, '--slowdown is for symantec-2013');
  const effort = options.quick ? options : { rounds: 30, duration: 100, ...options };
  const handshakes = handshakesOf(options, 10_000);
  return runAndPrint(cli, effort, async (lab) => {
    if (name === 'gupta-2004') return resultOf(await gupta(lab));
    if (name === 'pantucek-2016') return resultOf(await pantucek(lab, handshakes));
    return resultOf(await symantec(lab, server === 'apache' ? startApache : startEdge, slowdown));
  });
}
