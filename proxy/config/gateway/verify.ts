// Whether the listeners that Envoy really has are what the patch was to make of them.
//
// Envoy Gateway skips what it cannot apply, and still reports a listener as programmed. So a pod takes firstflight's
// additions out of Envoy's own copy, makes them again with the usual transformation, and compares.
import { isDeepStrictEqual } from 'node:util';
import { covers } from '../../../certs/path.ts';
import type { Config } from '../../../model/config/index.ts';
import { fieldsAt, fieldsOf, kindOf, listOf, messagesOf, settingsOf } from '../fields.ts';
import type { ExperimentModel, Message } from '../model.ts';
import type { SplitListener } from '../transform/bootstrap.ts';
import { managerOf } from '../transform/filters.ts';
import { tlsContextOf } from '../transform/routing.ts';
import { experimentNames, type SplitSite } from '../transform/sites.ts';
import { controlsOf, splitOf } from './model.ts';
import { guardName, policyName, readinessPrefix } from './patch.ts';

/** One entry of the admin interface's `dynamic_listeners`. */
export interface DumpedListener {
  readonly name: string;
  readonly active_state?: { readonly listener: Message };
  readonly error_state?: { readonly details: string };
}

export interface Verified {
  readonly split: readonly SplitListener[];
  /** By id, the offers whose TLS settings a ClientTrafficPolicy or the release of Envoy has changed. */
  readonly offers: Record<string, Message>;
}

/** The host names of the certificate that Envoy has for a secret. */
type NamesIn = (secret: string) => readonly string[];

/** The message is a sentence. */
export class PatchProblem extends Error {}

const again = 'Save the resources anew, run firstflight attach, and apply the patch.';

const isOurs = (added: unknown): boolean =>
  fieldsAt(added, 'typed_config', 'dynamic_module_config').name === 'firstflight';
const tagsOf = (chain: Message): string[] =>
  listOf(fieldsAt(chain, 'filter_chain_match').application_protocols).map(String);
const isCopy = (chain: Message): boolean => tagsOf(chain).some((tag) => tag.startsWith('firstflight/'));

const withoutAdditions = (listener: Message): Message => ({
  ...listener,
  listener_filters: listOf(listener.listener_filters).filter((filter) => !isOurs(filter)),
  access_log: listOf(listener.access_log).filter((log) => !isOurs(log)),
  filter_chains: messagesOf(listener.filter_chains).filter((chain) => !isCopy(chain)),
});

/** A chain's own offer, and the two that its connections are judged against. */
function offersIn(chain: Message): Message[] {
  const { value = '{}' } = fieldsOf(settingsOf(listOf(chain.filters).find(isOurs)).filter_config);
  const { offer, reference, control } = JSON.parse(String(value)) as Message;
  return messagesOf([offer, reference, control]);
}

/** What must be the same in a copy that the patch made, and in one that the transformation makes. */
function shapeOf(chain: Message, isOfExperiment: (secret: string) => boolean): unknown {
  const names = (list: unknown): string[] => messagesOf(list).map(({ name }) => String(name));
  const context = fieldsAt(tlsContextOf(chain), 'common_tls_context');
  return {
    name: chain.name,
    hosts: fieldsAt(chain, 'filter_chain_match').server_names,
    // A twin's tag ends in a digest of the TLS settings that `attach` assumed.
    tags: tagsOf(chain).map((tag) => tag.split('/').fill('twin', 3).join('/')),
    filters: listOf(chain.filters).map(kindOf),
    requestFilters: names(managerOf(chain)?.http_filters),
    secrets: secretsOf(chain).filter(isOfExperiment),
    settings: fieldsOf(context.tls_params),
    offered: offersIn(chain).map(({ certificates, steers }) => [certificates, steers]),
  };
}

/** The names of the listeners that the patch is for. It leaves them on the readiness listener. */
function patchedNames(dumped: readonly DumpedListener[]): string[] {
  const readiness = dumped.filter(({ name }) => name.startsWith(readinessPrefix));
  const chains = readiness.flatMap(({ active_state }) => messagesOf(active_state?.listener.filter_chains));
  const guard = chains.find(({ name }) => name === guardName);
  if (guard) return listOf(fieldsAt(guard, 'metadata', 'filter_metadata', 'firstflight').listeners).map(String);
  if (dumped.some(({ active_state }) => listOf(active_state?.listener.listener_filters).some(isOurs)))
    throw new PatchProblem(
      `The patch is half applied: it has missed the readiness listener. Set ipFamily in your EnvoyProxy. ${again}`,
    );
  throw new PatchProblem(
    `The EnvoyPatchPolicy ${policyName} is not applied. Apply it, and see that Envoy Gateway has enableEnvoyPatchPolicy on.`,
  );
}

const secretsOf = (chain: Message): string[] =>
  messagesOf(fieldsAt(tlsContextOf(chain), 'common_tls_context').tls_certificate_sds_secret_configs).map(({ name }) =>
    String(name),
  );

/** Refuses a Secret that control does not list, and that Envoy may choose for the site. An exact name hides wildcards. */
function requireNoRival({ original, names }: SplitSite, controls: readonly string[], namesIn: NamesIn): void {
  for (const name of names) {
    const isHidden = controls.some((secret) => namesIn(secret).includes(name));
    const isRival = (secret: string): boolean =>
      isHidden ? namesIn(secret).includes(name) : covers(namesIn(secret), name);
    const rival = secretsOf(original.chain).find((secret) => !controls.includes(secret) && isRival(secret));
    if (rival === undefined) continue;
    throw new PatchProblem(
      `The listener's certificateRefs have ${rival}, which covers ${name} and is not among control's certificates. Take it out, or list it under control and attach again.`,
    );
  }
}

/** Throws a PatchProblem unless each of the experiment's names is split as the config says. */
export function verifyPatch(
  config: Config,
  model: ExperimentModel,
  dumped: readonly DumpedListener[],
  namesIn: NamesIn,
): Verified {
  const rejected = dumped.find(({ error_state }) => error_state);
  if (rejected)
    throw new PatchProblem(
      `Envoy has rejected the listener ${rejected.name}: ${rejected.error_state!.details.slice(0, 300)}`,
    );
  const controls = controlsOf(model).map((name) => config.certificates[name]!.secret!);
  const isOfExperiment = (secret: string): boolean => controls.includes(secret) || !secret.includes('/');
  const offers: Record<string, Message> = {};
  const split = patchedNames(dumped).map((name): SplitListener => {
    const listener = dumped.find((one) => one.name === name)?.active_state?.listener;
    if (!listener) {
      const isV2 = dumped.some((one) => /^tcp-\d+$/.test(one.name));
      const remedy = isV2 === /^tcp-\d+$/.test(name) ? '' : `Set edge.xds_name_scheme_v2 to ${isV2}. `;
      throw new PatchProblem(`The patch was skipped, since Envoy has no listener named ${name}. ${remedy}${again}`);
    }
    const expected = splitOf(config, model, withoutAdditions(listener));
    for (const site of expected.sites) requireNoRival(site, controls, namesIn);
    const [copies, wanted] = [listener, expected.split].map(({ filter_chains }) =>
      messagesOf(filter_chains).filter(isCopy),
    ) as [Message[], Message[]];
    const twins = wanted.map((one) =>
      copies.find((copy) => isDeepStrictEqual(shapeOf(copy, isOfExperiment), shapeOf(one, isOfExperiment))),
    );
    const hasHooks = [listener.listener_filters, listener.access_log].every(
      (list) => listOf(list).filter(isOurs).length === 1,
    );
    if (!hasHooks || copies.length !== wanted.length || twins.includes(undefined))
      throw new PatchProblem(
        `The patch is half applied to the listener ${name}, or was written for other listeners or arms. ${again}`,
      );
    for (const [index, copy] of twins.entries()) {
      for (const [place, assumed] of offersIn(copy!).entries()) {
        const id = String(assumed.id);
        const real = { ...offersIn(wanted[index]!)[place]!, id };
        // One id stands for two sets of settings if the site's listeners have different policies.
        offers[id] = !offers[id] || isDeepStrictEqual(offers[id], real) ? real : { ...real, is_exact: false };
      }
    }
    return { listener, place: name, sites: expected.sites };
  });
  const served = split.flatMap(({ sites }) =>
    sites.flatMap(({ names, changesControl }) => (changesControl ? [] : names)),
  );
  const unserved = experimentNames(model).find((name) => !served.includes(name));
  if (unserved)
    throw new PatchProblem(
      `The Gateway no longer serves ${unserved} with ${controls.join(' and ')} where the patch applies. ${again}`,
    );
  return { split, offers };
}
