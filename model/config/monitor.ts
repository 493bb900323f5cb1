import { z } from 'zod';

export const monitorSchema = z.strictObject({});
