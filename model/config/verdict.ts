import { z } from 'zod';

export const verdictSchema = z.strictObject({});
