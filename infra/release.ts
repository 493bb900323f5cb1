import { createHash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { packagePath } from './files.ts';
import { hashSources } from './tools/cached.ts';

/** A hash of this package's code, as it is on disk now. The version would miss a checkout that was pulled. */
export function releaseHash(): string {
  const manifest = readFileSync(packagePath('package.json'), 'utf8');
  const { files } = JSON.parse(manifest) as { files: string[] };
  const isCode = (name: string): boolean =>
    name !== 'docs' && statSync(packagePath(name), { throwIfNoEntry: false })?.isDirectory() === true;
  const folders = files.filter(isCode).map((name) => hashSources(packagePath(name)));
  return createHash('sha256')
    .update(JSON.stringify([manifest, folders]))
    .digest('hex')
    .slice(0, 16);
}
