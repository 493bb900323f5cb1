import { z } from 'zod';
import { name, percent } from './fields.ts';

const armSchema = z.strictObject({ certificates: z.array(name).min(1), percent: percent.optional() });

export const experimentSchema = z.strictObject({ name, arms: z.record(name, armSchema) });
