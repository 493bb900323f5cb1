// An arm's side of the handshake. Certificates and ticket keys come from files, so that both change with no restart.
import type { TlsVersion } from '../../model/tls.ts';
import { armTls, type EdgeModel, extension, type Message, typed } from './model.ts';

/** Envoy reads it whenever it builds a TLS context. There is no setting for one context alone. */
export const compressionFlag = 'envoy.reloadable_features.tls_certificate_compression_brotli';

const certificateSecret = (name: string): string => `certificate.${name}`;
export const ticketSecret = (arm: string): string => `tickets.${arm}`;
/** Below the model's `dir`. */
export const secretFile = (secret: string): string => `sds/${secret}.json`;

function fromFile({ dir }: EdgeModel, name: string): Message {
  return { name, sds_config: { path_config_source: { path: `${dir}/${secretFile(name)}` } } };
}

function secret(name: string, fields: Message): string {
  const resource = typed('envoy.extensions.transport_sockets.tls.v3.Secret', { name, ...fields });
  return `${JSON.stringify({ resources: [resource] }, null, 2)}\n`;
}

/** By path below the model's `dir`. They name the key files and hold no key. */
export function certificateFiles(model: EdgeModel): Record<string, string> {
  return Object.fromEntries(
    Object.entries(model.certificates).map(([name, { chainFile, keyFile, watchedDirectory }]) => [
      secretFile(certificateSecret(name)),
      secret(certificateSecret(name), {
        tls_certificate: {
          certificate_chain: { filename: chainFile },
          private_key: { filename: keyFile },
          watched_directory: { path: watchedDirectory },
        },
      }),
    ]),
  );
}

export const ticketKeyBytes = 80;

/** The first key encrypts, and all decrypt. */
export function ticketFile(arm: string, keys: readonly Buffer[]): string {
  const session_ticket_keys = { keys: keys.map((key) => ({ inline_bytes: key.toString('base64') })) };
  return secret(ticketSecret(arm), { session_ticket_keys });
}

/** RSA first: when nothing fits a client, Envoy serves the first certificate. */
export function certificatesOf(model: EdgeModel, arm: string): string[] {
  const rank = (name: string): number => (model.certificates[name]?.keyType.startsWith('RSA') ? 0 : 1);
  return model.config.experiment.arms[arm]!.certificates.toSorted((a, b) => rank(a) - rank(b));
}

const protocol = (version: TlsVersion): string => `TLSv${version.replace('.', '_')}`;

export function transportSocket(model: EdgeModel, arm: string): Message {
  const tls = armTls(model.config, arm);
  return extension('envoy.transport_sockets.tls', 'transport_sockets.tls.v3.DownstreamTlsContext', {
    common_tls_context: {
      alpn_protocols: ['h2', 'http/1.1'],
      tls_params: {
        tls_minimum_protocol_version: protocol(tls.min_version),
        tls_maximum_protocol_version: protocol(tls.max_version),
        cipher_suites: tls.ciphers.map(({ name }) => name),
        ecdh_curves: tls.groups.map(({ name }) => name),
      },
      tls_certificate_sds_secret_configs: certificatesOf(model, arm).map((name) =>
        fromFile(model, certificateSecret(name)),
      ),
    },
    // Otherwise a client that asks for an unknown name gets RSA whatever it can do.
    full_scan_certs_on_sni_mismatch: true,
    // Arms that shared keys would resume each other's sessions, and hide a change of arm.
    session_ticket_keys_sds_secret_config: fromFile(model, ticketSecret(arm)),
  });
}
