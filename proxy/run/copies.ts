// The copies of certificates in the shared folder. Envoy reads one again when its link is replaced.
import { mkdtempSync, readdirSync, readlinkSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { type Bundle, chainPemOf, normalised } from '../../certs/read.ts';
import { isLabChain } from '../../certs/trust.ts';
import { certificatePaths, certificateSecretText, secretFile, secretOfCertificate } from '../config/tls.ts';
import { accessForEnvoy, accessLike } from './access.ts';
import {
  type FileAccess,
  holds,
  makeFolder,
  publicAccess,
  putFile,
  replaceFile,
  replaceLink,
  setAccess,
} from './swap.ts';

export const keyAccessOf = (bundle: Bundle, dir: string): FileAccess =>
  isLabChain(bundle) ? accessForEnvoy(dir) : accessLike(bundle.keyFile, dir);

/** The path of the key's present copy, by its version's folder and not by the `current` symlink. */
export function keyCopyOf(dir: string, name: string): string {
  const { watched, key } = certificatePaths(dir, name);
  return join(watched, readlinkSync(dirname(key)), basename(key));
}

/**
 * Copies a changed certificate into the shared folder, which makes Envoy reload it. Without `keyAccess` the key is not
 * copied: Envoy reads the team's own files, and the new symlink only triggers the reload.
 */
export function shareCertificate(dir: string, name: string, bundle: Bundle, keyAccess: FileAccess | undefined): void {
  const { fullchainPem, keyPem } = keyAccess ? normalised(bundle) : { fullchainPem: chainPemOf(bundle), keyPem: '' };
  const { watched, chain, key } = certificatePaths(dir, name);
  const secret = [join(dir, secretFile(secretOfCertificate(name))), certificateSecretText(dir, name)] as const;
  if (holds(chain, fullchainPem, publicAccess) && (!keyAccess || holds(key, keyPem, keyAccess))) {
    if (keyAccess) putFile(...secret);
    return;
  }
  makeFolder(watched);
  const version = mkdtempSync(join(watched, 'v'));
  try {
    replaceFile(join(version, basename(chain)), fullchainPem);
    if (keyAccess) replaceFile(join(version, basename(key)), keyPem, keyAccess);
    setAccess(version, { ...publicAccess, mode: 0o755 });
    // One rename replaces the chain and the key together, so Envoy never reads one without the other.
    replaceLink(dirname(chain), basename(version));
  } catch (error) {
    rmSync(version, { recursive: true, force: true });
    throw error;
  }
  // An Envoy that could not read the last key watches nothing, and tries again only if the secret itself is replaced.
  if (keyAccess) replaceFile(...secret);
  const old = readdirSync(watched).filter((one) => !['current', basename(version)].includes(one));
  for (const one of old) rmSync(join(watched, one), { recursive: true, force: true });
}
