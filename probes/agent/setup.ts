// Names what an arm serves to browsers, so that measurements of different certificates or settings are never pooled.
import type { PartialConfig } from '../../model/config/index.ts';
import type { StackStatus } from '../../model/status.ts';

/** The curves that every browser offers, and that Envoy therefore prefers to RSA. */
const preferredKeys = ['ECDSA-P256', 'ECDSA-P384'];

/** Such as `ECDSA-P256`, or `RSA-2048, X25519MLKEM768, compressed`. Settings that the config leaves out are not named. */
export function setupOf(arm: string, config: PartialConfig, status: StackStatus | undefined): string | undefined {
  const { certificates = [], tls: own } = config.experiment?.arms[arm] ?? {};
  const served = certificates.flatMap((name) => status?.edge?.certificates.find((it) => it.name === name) ?? []);
  if (served.length === 0 || served.length < certificates.length) return undefined;
  // Envoy chooses by name before it chooses by key, and an exact name beats a wildcard.
  const host = config.probes.target ? new URL(config.probes.target).hostname : config.hostname;
  const exact = served.filter(({ names }) => names.includes(host ?? ''));
  const keys = [...new Set((exact.length > 0 ? exact : served).map(({ key_type }) => key_type))];
  const { max_version, groups, ciphers, certificate_compression } = { ...config.edge?.tls, ...own };
  const parts = [
    keys.find((key) => preferredKeys.includes(key)) ?? keys.join(' or '),
    max_version !== '1.3' && max_version && `TLS ${max_version}`,
    groups?.map(({ name }) => name).join(':'),
    max_version !== '1.3' && max_version && ciphers?.[0]?.name,
    certificate_compression && 'compressed',
  ];
  return parts.filter(Boolean).join(', ');
}
