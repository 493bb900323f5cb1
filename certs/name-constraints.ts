// The names that an authority may certify (RFC 5280, section 4.2.1.10): host names, addresses and subjects.
import type { GeneralName, GeneralSubtree, Name, NameConstraints } from '@peculiar/asn1-x509';
import ipaddr from 'ipaddr.js';
import type { Details } from './extensions.ts';

/** One kind of name: how to take it from a constraint or a certificate, and whether it lies within another. */
interface Kind {
  read(name: Pick<GeneralName, 'dNSName' | 'iPAddress' | 'directoryName'>): string | undefined;
  isWithin(name: string, base: string): boolean;
}

const subjectText = (name: Name): string =>
  [...name].map((part) => `${[...part].map(({ type, value }) => `${type}=${String(value)}`).join('+')}/`).join('');

const kinds: Kind[] = [
  {
    read: ({ dNSName }) => dNSName?.toLowerCase(),
    isWithin: (name, base) => base === '' || name === base || name.endsWith(base.startsWith('.') ? base : `.${base}`),
  },
  {
    read: ({ iPAddress }) => iPAddress,
    isWithin(name, base) {
      const [address, network] = [ipaddr.parse(name), ipaddr.parseCIDR(base)];
      return address.kind() === network[0].kind() && address.match(network);
    },
  },
  {
    read: ({ directoryName }) => (directoryName?.length ? subjectText(directoryName) : undefined),
    isWithin: (name, base) => name.toLowerCase().startsWith(base.toLowerCase()),
  },
];

/** A name of the certificate that the constraints rule out. One is enough to spoil it for its other names too. */
export function forbiddenName(constraints: NameConstraints, { alternativeNames, tbs }: Details): string | undefined {
  const names = [...alternativeNames, { directoryName: tbs.subject }];
  return kinds.flatMap(({ read, isWithin }) => {
    const bases = (subtrees: readonly GeneralSubtree[] = []): string[] =>
      [...subtrees].flatMap(({ base }) => read(base) ?? []);
    const [permitted, excluded] = [bases(constraints.permittedSubtrees), bases(constraints.excludedSubtrees)];
    const isForbidden = (name: string): boolean =>
      excluded.some((base) => isWithin(name, base)) ||
      (permitted.length > 0 && !permitted.some((base) => isWithin(name, base)));
    return names.flatMap((name) => read(name) ?? []).filter(isForbidden);
  })[0];
}
