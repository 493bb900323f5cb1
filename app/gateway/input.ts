// Reads the resources that `edge.gateway` names, and holds the config against them.
import type { Config } from '../../model/config/index.ts';
import { InputError } from '../../model/errors.ts';
import { nameOf, podNamespaceOf, type ProxySpec } from '../../model/gateway.ts';
import { merged } from '../../model/merge.ts';
import { controlArm } from '../../model/record.ts';
import { printable, readUserText } from '../../model/text.ts';
import { mapMessages } from '../../proxy/config/fields.ts';
import { oldestEnvoyMinor } from '../../proxy/config/gateway/model.ts';
import { parseResources, type Resources } from '../../proxy/config/gateway/resources.ts';
import { placeOf, type Target, targetOf } from '../../proxy/config/gateway/target.ts';
import { experimentNames } from '../../proxy/config/transform/sites.ts';

/** A cluster with a thousand Gateways has about 4 MB. */
const largestFileBytes = 8e6;
const oldestGatewayMinor = 9;

export const readResources = (file: string): Resources =>
  parseResources(file, readUserText(file, "the Gateway's resources", largestFileBytes));

/** The team's settings for the pods, as Envoy Gateway lays the Gateway's over those of its class. */
export function proxySpecOf({ classProxy, gatewayProxy }: Target): ProxySpec {
  const isLaidOver = ![undefined, 'Replace'].includes(gatewayProxy?.spec.mergeType);
  return (
    isLaidOver ? merged(classProxy?.spec, gatewayProxy!.spec) : ((gatewayProxy ?? classProxy)?.spec ?? {})
  ) as ProxySpec;
}

/** The minor number of the release in an image's tag, if the tag has one. */
function minorOf(image: unknown): number | undefined {
  const [, minor] = /:[\w.-]*?v?1\.(\d+)(\.\d+|-latest)?(-[\w.-]*)?(@.*)?$/.exec(String(image)) ?? [];
  return minor === undefined ? undefined : Number(minor);
}

/** Refuses pods that the module does not fit, as far as the resources show them. */
export function requireFittingPods({ file, others }: Resources, target: Target): void {
  const { provider } = proxySpecOf(target);
  const proxy = target.gatewayProxy ?? target.classProxy;
  const refuse = (what: string, hint?: string): InputError => new InputError(printable(`${file}: ${what}`), hint);
  if (provider && provider.type !== 'Kubernetes')
    throw refuse(
      `EnvoyProxy ${nameOf(proxy!)}: its provider is ${provider.type}, so Envoy has no pod to take the sidecar`,
    );
  const image = (provider?.kubernetes?.envoyDaemonSet ?? provider?.kubernetes?.envoyDeployment)?.container?.image;
  const needed = `The module needs Envoy 1.${oldestEnvoyMinor} or later, which comes with Envoy Gateway 1.${oldestGatewayMinor}.`;
  if ((minorOf(image) ?? Infinity) < oldestEnvoyMinor)
    throw refuse(`EnvoyProxy ${nameOf(proxy!)}: its image ${image} has Envoy 1.${minorOf(image)}`, needed);
  // The file may have Envoy Gateway's own Deployment too.
  mapMessages(others, (message) => {
    const isOld =
      /envoyproxy\/gateway:/.test(String(message.image)) && (minorOf(message.image) ?? Infinity) < oldestGatewayMinor;
    if (isOld) throw refuse(`the image ${String(message.image)} is Envoy Gateway 1.${minorOf(message.image)}`, needed);
    return message;
  });
}

/** Refuses arms that the patch cannot make without replacing something of the team's. */
function requireFittingArms(config: Config, { listeners, secrets }: Target): void {
  const { file, certificates, experiment } = config;
  const refuse = (what: string, hint: string): InputError => new InputError(`${file}: ${what}`, hint);
  const control = experiment.arms[controlArm]!;
  const foreign = control.certificates.find((name) => !secrets.includes(certificates[name]!.secret!));
  if (foreign || control.tls) {
    const what = foreign ? `the Secret ${certificates[foreign]!.secret}` : 'TLS settings of its own';
    throw refuse(
      `control has ${what}, and must be what ${placeOf(listeners[0]!)} serves`,
      `Its certificateRefs are ${secrets.join(' and ')}.`,
    );
  }
  for (const [arm, settings] of Object.entries(experiment.arms)) {
    const kept = settings.certificates.filter((name) => control.certificates.includes(name));
    if (kept.length > 0 && kept.length < control.certificates.length)
      throw refuse(`arm ${arm} has only some of control's certificates`, 'Give it all of them, or none.');
    const rival =
      kept.length > 0 &&
      settings.certificates.find(
        (name) =>
          !kept.includes(name) && [certificates[kept[0]!]!.algorithm, 'RSA'].includes(certificates[name]!.algorithm),
      );
    if (rival)
      throw refuse(
        `arm ${arm} has ${rival} beside control's certificates, and only an ECDSA one can be added to RSA`,
        `Give it ${rival} alone.`,
      );
    if (settings.tls?.certificate_compression !== undefined)
      throw refuse(
        `experiment.arms.${arm}.tls.certificate_compression cannot be set with edge.gateway`,
        'Envoy has one switch for all of its listeners.',
      );
    if (settings.probe_listen)
      throw refuse(
        `experiment.arms.${arm}.probe_listen cannot be set with edge.gateway`,
        'Point probes at the public address.',
      );
    for (const name of settings.certificates.filter((one) => !kept.includes(one))) {
      const { secret } = certificates[name]!;
      if (secrets.includes(secret!))
        throw refuse(
          `certificates.${name}: ${secret} is among the listener's certificateRefs, so control serves it too`,
          'Take it out of those, or list it under control.',
        );
      if (!secret!.startsWith(`${podNamespaceOf(config)}/`))
        throw refuse(
          `certificates.${name}: the Secret ${secret} is not in ${podNamespaceOf(config)}, so the Gateway's pods cannot mount it`,
          'Have it issued there. If the pods run elsewhere, set edge.namespace.',
        );
    }
  }
  if (config.beacon.enabled) throw refuse('beacon.enabled cannot be set with edge.gateway', 'The patch adds no route.');
}

/** Throws an InputError, with the resource and the reason, for what cannot be done. */
export function readTarget(config: Config): { resources: Resources; target: Target } {
  const resources = readResources(config.edge.gateway!);
  const target = targetOf(resources, experimentNames({ config }));
  requireFittingPods(resources, target);
  requireFittingArms(config, target);
  return { resources, target };
}
