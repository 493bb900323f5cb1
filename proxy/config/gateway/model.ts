// The experiment as it stands in a Gateway's pods. `attach` and each pod's sidecar work it out alike, from the config alone.
import type { Config } from '../../../model/config/index.ts';
import { controlArm } from '../../../model/record.ts';
import { messagesOf } from '../fields.ts';
import { digestOf, type ExperimentModel, experimentPartOf, type Message } from '../model.ts';
import { moduleLoader, processSettings } from '../module.ts';
import { tlsParams } from '../tls.ts';
import type { Host } from '../transform/host.ts';
import { splitListener } from '../transform/listener.ts';
import { routingOf } from '../transform/routing.ts';
import { experimentNames, nameGroups, sitesOf, type SplitSite } from '../transform/sites.ts';

/** The oldest release that the module fits, which Envoy Gateway 1.9 ships. */
export const oldestEnvoyMinor = 39;

/** `dir` is the shared folder as a pod sees it. A pod checks that each certificate has the declared key and all names. */
export function gatewayModel(config: Config, dir: string): ExperimentModel {
  const used = new Set(Object.values(config.experiment.arms).flatMap(({ certificates }) => certificates));
  const names = experimentNames({ config });
  return experimentPartOf({
    config,
    edgeName: '',
    probes: {},
    certificates: Object.fromEntries(
      [...used].map((name) => [name, { keyType: config.certificates[name]!.algorithm!, names }]),
    ),
    envoyMinor: oldestEnvoyMinor,
    dir,
    records: `${dir}/records`,
    module: `${dir}/modules/firstflight.so`,
  });
}

export const controlsOf = ({ config }: Pick<ExperimentModel, 'config'>): readonly string[] =>
  config.experiment.arms[controlArm]!.certificates;

/** The certificates that are not the Gateway's own. Envoy reads them from the shared folder. */
export const addedCertificates = (model: ExperimentModel): string[] =>
  Object.keys(model.certificates).filter((name) => !controlsOf(model).includes(name));

/** The listener for Envoy's bootstrap, and the name by which an Envoy tells that it has it. */
export function loaderOf(model: ExperimentModel): { listener: Message; mark: string } {
  const settings = processSettings(model, nameGroups(model));
  const mark = digestOf(settings);
  return { listener: moduleLoader(model, { ...settings, mark }), mark };
}

/** Envoy Gateway names each secret in Envoy after its Secret. One that is not control's is taken for another site's. */
function hostOf(config: Config, model: ExperimentModel): Host {
  return {
    owned: false,
    certificatesIn: (context) =>
      messagesOf(context.tls_certificate_sds_secret_configs).map((secret) => {
        const certificate = controlsOf(model).find((name) => config.certificates[name]!.secret === secret.name);
        return { certificate, secret, names: certificate ? experimentNames(model) : ['other.invalid'] };
      }),
    tlsParamsOf: (arm) => tlsParams(config.experiment.arms[arm]!.tls ?? {}),
    contextOf: () => ({}),
  };
}

/** One of Envoy Gateway's listeners as `attach` would change it, if it stood in a file. */
export function splitOf(
  config: Config,
  model: ExperimentModel,
  listener: Message,
): { split: Message; sites: SplitSite[] } {
  const [host, routing] = [hostOf(config, model), routingOf({ listener, place: String(listener.name) })];
  const sites = sitesOf(model, host, routing, () => {});
  return { split: splitListener(model, host, routing, sites), sites };
}
