// A subject is one side of a comparison: a running server, and how the client speaks to it.
import { setTimeout as sleep } from 'node:timers/promises';
import { loadGenerator } from '../infra/tools/bench.ts';
import { CheckError } from '../model/errors.ts';
import type { LoadResult, Negotiated } from './load/result.ts';
import { type LoadOptions, type LoadPlan, runLoad, type ClientTls } from './load/runner.ts';
import type { Lab } from './lab.ts';
import type { Server } from './servers/server.ts';

export interface Subject {
  readonly label: string;
  readonly server: Server;
  readonly tls: ClientTls;
  /** What a trial handshake agreed on. */
  readonly negotiated: Omit<Negotiated, 'count'>;
}

export type RunPlan = Omit<LoadPlan, 'address' | 'serverName'> & Partial<Pick<LoadPlan, 'address'>>;

/** The most connections of one run. No run on one core comes near it. */
export const mostConnections = 10_000_000;

export async function generate(
  lab: Lab,
  { server, tls }: Pick<Subject, 'server' | 'tls'>,
  plan: RunPlan,
  options: LoadOptions = {},
): Promise<LoadResult> {
  const { address, serverName, hostHeader: host = serverName, pids } = server;
  const result = await runLoad(
    await lab.toolbox.ensure(loadGenerator),
    { address, serverName, serverPids: pids, path: server.pathFor(0), headers: { host }, ...tls, ...plan },
    { signal: options.signal ?? lab.signal, through: [...lab.onClientCores, ...(options.through ?? [])] },
  );
  lab.stopIfInterrupted();
  return result;
}

export function describeLoadErrors({ errors }: Pick<LoadResult, 'errors'>): string {
  return Object.entries(errors)
    .map(([kind, { example }]) => `${example} (${kind})`)
    .join('; ');
}

/** Checks with a trial run that the client and the server can talk, which also warms the server up. */
export async function prepareSubject(lab: Lab, label: string, server: Server, tls: ClientTls): Promise<Subject> {
  const isOurs = server.counts !== undefined;
  const plan = { connections: isOurs ? 200 : 2, concurrency: isOurs ? 16 : 1, durationMs: 300, timeoutMs: 15_000 };
  let trial = await generate(lab, { server, tls }, plan);
  if (trial.connections === 0) trial = await generate(lab, { server, tls }, { ...plan, durationMs: 10_000 });
  const [agreed] = trial.negotiated;
  if (trial.completed === 0 || !agreed) {
    throw new CheckError(`cannot fetch a page from ${server.software} with ${label}: ${describeLoadErrors(trial)}`);
  }
  const { version, cipher, group, key, chain_bytes } = agreed;
  return { label, server, tls, negotiated: { version, cipher, group, key, chain_bytes } };
}

export interface SubjectRun extends LoadResult {
  /** Whether the server counted the same full and resumed handshakes. Null if it keeps no count. */
  readonly confirmed: boolean | null;
}

/** One run, with the server to itself, checked against the server's own counters. */
export async function measure(lab: Lab, subject: Subject, plan: RunPlan): Promise<SubjectRun> {
  const { server, label } = subject;
  const before = await server.counts?.();
  const result = await generate(lab, subject, { threads: lab.clientThreads, ...plan });
  // On a busy machine a very short run can be over before the client has had a core.
  if (result.connections === 0) return measure(lab, subject, { ...plan, durationMs: 2 * (plan.durationMs ?? 1000) });
  if (result.completed === 0) throw new CheckError(`no fetch with ${label} succeeded: ${describeLoadErrors(result)}`);
  // If the client was the limit, the first warning says so. It is skipped, since the table has a column for that.
  for (const warning of result.warnings.slice(result.client_limited ? 1 : 0)) lab.warn(warning, label);
  if (!before) return { ...result, confirmed: null };

  const expected = `${result.full_handshakes + result.priming_connections} full and ${result.resumed_handshakes} resumed`;
  let counted = '';
  // Apache logs a request after it has answered.
  for (let attempt = 0; attempt < 10 && counted !== expected; attempt++) {
    await sleep(attempt * 20);
    const after = await server.counts!();
    counted = `${after.full - before.full} full and ${after.resumed - before.resumed} resumed`;
  }
  if (counted !== expected) lab.warn(`The server counted ${counted} handshakes, the client ${expected}.`, label);
  return { ...result, confirmed: counted === expected };
}

export function inMostRuns(runs: readonly LoadResult[], test: (run: LoadResult) => boolean): boolean {
  return runs.filter(test).length > runs.length / 2;
}

export type Limit = 'server' | 'client' | 'other' | null;

/** What kept a closed loop from going faster. `other` is the network or other programs; null is not known. */
export function limitOf(runs: readonly LoadResult[]): Limit {
  if (inMostRuns(runs, (run) => (run.server_cpu_us ?? 0) >= 0.9 * run.elapsed_us)) return 'server';
  if (inMostRuns(runs, (run) => run.client_limited)) return 'client';
  return runs.some((run) => run.server_cpu_us === null) ? null : 'other';
}

export interface SubjectFacts extends Omit<Negotiated, 'count'> {
  readonly subject: string;
  readonly server: string;
  readonly chain_verified: boolean;
}

export function factsOf({ label, server, tls, negotiated }: Subject): SubjectFacts {
  return { subject: label, server: server.software, ...negotiated, chain_verified: tls.caFile !== undefined };
}
