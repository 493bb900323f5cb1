import { z } from 'zod';

export const beaconSchema = z.strictObject({});
