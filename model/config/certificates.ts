import { z } from 'zod';
import { atMost, filePath, name, variableName } from './fields.ts';

const certificateSchema = z
  .strictObject({
    chain: filePath.describe(
      'The certificate and its intermediates: a file, or a folder as certbot, acme.sh or cert-manager lay it out.',
    ),
    key: filePath.optional().describe("The private key. (default: in the chain's file or folder)"),
    intermediates: filePath.optional().describe('A file with intermediates that `chain` lacks.'),
    root: filePath
      .optional()
      .describe(
        "A private authority's root. It completes the check and is never sent. (default: `root.pem`, `ca.crt`, `ca.pem` or `rootCA.pem` beside the chain)",
      ),
    password_file: filePath.optional().describe('A file whose first line opens an encrypted key or a PKCS#12 file.'),
    password_env: variableName.optional().describe('The variable that holds that password instead.'),
  })
  .refine((source) => source.password_file === undefined || source.password_env === undefined, {
    path: ['password_env'],
    error: 'cannot be set together with password_file; keep one of them',
  });

export type CertificateSource = z.output<typeof certificateSchema>;

export const certificatesSchema = z.record(name, certificateSchema).check(atMost(500));
