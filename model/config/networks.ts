import { z } from 'zod';

export const networksSchema = z.strictObject({});
