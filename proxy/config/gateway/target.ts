// Finds the listeners that serve the experiment's names among a team's resources, and the pods that run them.
import { InputError } from '../../../model/errors.ts';
import { envoyGatewayApi, type EnvoyProxy, type Gateway, type GatewayClass } from '../../../model/gateway.ts';
import { type GatewayListener, nameOf, type ObjectReference } from '../../../model/gateway.ts';
import { printable } from '../../../model/text.ts';
import { type Resources, saveCommand } from './resources.ts';

/** On the EnvoyProxy that `attach` writes: the reference that it took the place of, as JSON. */
export const replacedAnnotation = 'firstflight/replaces';

export interface SiteListener {
  readonly gateway: Gateway;
  readonly listener: GatewayListener;
  /** The name of its filter chain in Envoy. */
  readonly chain: string;
  /** The name of Envoy's listener that has this chain, unless XDSNameSchemeV2 is on. */
  readonly xdsListener: string;
}

export interface Target {
  readonly gatewayClass: GatewayClass;
  readonly gateway: Gateway;
  /** All Gateways of the class share one set of pods, which the class then stands for. */
  readonly isMerged: boolean;
  readonly listeners: readonly SiteListener[];
  /** Their `certificateRefs`, each as `NAMESPACE/NAME`. */
  readonly secrets: readonly string[];
  /** The team's own, also if the resources were saved while firstflight's stood in for one. */
  readonly classProxy: EnvoyProxy | undefined;
  readonly gatewayProxy: EnvoyProxy | undefined;
  /** Whether firstflight's did. */
  readonly isAttached: boolean;
}

const saveAgain = `Save them all with: ${saveCommand}`;
const refuse = (message: string, hint?: string): InputError => new InputError(printable(message), hint);
export const placeOf = ({ gateway, listener }: Pick<SiteListener, 'gateway' | 'listener'>): string =>
  `Gateway ${nameOf(gateway)}, listener ${listener.name}`;

const otherControllers: [RegExp, string][] = [
  [/istio/, "is Istio's, whose EnvoyFilter cannot copy a filter chain"],
  [/contour/, "is Contour's, which takes no patches to Envoy's config"],
];

/** Why this Gateway is not Envoy Gateway's. */
function foreignController({ classes }: Resources, gateway: Gateway): string | undefined {
  const { gatewayClassName } = gateway.spec;
  const own = classes.find(({ metadata }) => metadata.name === gatewayClassName)?.spec;
  if (own?.controllerName.startsWith(`${envoyGatewayApi}/`) || own?.parametersRef?.group === envoyGatewayApi)
    return undefined;
  const [, known] = otherControllers.find(([pattern]) => pattern.test(own?.controllerName ?? gatewayClassName)) ?? [];
  const unknown = own
    ? `is run by ${own.controllerName}, and not by Envoy Gateway. If that is Envoy Gateway under another name, give its GatewayClass an EnvoyProxy`
    : `has the GatewayClass ${gatewayClassName}, which is not in the file. ${saveAgain}`;
  return `Gateway ${nameOf(gateway)} ${known ?? unknown}`;
}

/** How closely a listener's host name fits, as Envoy ranks them. Below 0 if it does not. */
function fitOf({ hostname }: GatewayListener, name: string): number {
  if (hostname === undefined) return 0;
  if (hostname === name) return Infinity;
  return hostname.startsWith('*.') && name.endsWith(hostname.slice(1)) ? hostname.length : -1;
}

/** Why Envoy Gateway leaves a listener out of Envoy's config, as its status says. */
function rejectionOf(gateway: Gateway, { name }: GatewayListener): string | undefined {
  const conditions = gateway.status?.listeners?.find((one) => one.name === name)?.conditions ?? [];
  const failed = conditions.find(({ type, status }) => type === 'Programmed' && status === 'False');
  return failed && (failed.message ?? 'it is not programmed');
}

function proxyAt(
  { file, proxies }: Resources,
  owner: string,
  ref: ObjectReference | undefined,
  namespace: string,
): { proxy: EnvoyProxy | undefined; isAttached: boolean } {
  if (!ref) return { proxy: undefined, isAttached: false };
  const wanted = `${ref.namespace ?? namespace}/${ref.name}`;
  const proxy = proxies.find((one) => nameOf(one) === wanted);
  if (!proxy) throw refuse(`${file}: ${owner} names the EnvoyProxy ${wanted}, which is not in the file`, saveAgain);
  const replaced = proxy.metadata.annotations?.[replacedAnnotation];
  if (replaced === undefined) return { proxy, isAttached: false };
  if (replaced === '') return { proxy: undefined, isAttached: true };
  const original = proxies.find((one) => nameOf(one) === replaced);
  if (!original)
    throw refuse(`${file}: the EnvoyProxy ${wanted} stands in for ${replaced}, which is not in the file`, saveAgain);
  return { proxy: original, isAttached: true };
}

/** Envoy Gateway takes Gateways by age, and names each of Envoy's listeners after the first that is on its port. */
function listenersOn(gateways: readonly Gateway[]): SiteListener[] {
  const key = (gateway: Gateway): string => `${gateway.metadata.creationTimestamp ?? ''} ${nameOf(gateway)}`;
  const all = gateways
    .toSorted((a, b) => (key(a) < key(b) ? -1 : 1))
    .flatMap((gateway) =>
      gateway.spec.listeners.map((listener) => ({ gateway, listener, chain: `${nameOf(gateway)}/${listener.name}` })),
    );
  const built = all.filter(
    ({ gateway, listener }) => listener.protocol.startsWith('HTTP') && !rejectionOf(gateway, listener),
  );
  return all.map((one) => ({
    ...one,
    xdsListener: (built.find(({ listener }) => listener.port === one.listener.port) ?? one).chain,
  }));
}

/** On each port, the listener that a client reaches with TLS if it asks for the name. */
function reachedBy(listeners: readonly SiteListener[], name: string): SiteListener[] {
  const fitting = listeners.filter(
    ({ listener }) => ['HTTPS', 'TLS'].includes(listener.protocol) && fitOf(listener, name) >= 0,
  );
  const byPort = Map.groupBy(fitting, ({ listener }) => listener.port);
  return [...byPort.values()].map((rivals) =>
    rivals.reduce((best, one) => (fitOf(one.listener, name) > fitOf(best.listener, name) ? one : best)),
  );
}

function secretsOf(file: string, site: SiteListener): string[] {
  const { gateway, listener } = site;
  const place = `${file}: ${placeOf(site)}`;
  if (listener.tls?.mode === 'Passthrough')
    throw refuse(`${place}: it is TLS passthrough, so Envoy serves no certificate for it`);
  if (listener.protocol !== 'HTTPS')
    throw refuse(
      `${place}: its protocol is ${listener.protocol}, whose filter chains are named after routes that attach cannot see`,
      'Only an HTTPS listener can be split.',
    );
  const rejection = rejectionOf(gateway, listener);
  if (rejection) throw refuse(`${place}: Envoy Gateway does not serve it: ${rejection}`);
  const refs = listener.tls?.certificateRefs ?? [];
  if (refs.length === 0 || refs.some(({ kind = 'Secret' }) => kind !== 'Secret'))
    throw refuse(`${place}: its certificateRefs must name Secrets`);
  return refs.map(({ namespace = gateway.metadata.namespace, name }) => `${namespace}/${name}`);
}

/** The host names of the HTTPS listeners that Envoy Gateway runs. */
export function hostnamesIn(resources: Resources): string[] {
  const own = resources.gateways.filter((gateway) => !foreignController(resources, gateway));
  const listeners = own.flatMap(({ spec }) => spec.listeners).filter(({ protocol }) => protocol === 'HTTPS');
  return [...new Set(listeners.flatMap(({ hostname }) => hostname ?? []))];
}

/** Throws if no Gateway is Envoy Gateway's. */
export function requireGateways(resources: Resources): void {
  const { file, gateways } = resources;
  if (gateways.length === 0)
    throw refuse(`${file} has no Gateway of the Gateway API`, `Save your resources with: ${saveCommand}`);
  const reasons = gateways.map((gateway) => foreignController(resources, gateway));
  if (!reasons.includes(undefined)) throw refuse(`${file}: ${reasons[0]}`);
}

/** The Gateway whose listeners fit the name best. */
function gatewayFor(resources: Resources, name: string): Gateway {
  const { file, gateways } = resources;
  const fitIn = (gateway: Gateway): number =>
    Math.max(-1, ...reachedBy(listenersOn([gateway]), name).map(({ listener }) => fitOf(listener, name)));
  const best = gateways.reduce((most, gateway) => Math.max(most, fitIn(gateway)), 0);
  const fitting = gateways.filter((gateway) => fitIn(gateway) === best);
  const own = fitting.filter((gateway) => !foreignController(resources, gateway));
  if (own.length === 1) return own[0]!;
  if (own.length > 1)
    throw refuse(
      `${file}: ${name} is served by the Gateways ${own.slice(0, 10).map(nameOf).join(' and ')}`,
      'Keep only the one for the experiment in the file.',
    );
  if (fitting.length > 0) throw refuse(`${file}: ${foreignController(resources, fitting[0]!)}`);
  const known = hostnamesIn(resources).slice(0, 10);
  throw refuse(
    `${file}: no Gateway has an HTTPS listener for ${name}`,
    known.length > 0 ? `They have one for: ${known.join(', ')}.` : undefined,
  );
}

/** Throws an InputError, with the resource and the reason, for what cannot be split. */
export function targetOf(resources: Resources, names: readonly string[]): Target {
  const { file, classes, gateways } = resources;
  requireGateways(resources);
  const gateway = gatewayFor(resources, names[0]!);
  const { gatewayClassName, infrastructure } = gateway.spec;
  const gatewayClass = classes.find(({ metadata }) => metadata.name === gatewayClassName)!;
  const ofClass = proxyAt(resources, `GatewayClass ${gatewayClassName}`, gatewayClass.spec.parametersRef, 'default');
  const isMerged = ofClass.proxy?.spec.mergeGateways === true;
  const ofGateway = proxyAt(
    resources,
    `Gateway ${nameOf(gateway)}`,
    isMerged ? undefined : infrastructure?.parametersRef,
    gateway.metadata.namespace,
  );
  const all = listenersOn(
    isMerged ? gateways.filter(({ spec }) => spec.gatewayClassName === gatewayClassName) : [gateway],
  );
  const found = names.flatMap((name) => {
    const reached = reachedBy(all, name);
    if (reached.length === 0)
      throw refuse(
        `${file}: Gateway ${nameOf(gateway)} has no HTTPS listener for ${name}`,
        'All names of an experiment must be on one Gateway.',
      );
    return reached;
  });
  const listeners = [...new Set(found)];
  const secrets = secretsOf(file, listeners[0]!);
  const other = listeners.find((one) => secretsOf(file, one).join() !== secrets.join());
  if (other)
    throw refuse(
      `${file}: ${placeOf(other)} has other certificateRefs than listener ${listeners[0]!.listener.name}`,
      'The names of one experiment must share their certificates.',
    );
  return {
    gatewayClass,
    gateway,
    isMerged,
    listeners,
    secrets,
    classProxy: ofClass.proxy,
    gatewayProxy: ofGateway.proxy,
    isAttached: (isMerged ? ofClass : ofGateway).isAttached,
  };
}
