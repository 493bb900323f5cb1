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
    min_version: version.optional(),
    max_version: version.optional(),
    ciphers: listOf(ciphers).optional(),
    groups: listOf(groups).optional(),
    certificate_compression: z.boolean().optional(),
  })
  .refine(({ min_version = '1.0', max_version = '1.3' }) => min_version <= max_version, {
    path: ['max_version'],
    error: 'is below min_version',
  });
