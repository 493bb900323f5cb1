import { z } from 'zod';

export const rolloutSchema = z.strictObject({});
