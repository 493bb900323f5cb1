// The kinds of simulated visitor. All are Node's TLS client; each offers other ciphers, so each has its own JA4.
import type { ConnectionOptions } from 'node:tls';

export interface VisitorKind {
  readonly name: string;
  /** Relative share of the crowd. */
  readonly weight: number;
  readonly userAgent: string;
  readonly tls: Pick<ConnectionOptions, 'ciphers' | 'sigalgs' | 'ecdhCurve' | 'maxVersion'>;
  /** Keeps session tickets between its connections. */
  readonly resumes: boolean;
  readonly trusts: readonly ('rsa' | 'ecdsa')[];
}

/** Ends every User-Agent of the crowd, so that nobody takes its rows for a browser's. */
const simulatedMark = 'firstflight-simulated';

const aes128 = 'ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-RSA-AES128-GCM-SHA256';
const aes256 = 'ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-GCM-SHA384';
const chacha = 'ECDHE-ECDSA-CHACHA20-POLY1305:ECDHE-RSA-CHACHA20-POLY1305';
const tls13 = 'TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256';

// Groups are pinned: a system's OpenSSL config may prefer one that costs a HelloRetryRequest.
const ecdhCurve = 'X25519:P-256:P-384';

function kind(name: string, weight: number, agent: string, tls: VisitorKind['tls'], resumes = true): VisitorKind {
  const userAgent = `${agent} ${simulatedMark}`;
  return { name, weight, userAgent, tls: { ecdhCurve, ...tls }, resumes, trusts: ['rsa', 'ecdsa'] };
}

export const ordinaryKinds: readonly VisitorKind[] = [
  kind(
    'desktop',
    34,
    'Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36',
    { ciphers: `${tls13}:${aes128}:${aes256}:${chacha}` },
  ),
  kind(
    'phone',
    30,
    'Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1',
    { ciphers: `${tls13}:${aes256}:${aes128}` },
  ),
  kind('laptop', 14, 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0', {
    ciphers: `${tls13}:${aes128}:${chacha}`,
  }),
  kind('app on TLS 1.2', 10, 'okhttp/3.12.13', { ciphers: `${aes128}:${chacha}`, maxVersion: 'TLSv1.2' }),
  kind('script', 6, 'curl/8.14.1', { ciphers: `${tls13}:${aes256}` }, false),
  kind(
    'old client without ECDSA',
    6,
    'Java/1.8.0_51',
    { ciphers: 'ECDHE-RSA-AES128-GCM-SHA256', sigalgs: 'RSA+SHA256:RSA+SHA384', maxVersion: 'TLSv1.2' },
    false,
  ),
];

/** Offers ECDSA, but its trust store was never given the ECDSA root. */
export const brokenKind: VisitorKind = {
  ...kind('television', 8, 'SimulatedTV/3.2', { ciphers: `${aes128}:${aes256}`, maxVersion: 'TLSv1.2' }, false),
  trusts: ['rsa'],
};
