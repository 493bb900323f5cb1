import { z } from 'zod';
import { atMost, filePath, name, variableName } from './fields.ts';

const certificateSchema = z
  .strictObject({
    /** A file, or a folder as certbot, acme.sh or cert-manager lay it out. */
    chain: filePath,
    /** Left out, the key is in the chain's file or folder. */
    key: filePath.optional(),
    intermediates: filePath.optional(),
    /** The root of a private authority. It completes the check of the chain, and is never sent. */
    root: filePath.optional(),
    password_file: filePath.optional(),
    password_env: variableName.optional(),
  })
  .refine((source) => source.password_file === undefined || source.password_env === undefined, {
    path: ['password_env'],
    error: 'cannot be set together with password_file; keep one of them',
  });

export type CertificateSource = z.output<typeof certificateSchema>;

export const certificatesSchema = z.record(name, certificateSchema).check(atMost(500));
