// `init --gateway`: an experiment for one site of a team's Envoy Gateway.
import { resolve } from 'node:path';
import { InputError } from '../../model/errors.ts';
import { podNamespaceOf } from '../../model/gateway.ts';
import { printable } from '../../model/text.ts';
import { hostnamesIn, placeOf, requireGateways, targetOf } from '../../proxy/config/gateway/target.ts';
import { readResources, requireFittingPods } from '../gateway/input.ts';

export interface GatewayPlan {
  readonly file: string;
  readonly hostname: string;
  readonly listeners: readonly string[];
  /** The Secret that control is taken to serve, and the one that treatment is to add. */
  readonly present: string;
  readonly added: string;
  readonly notes: readonly string[];
}

/** Writes nothing. */
export function planForGateway(given: string, wanted: string | undefined): GatewayPlan {
  const file = resolve(given);
  const resources = readResources(file);
  requireGateways(resources);
  const known = hostnamesIn(resources);
  const hostname = wanted ?? (known.length === 1 ? known[0] : undefined);
  if (hostname === undefined) {
    const choice =
      known.length > 0
        ? `has HTTPS listeners for ${known.slice(0, 10).join(', ')}`
        : 'has no HTTPS listener with a host name';
    throw new InputError(printable(`${file} ${choice}`), 'Name the site with --hostname.');
  }
  const target = targetOf(resources, [hostname]);
  requireFittingPods(resources, target);
  // The Secrets cannot be seen. If this is the wrong one, the pods say so and split nothing.
  const present =
    target.secrets.find((secret) => secret.split('/')[1]!.includes(hostname.split('.')[0]!)) ?? target.secrets[0]!;
  const others = target.secrets.filter((secret) => secret !== present);
  return {
    file,
    hostname,
    listeners: target.listeners.map(placeOf),
    present,
    added: `${podNamespaceOf({ edge: {} })}/${present
      .split('/')[1]!
      .slice(0, 240)
      .replace(/[.-]rsa$/, '')}-ecdsa`,
    notes:
      others.length > 0
        ? [
            `The listener has ${others.join(' and ')} too. List under control each Secret that covers ${hostname}, and no other.`,
          ]
        : [],
  };
}
