// How certificates relate to each other and to host names.
import type { X509Certificate } from 'node:crypto';
import { isIP, SocketAddress } from 'node:net';

export function issuedBy(certificate: X509Certificate, issuer: X509Certificate): boolean {
  return certificate.issuer === issuer.subject && certificate.verify(issuer.publicKey);
}

export const isSelfSigned = (certificate: X509Certificate): boolean => issuedBy(certificate, certificate);

/** `leaf`, then its issuers among `pool`, nearest first. Cross-signed ones are all kept: old clients need them. */
export function withIssuers(leaf: X509Certificate, pool: readonly X509Certificate[]): X509Certificate[] {
  const found = [leaf];
  for (const certificate of found) {
    if (isSelfSigned(certificate)) continue;
    found.push(...pool.filter((issuer) => !found.includes(issuer) && issuedBy(certificate, issuer)));
  }
  return found;
}

export function isInDate({ validFrom, validTo }: X509Certificate, now: Date): boolean {
  return new Date(validFrom) <= now && now <= new Date(validTo);
}

/** One way up from a server's certificate. */
export interface Path {
  /** The leaf, then each one's issuer. */
  readonly certificates: readonly X509Certificate[];
  /** The trusted certificate that issued the last of them, if one did. */
  readonly root: X509Certificate | undefined;
}

/** The most paths that are tried. Cross-signatures give a real chain a handful, and a made-up one millions. */
const mostPaths = 64;

/** The ways up from `leaf` through `pool`, shortest first, whether or not they reach one of `roots`. */
export function pathsFrom(
  leaf: X509Certificate,
  pool: readonly X509Certificate[],
  roots: readonly X509Certificate[],
): Path[] {
  const intermediates = pool.filter((one) => !isSelfSigned(one));
  const found = [[leaf]];
  for (const path of found) {
    if (found.length >= mostPaths) break;
    const issuers = intermediates.filter((one) => !path.includes(one) && issuedBy(path.at(-1)!, one));
    found.push(...issuers.map((issuer) => [...path, issuer]));
  }
  return found.flatMap((certificates) => {
    const last = certificates.at(-1)!;
    const reached = roots.filter((root) => issuedBy(last, root));
    return (reached.length > 0 ? reached : [undefined]).map((root) => ({ certificates, root }));
  });
}

/** The host names and addresses that clients accept it for. They ignore the subject's common name. */
export function namesOf(certificate: X509Certificate): string[] {
  // Node quotes a value that holds a comma, and escapes the comma.
  const entries = (certificate.subjectAltName ?? '').split(', ');
  const names = entries.flatMap((entry) => {
    const [, kind, name] = /^(DNS|IP Address):([^"]+)$/.exec(entry) ?? [];
    // An address that is written as a host name matches nothing.
    return name === undefined || (kind === 'DNS' && isIP(name) !== 0) ? [] : name;
  });
  return [...new Set(names.map(canonical))];
}

function canonical(name: string): string {
  return isIP(name) === 6 ? new SocketAddress({ address: name, family: 'ipv6' }).address : name.toLowerCase();
}

/** Whether `names` cover the host. A wildcard stands for exactly one label, and only a wildcard covers a wildcard. */
export function covers(names: readonly string[], host: string): boolean {
  const wanted = canonical(host);
  return names.includes(wanted) || (isIP(wanted) === 0 && names.includes(wanted.replace(/^[^.]+\./, '*.')));
}

/** The common name of a subject or issuer, else all of it. Node gives undefined for an empty one. */
export function shortName(distinguishedName: string | undefined): string {
  const text = distinguishedName ?? '(no subject)';
  return /^CN=(.*)$/m.exec(text)?.[1] ?? text.replaceAll('\n', ', ');
}
