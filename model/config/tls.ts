import { z } from 'zod';
import { ciphers, findCode, groups, type TlsCode, tlsVersions } from '../tls.ts';
import { scalar } from './fields.ts';

// YAML reads an unquoted 1.0 as the number 1.
const version = scalar(`one of ${tlsVersions.join(', ')}`, (text) => {
  const bare = text.replace(/^TLS ?v?/i, '');
  return tlsVersions.find((known) => known === (bare === '1' ? '1.0' : bare));
});

/** A YAML list, or names with colons between them as nginx and OpenSSL take them. */
function listOf(codes: readonly TlsCode[]): z.ZodType<TlsCode[], unknown> {
  const code = scalar(`one of ${codes.map(({ name }) => name).join(', ')}`, (text) => findCode(codes, text));
  return z
    .preprocess((input) => (typeof input === 'string' ? input.split(':') : input), z.array(code).min(1, 'is empty'))
    .transform((list) => [...new Set(list)]);
}

export const tlsSchema = z
  .strictObject({
    min_version: version.optional().describe('The oldest TLS version, from `1.0` to `1.3`. (default: `1.2`)'),
    max_version: version.optional().describe('The newest TLS version. (default: `1.3`)'),
    ciphers: listOf(ciphers)
      .optional()
      .describe(
        'Suites for TLS 1.2 and older, by OpenSSL or IANA name. ECDHE with AES-CBC-SHA and RSA key transport are allowed too. (default: ECDHE with AES-GCM or ChaCha20)',
      ),
    groups: listOf(groups)
      .optional()
      .describe(
        'Key exchange groups, in order of preference. `P-384` and `P-521` are allowed too. (default: `[X25519MLKEM768, X25519, P-256]`)',
      ),
    certificate_compression: z.boolean().optional().describe('Offer Brotli and zlib. (default: `false`)'),
  })
  .refine(({ min_version = '1.0', max_version = '1.3' }) => min_version <= max_version, {
    path: ['max_version'],
    error: 'is below min_version',
  });
