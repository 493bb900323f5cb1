import { z } from 'zod';
import { atMost, filePath, name, scalar, variableName } from './fields.ts';

const secretName = scalar("a Secret's namespace and name, such as default/shop-tls", (text) =>
  /^[a-z0-9][a-z0-9-]{0,62}\/[a-z0-9][a-z0-9.-]{0,252}$/.test(text) ? text : undefined,
);

const certificateSchema = z
  .strictObject({
    chain: filePath
      .optional()
      .describe(
        'The certificate and its intermediates: a file, or a folder as certbot, acme.sh or cert-manager lay it out. (default: required without `secret`)',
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
    secret: secretName
      .optional()
      .describe(
        'With `edge.gateway`, the Secret that holds it, as `NAMESPACE/NAME`. `chain` may then name a copy, for `certs check` and `compare`.',
      ),
    algorithm: z
      .enum(['RSA', 'ECDSA'])
      .optional()
      .describe("With `edge.gateway`, `RSA` or `ECDSA`. `attach` cannot see the Secret's key, and each pod checks it."),
  })
  .refine(({ chain, secret }) => chain ?? secret, { path: ['chain'], error: 'is missing; it must be a path' })
  .refine((source) => source.password_file === undefined || source.password_env === undefined, {
    path: ['password_env'],
    error: 'cannot be set together with password_file; keep one of them',
  })
  .transform(({ chain = '', ...rest }) => ({ chain, ...rest }));

export type CertificateSource = z.output<typeof certificateSchema>;

export const certificatesSchema = z.record(name, certificateSchema).check(atMost(500));
