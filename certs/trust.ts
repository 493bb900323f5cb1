// How widely a chain is trusted, as far as this machine can tell.
import type { X509Certificate } from 'node:crypto';
import { isSelfSigned, pathsFrom } from './path.ts';
import type { Bundle } from './read.ts';
import { mozillaRoots, publicRoots } from './roots.ts';

/** The organization in the name of every lab authority. */
export const labOrganization = 'firstflight lab';

/**
 * The levels of trust, the lowest first. A machine's own store often holds a company's root, which the public lacks.
 */
const levels = {
  lab: 'a lab chain, which no visitor trusts',
  self: 'a self-signed certificate',
  private: 'a chain under a private or unknown root',
  machine: "a chain under a root that this machine trusts, and that is not among Mozilla's",
  public: 'a chain under a public root',
} as const;
type Trust = keyof typeof levels;

const rankOf = (trust: Trust): number => Object.keys(levels).indexOf(trust);
const known = new WeakMap<Bundle, Trust>();

export const isLabChain = ({ leaf }: Bundle): boolean =>
  leaf.issuer?.split('\n').includes(`O=${labOrganization}`) ?? false;

function findTrust(bundle: Bundle): Trust {
  const { leaf, sent, roots } = bundle;
  const reaches = (anchors: readonly X509Certificate[]): boolean =>
    pathsFrom(leaf, sent, anchors).some(({ root }) => root);
  if (isLabChain(bundle)) return 'lab';
  if (reaches(mozillaRoots())) return 'public';
  if (reaches(publicRoots())) return 'machine';
  return isSelfSigned(leaf) && !reaches(roots) ? 'self' : 'private';
}

function trustOf(bundle: Bundle): Trust {
  if (!known.has(bundle)) known.set(bundle, findTrust(bundle));
  return known.get(bundle)!;
}

export const isLessTrusted = (bundle: Bundle, than: Bundle): boolean => rankOf(trustOf(bundle)) < rankOf(trustOf(than));

export const describeTrust = (bundle: Bundle): string => levels[trustOf(bundle)];
