import { z } from 'zod';
import { address } from './fields.ts';

export const webSchema = z.strictObject({ listen: address.optional() });
