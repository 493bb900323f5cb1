// Which filter chains serve the experiment's names, and which certificates each arm has for them.
import { isDeepStrictEqual } from 'node:util';
import { covers } from '../../../certs/path.ts';
import { controlArm } from '../../../model/record.ts';
import { fieldsAt, fieldsOf } from '../fields.ts';
import type { ExperimentModel, Message, Offer } from '../model.ts';
import { secretOfCertificate, secretFromFile } from '../tls.ts';
import { ChainObstacle, type Host, type PresentCertificate } from './host.ts';
import { chainsReachedBy } from './matcher.ts';
import { type NamedChain, type Routing, tlsContextOf } from './routing.ts';

/** The names that one filter chain serves with the same certificates. Each arm gets a copy of the chain for them. */
export interface SplitSite {
  readonly original: NamedChain;
  /** The index of its group in `nameGroups`. */
  readonly number: number;
  readonly names: readonly string[];
  /** What each arm offers for these names. */
  readonly offers: Readonly<Record<string, Offer>>;
  /** The SDS reference for each of the offers' certificates, by name. */
  readonly secrets: Readonly<Record<string, Message>>;
  /** The certificates that the chain itself has for these names. */
  readonly today: readonly string[];
  /** Control has other certificates or TLS settings than the chain itself. */
  readonly changesControl: boolean;
  /** Those of control's certificates that the other arms get as converted copies. */
  readonly converted: readonly string[];
  /** Whether all of the chain's certificates are this site's. If so, a client without SNI counts as this site's. */
  readonly isAlone: boolean;
}

export function experimentNames({ config }: Pick<ExperimentModel, 'config'>): string[] {
  return [...new Set([config.hostname, ...config.aliases])];
}

/** The experiment's names, grouped by the certificates that cover them. The team's filter chains do not affect this. */
export function nameGroups(model: ExperimentModel): string[][] {
  const certificates = Object.values(model.certificates);
  const coverOf = (name: string): string =>
    certificates.map(({ names }) => Number(covers(names, name)) + Number(names.includes(name))).join('');
  return [...Map.groupBy(experimentNames(model), coverOf).values()];
}

const familyOf = (model: ExperimentModel, name: string): string => model.certificates[name]!.keyType.split('-')[0]!;

export function rsaFirst(model: ExperimentModel, certificates: readonly string[]): string[] {
  const rank = (name: string): number => (familyOf(model, name) === 'RSA' ? 0 : 1);
  return certificates.toSorted((a, b) => rank(a) - rank(b));
}

/** For each key algorithm, the certificate that Envoy would choose for the name: an exact name beats a wildcard. */
function chosenFor(model: ExperimentModel, name: string, certificates: readonly string[]): string[] {
  const isExact = (certificate: string): boolean => model.certificates[certificate]!.names.includes(name);
  const families = Map.groupBy(certificates, (certificate) => familyOf(model, certificate));
  return rsaFirst(
    model,
    [...families.values()].flatMap((family) => (family.some(isExact) ? family.filter(isExact) : family)),
  );
}

const otherSources = ['custom_tls_certificate_selector', 'tls_certificate_provider_instance', 'custom_handshaker'];

/** Why a chain with this `DownstreamTlsContext` cannot be given other certificates. */
export function contextObstacle(context: Message): string | undefined {
  const common = fieldsAt(context, 'common_tls_context');
  const source = otherSources.find((key) => common[key] !== undefined);
  if (source) return `it gets its certificates through ${source}`;
  const mustStaple = ['MUST_STAPLE', 2].includes(context.ocsp_staple_policy as string);
  return mustStaple ? 'it demands an OCSP response for each certificate, which firstflight cannot supply' : undefined;
}

/** The site that a filter chain serves under `name`. Undefined if the chain has no certificate for that name. */
function siteFor(
  model: ExperimentModel,
  host: Host,
  original: NamedChain,
  name: string,
): Omit<SplitSite, 'number'> | undefined {
  const common = fieldsAt(tlsContextOf(original.chain), 'common_tls_context');
  const obstacle = contextObstacle(tlsContextOf(original.chain)!);
  if (obstacle) throw new ChainObstacle(obstacle);
  const present = host.certificatesIn(common);
  // Our own edge answers to any name, with whatever it has.
  const takesAny = host.owned && !present.some(({ names }) => covers(names, name));
  const isForName = ({ names }: Pick<PresentCertificate, 'names'>): boolean =>
    takesAny || names.length === 0 || covers(names, name);
  const serving = present.filter(isForName);
  if (serving.length === 0) return undefined;
  if (serving.some(({ certificate }) => certificate === undefined)) {
    throw new ChainObstacle(`it serves ${name} with a certificate that is not listed under certificates`);
  }
  const { arms } = model.config.experiment;
  const today = [...new Set(serving.map(({ certificate }) => certificate!))];
  // An arm that has none for the name falls back on these.
  const usable = today.filter((one) => model.certificates[one]);
  const has = (certificates: readonly string[], family: string): boolean =>
    certificates.some((certificate) => familyOf(model, certificate) === family);
  const offerOf = (arm: string): Offer => {
    const wanted = arms[arm]!.certificates.filter(
      (one) => model.certificates[one] && isForName(model.certificates[one]),
    );
    // If control lists several certificates with one key algorithm, the chain keeps the one that it has today.
    const own = wanted.filter((one) => today.includes(one));
    const kept = wanted.filter(
      (one) => own.includes(one) || !arms[controlArm]!.certificates.includes(one) || !has(own, familyOf(model, one)),
    );
    // `kept` is empty only while the arm's certificates are broken, and then the arm has no clients.
    const certificates = chosenFor(model, name, kept.length > 0 ? kept : usable);
    const hasChoice = has(certificates, 'RSA') && has(certificates, 'ECDSA');
    return {
      certificates,
      tlsParams: { ...fieldsOf(common.tls_params), ...host.tlsParamsOf(arm) },
      // If the team already serves ECDSA, no client depends on steering, and steering would make the arms differ.
      steers: hasChoice && (host.owned || !has(usable, 'ECDSA')),
    };
  };
  const offers = Object.fromEntries(Object.keys(arms).map((arm) => [arm, offerOf(arm)]));
  const secretOf = (certificate: string): Message =>
    serving.find((one) => one.certificate === certificate)?.secret ??
    secretFromFile(model, secretOfCertificate(certificate));
  const offered = Object.values(offers).flatMap(({ certificates }) => certificates);
  const secrets = Object.fromEntries(offered.map((certificate) => [certificate, secretOf(certificate)]));
  const converted = serving.flatMap(({ certificate, isCopy }) => (isCopy ? certificate! : []));
  const { certificates, tlsParams } = offers[controlArm]!;
  const changesControl =
    !host.owned &&
    (usable.length < today.length ||
      !isDeepStrictEqual(certificates.toSorted(), chosenFor(model, name, usable).toSorted()) ||
      !isDeepStrictEqual(tlsParams, fieldsOf(common.tls_params)));
  const isAlone = serving.length === present.length;
  return { original, names: [name], offers, secrets, today, changesControl, converted, isAlone };
}

/**
 * The listener's sites, with those of ordinary visitors first. Calls `onSkipped` for each chain that cannot be split.
 */
export function sitesOf(
  model: ExperimentModel,
  host: Host,
  routing: Routing,
  onSkipped: (place: string, reason: string) => void,
): SplitSite[] {
  const chains = new Map(routing.chains.filter(({ chain }) => tlsContextOf(chain)).map((one) => [one.name, one]));
  return nameGroups(model).flatMap((group, number) => {
    const ways = group.flatMap((name) => chainsReachedBy(routing.matcher, name).map((chain) => ({ name, chain })));
    return [...Map.groupBy(ways, ({ chain }) => chains.get(chain))].flatMap(([original, own]) => {
      try {
        // The names of a group share their tags, so a chain is split for all of them or for none.
        const [first] = original ? own.map(({ name }) => siteFor(model, host, original, name)) : [];
        return first ? { ...first, number, names: own.map(({ name }) => name) } : [];
      } catch (error) {
        if (!(error instanceof ChainObstacle)) throw error;
        onSkipped(original!.place, error.message);
        return [];
      }
    });
  });
}
