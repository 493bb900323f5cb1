import { z } from 'zod';
import { filePath, name } from './fields.ts';

export const certificatesSchema = z.record(name, z.strictObject({ chain: filePath, key: filePath }));
