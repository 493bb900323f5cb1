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

/** The host names and addresses that clients accept it for. They ignore the subject's common name. */
export function namesOf(certificate: X509Certificate): string[] {
  // Node quotes a value that holds a comma, and escapes the comma.
  const entries = (certificate.subjectAltName ?? '').split(', ');
  const names = entries.flatMap((entry) => /^(?:DNS|IP Address):([^"]+)$/.exec(entry)?.[1] ?? []);
  return [...new Set(names.map(canonical))];
}

function canonical(name: string): string {
  return isIP(name) === 6 ? new SocketAddress({ address: name, family: 'ipv6' }).address : name.toLowerCase();
}

/** A wildcard stands for exactly one label, and only a wildcard covers a wildcard. */
export function covers(names: readonly string[], host: string): boolean {
  const wanted = canonical(host);
  return names.includes(wanted) || (isIP(wanted) === 0 && names.includes(wanted.replace(/^[^.]+\./, '*.')));
}

/** The common name of a subject or issuer, else all of it. Node gives undefined for an empty one. */
export function shortName(distinguishedName: string | undefined): string {
  const text = distinguishedName ?? '(no subject)';
  return /^CN=(.*)$/m.exec(text)?.[1] ?? text.replaceAll('\n', ', ');
}
