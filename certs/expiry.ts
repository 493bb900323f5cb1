// When a chain stops working in browsers.
import type { X509Certificate } from 'node:crypto';
import type { Validity } from '../model/status.ts';
import { bestPath } from './browsers.ts';
import { type Path, shortName } from './path.ts';

const endOf = ({ validTo }: X509Certificate): number => Date.parse(validTo);

function firstOn({ certificates, root }: Path): X509Certificate {
  return [...certificates, ...(root ? [root] : [])].reduce((first, one) => (endOf(one) < endOf(first) ? one : first));
}

/**
 * The first certificate to expire on the longest-lived path that browsers accept, its root included. Browsers try every
 * path, so a cross-signature that one path avoids does not count, whether or not it has expired yet.
 */
export function firstToExpire(paths: readonly Path[], now: Date): Validity {
  const longestLivedFirst = paths.toSorted((a, b) => endOf(firstOn(b)) - endOf(firstOn(a)));
  const { subject, validFrom, validTo } = firstOn(bestPath(longestLivedFirst, now));
  return {
    subject: shortName(subject),
    not_before: new Date(validFrom).toISOString(),
    not_after: new Date(validTo).toISOString(),
  };
}
