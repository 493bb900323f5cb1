import { z } from 'zod';
import { filePath } from './fields.ts';

/** One file or folder, or a list of them. */
const paths = z.preprocess(
  (value) => (Array.isArray(value) ? value : value === undefined || value === null ? [] : [value]),
  z.array(filePath),
);

export const networksSchema = z.strictObject({
  labels: paths.prefault([]).describe('Tables of your own labels, each of up to 100 characters.'),
  asn: paths
    .prefault([])
    .describe(
      'The ASN databases of MaxMind, DB-IP or IPinfo, as `.mmdb` or as a table with values such as `64496` or `AS64496`.',
    ),
  country: paths
    .prefault([])
    .describe(
      "Their Country or City databases, or a table of two-letter codes. GeoLite2's blocks need their locations file beside them.",
    ),
});

export type NetworkKind = keyof z.output<typeof networksSchema>;
