import { z } from 'zod';
import { address, httpUrl, name } from './fields.ts';

export const edgeSchema = z.strictObject({
  name: name.optional(),
  listen: address,
  upstream: z.union([z.literal('demo'), httpUrl], { error: 'must be an http:// or https:// URL, or demo' }),
  module: z.boolean().default(true),
});
