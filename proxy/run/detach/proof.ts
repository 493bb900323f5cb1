// Proves a plan of `detach`: Envoy takes the whole config, and each client gets from it what the arm gives that client.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import type { Bundle } from '../../../certs/read.ts';
import { writeAtomically } from '../../../infra/files.ts';
import { CheckError, messageOf } from '../../../model/errors.ts';
import { forValidation } from '../../config/attach.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import { Contexts, currentBrowser, type ShakeHands } from '../arms/contexts.ts';
import { trialClients, type ObservedHandshake } from '../attached/trial-client.ts';
import type { TrialEnvoy } from '../attached/trial-envoy.ts';
import { refusalOf } from '../release.ts';
import type { DetachPlan } from './plan.ts';

/**
 * How a handshake differs from the arm's, if it does. Extra certificates are fine, since a file may include the root.
 */
function mismatch(wanted: ObservedHandshake | undefined, got: ObservedHandshake | undefined): string | undefined {
  if (!wanted) return undefined;
  if (!got) return 'fails';
  if (got.leaf !== wanted.leaf) return "gets another certificate than the arm's";
  if (!wanted.chain.every((one) => got.chain.includes(one))) return 'is not sent the intermediates';
  return got.negotiated.join() === wanted.negotiated.join()
    ? undefined
    : `gets ${got.negotiated.join(' ')}, and in the arm ${wanted.negotiated.join(' ')}`;
}

async function compare(
  pairs: readonly { name: string; place: string; socket: unknown; arm: unknown }[],
  visit: ShakeHands,
): Promise<number> {
  const clients: [string, ConnectionOptions][] = [
    ['a current browser', currentBrowser()],
    ['a TLS 1.2 client', { maxVersion: 'TLSv1.2' }],
    ['a client without ECDSA', trialClients['a client without ECDSA']],
  ];
  let handshakes = 0;
  for (const { name, place, socket, arm } of pairs) {
    const before = handshakes;
    for (const [kind, client] of clients) {
      const [wanted, got] = await Promise.all([visit(arm, name, client), visit(socket, name, client)]);
      const fault = mismatch(wanted, got);
      if (fault) throw new CheckError(`${kind} that asks for ${name} ${fault} (${place})`);
      if (wanted) handshakes++;
    }
    if (handshakes === before) throw new CheckError(`no client gets through to ${name} (${place})`);
  }
  return handshakes;
}

/**
 * Tests a plan, and throws a CheckError if it fails. Its files are tried in a temporary folder, not in their places.
 */
export async function proveDetached(
  envoy: TrialEnvoy,
  plan: DetachPlan,
  bundles: ReadonlyMap<string, Bundle>,
): Promise<{ handshakes: number; warnings: string[] }> {
  const dir = mkdtempSync(join(tmpdir(), 'firstflight-detach-'));
  const stagedPath = (path: string): string => join(dir, basename(path));
  const paths = new Set(plan.files.map(({ path }) => path));
  const staged = <T>(value: T): T =>
    JSON.parse(JSON.stringify(value), (_, field) => (paths.has(field) ? stagedPath(field) : field)) as T;
  const refusalFor = (config: EnvoyConfig): Promise<string | undefined> => {
    writeAtomically(join(dir, 'validate.json'), JSON.stringify(forValidation(config)));
    return refusalOf(envoy.binary, join(dir, 'validate.json'), { cwd: plan.envoy.workdir, env: envoy.env });
  };
  try {
    for (const { path, text } of plan.files.slice(0, -1)) writeAtomically(stagedPath(path), text);
    const config = staged(plan.envoy);
    const refusal = await refusalFor(config);
    // `--mode validate` refuses some valid configs, such as those with a CDS file. So only a refusal that the team's
    // own config does not get counts.
    if (refusal !== undefined && refusal !== (plan.team && (await refusalFor(plan.team))))
      throw new CheckError(refusal);
    const contexts = new Contexts(bundles);
    const distinct = new Map(plan.sites.map((site) => [JSON.stringify([site.name, site.socket]), site]));
    const pairs = [...distinct.values()].map(({ offer, socket, ...site }) => ({
      ...site,
      socket: contexts.add(staged(socket)),
      arm: contexts.addOffer(offer),
    }));
    return {
      handshakes: await contexts.serve(envoy, config, (visit) => compare(pairs, visit)),
      warnings: refusal
        ? [`Only the TLS contexts were tried, since envoy --mode validate refuses your own config too: ${refusal}`]
        : [],
    };
  } catch (error) {
    throw new CheckError(
      `Envoy ${envoy.version} (${envoy.binary}) fails the trial of the detached config: ${messageOf(error)}`,
      "Nothing was written. Envoy reads the arm's files itself from here on, so each chain must be one PEM file, the leaf " +
        'first and then its intermediates, and each key a PEM file.',
    );
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}
