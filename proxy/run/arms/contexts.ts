// Makes real handshakes with TLS contexts in a trial Envoy, apart from their listeners: an arm's, or those that
// `detach` wrote.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { type Bundle, normalised } from '../../../certs/read.ts';
import { writeAtomically } from '../../../infra/files.ts';
import { freePort } from '../../../infra/process/ports.ts';
import type { Config } from '../../../model/config/index.ts';
import { type ExperimentModel, experimentPartOf, extension, type Message, type Offer } from '../../config/model.ts';
import type { EnvoyConfig } from '../../config/transform/bootstrap.ts';
import { contextsConfig } from '../../config/trial.ts';
import { formerCertificates } from '../attached/control.ts';
import { hasGroup, trialVisit, type ObservedHandshake } from '../attached/trial-client.ts';
import { type TrialEnvoy, withTrialEnvoy } from '../attached/trial-envoy.ts';

export const hybridGroup = 'X25519MLKEM768';

/** What Chromium and Firefox offer, as far as this Node has it. */
export const currentBrowser = (): ConnectionOptions => ({
  minVersion: 'TLSv1.2',
  ecdhCurve: [hybridGroup, 'X25519', 'P-256', 'P-384'].filter(hasGroup).join(':'),
});

/** Enough of a model to find each arm's offers. Nothing is written to its folders. */
export function surveyModel(config: Config, bundles: ReadonlyMap<string, Bundle>): ExperimentModel {
  const [certificates, former] = [Object.fromEntries(bundles), formerCertificates(config)];
  const places = { dir: '', records: '', module: '' };
  return experimentPartOf({ config, edgeName: '', probes: {}, certificates, former, envoyMinor: 0, ...places });
}

/** Makes a handshake with a transport socket that was added to the Contexts. Undefined if it fails. */
export type ShakeHands = (
  socket: unknown,
  name: string,
  client: ConnectionOptions,
) => Promise<ObservedHandshake | undefined>;

export class Contexts {
  readonly #bundles: ReadonlyMap<string, Bundle>;
  /** Each distinct socket as JSON, with its number. */
  readonly #sockets = new Map<string, number>();
  /** Keys reach Envoy through its environment, so that no copy is written. */
  readonly #keys: Record<string, string> = {};

  constructor(bundles: ReadonlyMap<string, Bundle>) {
    this.#bundles = bundles;
  }

  add<Socket>(socket: Socket): Socket {
    const key = JSON.stringify(socket);
    if (!this.#sockets.has(key)) this.#sockets.set(key, this.#sockets.size + 1);
    return socket;
  }

  /** Gives a transport socket that serves the offer. */
  addOffer({ certificates, tlsParams }: Pick<Offer, 'certificates' | 'tlsParams'>): Message {
    const tls_certificates = certificates.map((name) => {
      const { fullchainPem, keyPem } = normalised(this.#bundles.get(name)!);
      const environment_variable = `FIRSTFLIGHT_TRIAL_KEY_${[...this.#bundles.keys()].indexOf(name)}`;
      this.#keys[environment_variable] = keyPem;
      return { certificate_chain: { inline_string: fullchainPem }, private_key: { environment_variable } };
    });
    const common_tls_context = { tls_params: tlsParams, tls_certificates };
    const fields = { common_tls_context, full_scan_certs_on_sni_mismatch: true };
    return this.add(extension('tls', 'transport_sockets.tls.v3.DownstreamTlsContext', fields));
  }

  /**
   * Runs `work` while a trial Envoy serves the added sockets. `team` gives the secrets and the runtime flags, and its
   * `workdir` the base of relative paths.
   */
  async serve<T>(
    envoy: Omit<TrialEnvoy, 'version'>,
    team: EnvoyConfig & { readonly workdir?: string },
    work: (visit: ShakeHands) => Promise<T>,
  ): Promise<T> {
    const dir = mkdtempSync(join(tmpdir(), 'firstflight-trial-'));
    try {
      const place = { file: join(dir, 'trial.json'), cwd: team.workdir ?? dir, port: await freePort() };
      const sockets = [...this.#sockets.keys()].map((key) => JSON.parse(key) as unknown);
      writeAtomically(place.file, JSON.stringify(contextsConfig(team, sockets, place.port).bootstrap));
      const visit: ShakeHands = (socket, name, client) => {
        const options = { servername: name.replace('*', 'trial'), ...client };
        return trialVisit(place.port, '10.0.0.1', this.#sockets.get(JSON.stringify(socket))!, options).catch(
          () => undefined,
        );
      };
      return await withTrialEnvoy({ ...envoy, env: { ...envoy.env, ...this.#keys } }, place, () => work(visit));
    } finally {
      rmSync(dir, { recursive: true, force: true });
    }
  }
}
