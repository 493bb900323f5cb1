// The copies of a site's filter chain: one for each arm, and a twin with RSA alone for an arm that steers.
import { controlArm } from '../../../model/record.ts';
import { fieldsAt, withSettings } from '../fields.ts';
import type { ArmChain, ExperimentModel, Message, Offer } from '../model.ts';
import { twinKey } from '../module.ts';
import { recordedFilters } from './filters.ts';
import type { Host } from './host.ts';
import { tlsContextOf } from './routing.ts';
import type { SplitSite } from './sites.ts';

export interface ChainCopy {
  readonly arm: string;
  /** For an RSA-only twin, the suffix of its tags. */
  readonly twin?: string;
  /** The copy, which still has the original's name and `filter_chain_match`. */
  readonly chain: Message;
}

/** The name of a listener or of statistics that firstflight adds. */
export function ownName(host: Host, name: string): string {
  return host.owned ? name : `firstflight_${name}`;
}

function transportSocket(host: Host, site: SplitSite, arm: string, offer: Offer): unknown {
  const { chain } = site.original;
  // Control is the fallback, so it must not depend on a copy of a key that Envoy might be unable to read.
  if (arm === controlArm && site.converted.length > 0 && !site.changesControl) return chain.transport_socket;
  const context = tlsContextOf(chain)!;
  return withSettings(chain.transport_socket, {
    ...context,
    ...host.contextOf(arm),
    common_tls_context: {
      ...fieldsAt(context, 'common_tls_context'),
      tls_params: Object.keys(offer.tlsParams).length > 0 ? offer.tlsParams : undefined,
      // A TLS context cannot mix inline certificates with SDS secrets, and only a secret follows a renewal.
      tls_certificates: undefined,
      tls_certificate_sds_secret_configs: offer.certificates.map((certificate) => site.secrets[certificate]),
    },
    // Envoy matches the SNI case-sensitively. Without this, a client whose SNI matches nothing would always get RSA.
    full_scan_certs_on_sni_mismatch: true,
  });
}

/** The copies of a site's filter chain for these arms. A twin comes before its arm's usual copy. */
export function copiesOf(
  model: ExperimentModel,
  host: Host,
  site: SplitSite,
  source: ArmChain['source'],
  arms = Object.keys(site.offers),
): ChainCopy[] {
  const statPrefix = source === 'probe' ? ownName(host, 'probe') : undefined;
  const copy = (arm: string, offer: Offer): Message => ({
    ...site.original.chain,
    transport_socket: transportSocket(host, site, arm, offer),
    filters: recordedFilters(model, site.original.chain, { arm, source, offer, offers: site.offers }, statPrefix),
  });
  return arms.flatMap((arm) => {
    const offer = site.offers[arm]!;
    const usual = { arm, chain: copy(arm, offer) };
    if (!offer.steers) return [usual];
    const certificates = offer.certificates.filter((one) => model.certificates[one]!.keyType.startsWith('RSA'));
    return [{ arm, twin: twinKey(offer), chain: copy(arm, { ...offer, certificates, steers: false }) }, usual];
  });
}
