// Whether browsers would accept the chain that a server sent.
import { X509Certificate } from 'node:crypto';
import type { Validity } from '../model/status.ts';
import { bestPath, describeObjection, objectionsTo } from './browsers.ts';
import { firstToExpire } from './expiry.ts';
import { mustStaple } from './extensions.ts';
import { covers, isInDate, isSelfSigned, namesOf, type Path, pathsFrom, shortName } from './path.ts';
import { parsePem } from './pem.ts';
import { publicRoots } from './roots.ts';

export interface SentChain {
  /** As sent, leaf first. */
  readonly chain: readonly X509Certificate[];
  /** Whether an OCSP response came with it. */
  readonly stapled: boolean;
}

export interface ServedJudgement {
  /** Why a browser would refuse it. The server chose the names in it. */
  readonly problem: string | undefined;
  /** Sent, out of date, and passed over by browsers, as a lapsed cross-signature is. */
  readonly lapsed: readonly X509Certificate[];
  readonly firstToExpire: Validity;
}

/** The longest chain that is read. Browsers give up on longer ones too. */
const mostSent = 20;

/**
 * Checks a chain as browsers would, except for its key type. `ownRoots` are PEM, and trusted besides the public ones.
 */
export function judgeServed(
  { chain, stapled }: SentChain,
  hostname: string,
  ownRoots: string,
  now: Date,
): ServedJudgement {
  const leaf = chain[0]!;
  const roots = [...parsePem(ownRoots).map(({ der }) => new X509Certificate(der)), ...publicRoots()];
  const paths = pathsFrom(leaf, chain.slice(0, mostSent), roots);
  const path = bestPath(paths, now);
  const problem = (): string | undefined => {
    const stale = path.certificates.find((one) => !isInDate(one, now));
    if (stale && now < new Date(stale.validFrom)) return 'it is not valid yet';
    if (stale) return `${shortName(stale.subject)} expired at ${new Date(stale.validTo).toISOString()}`;
    if (!path.root) return whyUntrusted(path);
    if (!covers(namesOf(leaf), hostname)) return 'it is for another name';
    const [objection] = objectionsTo(path, [hostname], now);
    if (objection) return describeObjection(objection);
    if (stapled || !mustStaple(leaf)) return undefined;
    return describeObjection({ by: 'Firefox', cause: 'it demands OCSP stapling, and no response was stapled' });
  };
  const lapsed = chain.filter((one) => !path.certificates.includes(one) && !isInDate(one, now));
  return { problem: problem(), lapsed, firstToExpire: firstToExpire(paths, now) };
}

function whyUntrusted({ certificates }: Path): string {
  if (certificates.length > 1) return 'it does not lead to a trusted root';
  return isSelfSigned(certificates[0]!)
    ? 'it is self-signed'
    : 'its intermediate is not sent, or its root is not trusted';
}
