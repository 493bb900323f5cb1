// The copies of a site's filter chain, one for each arm.
import { controlArm, excludedArm } from '../../../model/record.ts';
import { filterStateInput } from '../assignment.ts';
import { fieldsAt, listOf, withSettings } from '../fields.ts';
import type { ArmChain, ExperimentModel, Message, Offer, Recording } from '../model.ts';
import { steerKey } from '../module.ts';
import { managerOf, recordedFilters } from './filters.ts';
import type { Host } from './host.ts';
import { firstOf, type OnMatch, passes, useChain } from './matcher.ts';
import { tlsContextOf } from './routing.ts';
import type { SplitSite } from './sites.ts';

/** How the name of each copy starts. A listener's log tells by it which connections to record, and how. */
export const copyPrefixes = { any: 'firstflight.', notHttp: 'firstflight.tcp.', http: 'firstflight.http.' };

/** Makes the copies for one listener, as its matcher comes to need them. */
export class ChainCopies {
  readonly #model: ExperimentModel;
  readonly #host: Host;
  readonly #recording: Recording;
  readonly #source: ArmChain['source'];
  readonly #made = new Map<string, { described: ArmChain; chain: Message }>();

  constructor(model: ExperimentModel, host: Host, recording: Recording, source: ArmChain['source']) {
    this.#model = model;
    this.#host = host;
    this.#recording = recording;
    this.#source = source;
  }

  get chains(): Message[] {
    return [...this.#made.values()].map(({ chain }) => chain);
  }

  get described(): ArmChain[] {
    return [...this.#made.values()].map(({ described }) => described);
  }

  /** Leads to the site's chain for an arm, or for the excluded clients. */
  use(site: SplitSite, arm: string): OnMatch {
    const offer = site.offers[arm === excludedArm ? controlArm : arm]!;
    const prefix = managerOf(site.original.chain) ? copyPrefixes.http : copyPrefixes.notHttp;
    const name = `${prefix}${site.original.name}/${site.names[0]}/${arm}`;
    const usual = this.#copy(name, site, arm, offer);
    if (!offer.steers) return usual;
    const certificates = offer.certificates.filter((one) => this.#model.certificates[one]!.keyType.startsWith('RSA'));
    const rsaAlone = this.#copy(`${name}/rsa`, site, arm, { ...offer, certificates, steers: false });
    return firstOf([[passes(filterStateInput(steerKey(offer)), { exact: '1' }), rsaAlone]], usual);
  }

  #copy(name: string, site: SplitSite, arm: string, offer: Offer): OnMatch {
    const servedAs = arm === excludedArm ? controlArm : arm;
    const original = site.original.chain;
    const described = { arm, source: this.#source, offer, offers: site.offers };
    const statPrefix = this.#source === 'probe' ? ownName(this.#host, 'probe') : undefined;
    const chain = {
      ...original,
      name,
      filter_chain_match: sessionScope(original, servedAs),
      transport_socket: this.#transportSocket(site, servedAs, offer),
      filters: recordedFilters(this.#model, original, described, this.#recording, statPrefix),
    };
    this.#made.set(name, { described, chain });
    return useChain(name);
  }

  #transportSocket({ original: { chain }, secrets }: SplitSite, arm: string, offer: Offer): Message {
    const context = tlsContextOf(chain)!;
    return withSettings(chain.transport_socket, {
      ...context,
      ...this.#host.contextOf(arm),
      common_tls_context: {
        ...fieldsAt(context, 'common_tls_context'),
        tls_params: Object.keys(offer.tlsParams).length > 0 ? offer.tlsParams : undefined,
        // A context has either kind of certificate, and only a secret follows a renewal.
        tls_certificates: undefined,
        tls_certificate_sds_secret_configs: offer.certificates.map((certificate) => secrets[certificate]),
      },
      // Envoy compares names in the client's own case. A client that it finds no name for would always get RSA.
      full_scan_certs_on_sni_mismatch: true,
    });
  }
}

/** The name of a listener or of statistics that firstflight adds. */
export function ownName(host: Host, name: string): string {
  return host.owned ? name : `firstflight_${name}`;
}

/**
 * Under a matcher, a chain's `server_names` have one effect left: Envoy resumes a session only in a chain with the same
 * ones. An extra name thus keeps each arm's sessions to itself, whatever ticket keys the chains share.
 */
function sessionScope(chain: Message, arm: string): Message | undefined {
  const own = listOf(fieldsAt(chain, 'filter_chain_match').server_names);
  const server_names = arm === controlArm ? own : [...own, `${arm}.firstflight.invalid`];
  return server_names.length > 0 ? { server_names } : undefined;
}
