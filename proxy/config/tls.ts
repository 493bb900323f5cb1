// An arm's TLS settings and secrets. Certificates and ticket keys come from SDS files, so both change without a
// restart.
import type { TlsChoices, TlsVersion } from '../../model/tls.ts';
import { type ExperimentModel, type Message, typed } from './model.ts';

/**
 * The runtime flag for certificate compression. Envoy reads it as it builds each TLS context, and has no setting for
 * one.
 */
export const compressionFlag = 'envoy.reloadable_features.tls_certificate_compression_brotli';

export const secretOfCertificate = (name: string): string => `certificate.${name}`;
export const ticketSecret = (arm: string): string => `tickets.${arm}`;
/** The path of a secret's SDS file, relative to the model's `dir`. */
export const secretFile = (secret: string): string => `sds/${secret}.json`;

export function secretFromFile({ dir }: ExperimentModel, name: string): Message {
  return { name, sds_config: { path_config_source: { path: `${dir}/${secretFile(name)}` } } };
}

export function secretText(name: string, fields: Message): string {
  const resource = typed('envoy.extensions.transport_sockets.tls.v3.Secret', { name, ...fields });
  return `${JSON.stringify({ resources: [resource] }, null, 2)}\n`;
}

/** The copies of a certificate in the shared folder. Envoy reads both again when something is moved into `watched`. */
export function certificatePaths(dir: string, name: string): Record<'watched' | 'chain' | 'key', string> {
  const watched = `${dir}/certificates/${name}`;
  return { watched, chain: `${watched}/current/fullchain.pem`, key: `${watched}/current/privkey.pem` };
}

/** The secret that names a certificate's copies. It holds no key. */
export function certificateSecretText(dir: string, name: string): string {
  const { watched, chain, key } = certificatePaths(dir, name);
  return secretText(secretOfCertificate(name), {
    tls_certificate: {
      certificate_chain: { filename: chain },
      private_key: { filename: key },
      watched_directory: { path: watched },
    },
  });
}

export const ticketKeyBytes = 80;

/** The SDS file with an arm's session ticket keys. The first key encrypts, and all decrypt. */
export function ticketFile(arm: string, keys: readonly Buffer[]): string {
  const session_ticket_keys = { keys: keys.map((key) => ({ inline_bytes: key.toString('base64') })) };
  return secretText(ticketSecret(arm), { session_ticket_keys });
}

const protocol = (version: TlsVersion): string => `TLSv${version.replace('.', '_')}`;

/** Envoy's `tls_params`, with only the settings that are chosen. */
export function tlsParams({ min_version, max_version, ciphers, groups }: TlsChoices): Message {
  return {
    ...(min_version && { tls_minimum_protocol_version: protocol(min_version) }),
    ...(max_version && { tls_maximum_protocol_version: protocol(max_version) }),
    ...(ciphers && { cipher_suites: ciphers.map(({ name }) => name) }),
    ...(groups && { ecdh_curves: groups.map(({ name }) => name) }),
  };
}
