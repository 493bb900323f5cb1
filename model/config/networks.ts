import { z } from 'zod';
import { filePath } from './fields.ts';

/** One file or folder, or a list of them. */
const paths = z.preprocess(
  (value) => (Array.isArray(value) ? value : value === undefined || value === null ? [] : [value]),
  z.array(filePath),
);

export const networksSchema = z.strictObject({
  labels: paths.prefault([]),
  asn: paths.prefault([]),
  country: paths.prefault([]),
});

export type NetworkKind = keyof z.output<typeof networksSchema>;
