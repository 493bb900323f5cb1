// The TLS parameters that an arm may choose from.

export const tlsVersions = ['1.0', '1.1', '1.2', '1.3'] as const;
export type TlsVersion = (typeof tlsVersions)[number];

export interface TlsCode {
  /** As BoringSSL, and so Envoy, spells it. */
  readonly name: string;
  readonly iana: string;
  /** Its number on the wire. */
  readonly code: number;
}

const table = (rows: [string, string, number][]): readonly TlsCode[] =>
  rows.map(([name, iana, code]) => ({ name, iana, code }));

/** For TLS 1.2 and older. BoringSSL does not let the suites of TLS 1.3 be chosen. */
export const ciphers = table([
  ['ECDHE-ECDSA-AES128-GCM-SHA256', 'TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256', 0xc02b],
  ['ECDHE-ECDSA-CHACHA20-POLY1305', 'TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256', 0xcca9],
  ['ECDHE-RSA-AES128-GCM-SHA256', 'TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256', 0xc02f],
  ['ECDHE-RSA-CHACHA20-POLY1305', 'TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256', 0xcca8],
  ['ECDHE-ECDSA-AES256-GCM-SHA384', 'TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384', 0xc02c],
  ['ECDHE-RSA-AES256-GCM-SHA384', 'TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384', 0xc030],
  ['ECDHE-ECDSA-AES128-SHA', 'TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA', 0xc009],
  ['ECDHE-ECDSA-AES256-SHA', 'TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA', 0xc00a],
  ['ECDHE-RSA-AES128-SHA', 'TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA', 0xc013],
  ['ECDHE-RSA-AES256-SHA', 'TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA', 0xc014],
  ['AES128-GCM-SHA256', 'TLS_RSA_WITH_AES_128_GCM_SHA256', 0x009c],
  ['AES256-GCM-SHA384', 'TLS_RSA_WITH_AES_256_GCM_SHA384', 0x009d],
  ['AES128-SHA', 'TLS_RSA_WITH_AES_128_CBC_SHA', 0x002f],
  ['AES256-SHA', 'TLS_RSA_WITH_AES_256_CBC_SHA', 0x0035],
]);

export const groups = table([
  ['X25519MLKEM768', 'X25519MLKEM768', 0x11ec],
  ['X25519', 'x25519', 0x001d],
  ['P-256', 'secp256r1', 0x0017],
  ['P-384', 'secp384r1', 0x0018],
  ['P-521', 'secp521r1', 0x0019],
]);

/** Envoy's own defaults, written out because the module must know them. */
export const defaultCiphers = ciphers.slice(0, 6);
export const defaultGroups = groups.slice(0, 3);

export function findCode(codes: readonly TlsCode[], text: string): TlsCode | undefined {
  const wanted = text.toLowerCase().replace('prime256v1', 'secp256r1');
  return codes.find(({ name, iana }) => wanted === name.toLowerCase() || wanted === iana.toLowerCase());
}

export interface TlsSettings {
  readonly min_version: TlsVersion;
  readonly max_version: TlsVersion;
  /** In order of preference, like `groups`. */
  readonly ciphers: readonly TlsCode[];
  readonly groups: readonly TlsCode[];
  readonly certificate_compression: boolean;
}

export type TlsChoices = { readonly [Key in keyof TlsSettings]?: TlsSettings[Key] | undefined };

/** An arm's settings: its own, else the edge's, else the defaults. */
export function tlsSettings(edge: TlsChoices = {}, arm: TlsChoices = {}): TlsSettings {
  return {
    min_version: arm.min_version ?? edge.min_version ?? '1.2',
    max_version: arm.max_version ?? edge.max_version ?? '1.3',
    ciphers: arm.ciphers ?? edge.ciphers ?? defaultCiphers,
    groups: arm.groups ?? edge.groups ?? defaultGroups,
    certificate_compression: arm.certificate_compression ?? edge.certificate_compression ?? false,
  };
}
