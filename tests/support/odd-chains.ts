// Chains that differ from a sound one in one way each, made by OpenSSL.
import { issueChain } from './certs.ts';
import { opensslFolder } from './openssl.ts';

interface Party {
  key?: keyof typeof keys;
  /** They replace the usual extension of the same name. Null leaves it out. */
  extensions?: Record<string, string | null>;
  /** OpenSSL's options for signing this certificate. */
  signing?: string;
}

interface Oddity {
  leaf?: Party;
  issuer?: Party;
  /** A second intermediate, between the issuer and the root. */
  upper?: Party;
  root?: Party;
  /** The name to ask for; the default is one under example.test. HOST in an extension stands for it. */
  host?: string;
  /** Signs the leaf under another spelling of its issuer's name, with this `string_mask`. */
  issuerSpelling?: string;
  /** What the server sends, if not the leaf and its intermediates in order. */
  send?: ('leaf' | 'issuer' | 'upper' | 'root' | 'stray')[];
}

const curve = (name: string) => `-algorithm EC -pkeyopt ec_paramgen_curve:${name}`;
const rsa = (bits: number) => `-algorithm RSA -pkeyopt rsa_keygen_bits:${bits}`;
const keys = {
  p224: curve('P-224'),
  p256: curve('P-256'),
  p384: curve('P-384'),
  p521: curve('P-521'),
  k256: curve('secp256k1'),
  ed25519: '-algorithm ed25519',
  rsa768: rsa(768),
  rsa1024: rsa(1024),
  rsa2048: rsa(2048),
};

const leaf = (extensions: Party['extensions'], key?: Party['key']): Oddity => ({ leaf: { extensions, key } });
const issuer = (extensions: Party['extensions']): Oddity => ({ issuer: { extensions } });
const root = (extensions: Party['extensions']): Oddity => ({ root: { extensions } });
const signed = (signing: string, key?: Party['key']): Oddity => ({ leaf: { signing }, issuer: { key } });
const lapsed = { signing: '-days -1' };
const unknown = { '1.3.6.1.4.1.32473.1': 'critical,ASN1:NULL' };
const pss = (salt: string) => `-sha256 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:${salt}`;

export const oddities: Record<string, Oddity> = {
  'sound, P-256': {},
  'sound, P-384': { leaf: { key: 'p384', signing: '-sha384' }, issuer: { key: 'p384' } },
  'sound, RSA': { leaf: { key: 'rsa2048' }, issuer: { key: 'rsa2048' } },
  'a P-521 key': { leaf: { key: 'p521' } },
  'an Ed25519 key': { leaf: { key: 'ed25519' } },
  'an RSA key for encipherment only': leaf({ keyUsage: 'critical,keyEncipherment' }, 'rsa2048'),
  'an RSA key for signatures only': leaf({ keyUsage: 'critical,digitalSignature' }, 'rsa2048'),
  'an EC key for agreement only': leaf({ keyUsage: 'keyAgreement' }),
  'a key for non-repudiation only': leaf({ keyUsage: 'nonRepudiation' }),
  'a leaf that may sign certificates': leaf({ keyUsage: 'digitalSignature,keyCertSign' }),
  'no usages at all': leaf({ keyUsage: null, extendedKeyUsage: null, basicConstraints: null }),
  'a leaf for clients only': leaf({ extendedKeyUsage: 'clientAuth' }),
  'a leaf for any usage': leaf({ extendedKeyUsage: 'anyExtendedKeyUsage' }),
  'a leaf that also signs OCSP': leaf({ extendedKeyUsage: 'serverAuth,OCSPSigning' }),
  "a leaf with Netscape's client type": leaf({ nsCertType: 'client' }),
  'a leaf that is an authority': leaf({ basicConstraints: 'critical,CA:TRUE' }),
  'an unknown critical extension': leaf(unknown),
  'an unknown extension': leaf({ '1.3.6.1.4.1.32473.1': 'ASN1:NULL' }),
  'critical usages, names and policies': leaf({
    extendedKeyUsage: 'critical,serverAuth',
    subjectAltName: 'critical,DNS:HOST',
    certificatePolicies: 'critical,2.23.140.1.2.1',
  }),
  'a critical key identifier': leaf({ subjectKeyIdentifier: 'critical,hash' }),
  'a critical CRL address': leaf({ crlDistributionPoints: 'critical,URI:http://crl.invalid/1' }),
  'a critical OCSP address': leaf({ authorityInfoAccess: 'critical,OCSP;URI:http://ocsp.invalid/' }),
  'Must-Staple': leaf({ tlsfeature: 'status_request' }),
  "another key's identifier": leaf({ authorityKeyIdentifier: 'DER:30:06:80:04:01:02:03:04' }),
  'ten years of validity': { leaf: { signing: '-days 3650' } },
  'a negative serial number': { leaf: { signing: '-set_serial -5' } },
  'an expired leaf': { leaf: lapsed },

  'a name in the subject only': leaf({ subjectAltName: null }),
  'a name in capitals': { host: 'loud.example.test', ...leaf({ subjectAltName: 'DNS:LOUD.Example.TEST' }) },
  'a name with an underscore': { host: 'my_shop.example.test' },
  'a name with a final dot': leaf({ subjectAltName: 'DNS:HOST.' }),
  'a malformed name beside the right one': leaf({ subjectAltName: 'DNS:no/name,DNS:HOST' }),
  'a wildcard': leaf({ subjectAltName: 'DNS:*.example.test' }),
  'a wildcard for part of a label': leaf({ subjectAltName: 'DNS:c*.example.test' }),
  'a wildcard for a top-level domain': { host: 'shop.test', ...leaf({ subjectAltName: 'DNS:*.test' }) },

  'a leaf signed with SHA-1': signed('-sha1', 'rsa2048'),
  'a leaf signed with SHA-224': signed('-sha224'),
  'a leaf signed with SHA-512': signed('-sha512'),
  'a leaf signed with RSA-PSS': signed(pss('digest'), 'rsa2048'),
  'a leaf signed with RSA-PSS and a long salt': signed(pss('max'), 'rsa2048'),
  'an issuer signed with SHA-1': { issuer: { signing: '-sha1' } },
  'an issuer with a P-521 key': signed('-sha512', 'p521'),
  'an issuer with a P-224 key': signed('-sha256', 'p224'),
  'an issuer with a secp256k1 key': signed('-sha256', 'k256'),
  'an issuer with an Ed25519 key': { issuer: { key: 'ed25519' } },
  'an issuer with an RSA-1024 key': signed('-sha256', 'rsa1024'),
  'an issuer with an RSA-768 key': signed('-sha256', 'rsa768'),
  'an issuer that is no authority': issuer({ basicConstraints: 'CA:FALSE' }),
  'an issuer without basic constraints': issuer({ basicConstraints: null }),
  'an issuer that may not sign certificates': issuer({ keyUsage: 'digitalSignature' }),
  'an issuer without key usage': issuer({ keyUsage: null }),
  'an issuer for e-mail only': issuer({ extendedKeyUsage: 'emailProtection' }),
  'an issuer for any usage': issuer({ extendedKeyUsage: 'anyExtendedKeyUsage' }),
  'an issuer for servers and OCSP': issuer({ extendedKeyUsage: 'serverAuth,OCSPSigning' }),
  'an issuer with an unknown critical extension': issuer(unknown),
  'an issuer that demands a policy': issuer({ policyConstraints: 'critical,requireExplicitPolicy:0' }),
  'an issuer that demands the policy that the leaf has': {
    ...issuer({ policyConstraints: 'critical,requireExplicitPolicy:0', certificatePolicies: '2.23.140.1.2.1' }),
    ...leaf({ certificatePolicies: '2.23.140.1.2.1' }),
  },
  'an issuer for this domain': issuer({ nameConstraints: 'critical,permitted;DNS:example.test' }),
  'an issuer for its subdomains': issuer({ nameConstraints: 'critical,permitted;DNS:.example.test' }),
  'an issuer for another domain': issuer({ nameConstraints: 'critical,permitted;DNS:ample.test' }),
  'an issuer barred from this name': issuer({ nameConstraints: 'excluded;DNS:HOST' }),
  "an issuer barred from the leaf's other name": {
    ...issuer({ nameConstraints: 'permitted;DNS:example.test' }),
    ...leaf({ subjectAltName: 'DNS:HOST,DNS:other.test' }),
  },
  "an issuer barred from the leaf's address": {
    ...issuer({ nameConstraints: 'permitted;IP:10.0.0.0/255.0.0.0' }),
    ...leaf({ subjectAltName: 'DNS:HOST,IP:192.0.2.1' }),
  },
  "an issuer for the leaf's address": {
    ...issuer({ nameConstraints: 'permitted;IP:10.0.0.0/255.0.0.0' }),
    ...leaf({ subjectAltName: 'DNS:HOST,IP:10.1.2.3' }),
  },
  'an issuer for another organisation': issuer({ nameConstraints: 'permitted;dirName:other' }),
  'an issuer barred from another organisation': issuer({ nameConstraints: 'excluded;dirName:other' }),
  'an issuer whose name is encoded otherwise': { issuerSpelling: 'nombstr' },
  'an expired issuer': { issuer: lapsed },
  'two intermediates': { upper: { extensions: { basicConstraints: 'critical,CA:TRUE,pathlen:1' } } },
  'one intermediate too many': { upper: { extensions: { basicConstraints: 'critical,CA:TRUE,pathlen:0' } } },

  'a root signed with SHA-1': { root: { signing: '-sha1' } },
  'a root with an RSA-1024 key': { root: { key: 'rsa1024' } },
  'a root with a P-521 key': { root: { key: 'p521' } },
  'a root without basic constraints': root({ basicConstraints: null }),
  'a root that may not sign certificates': root({ keyUsage: 'digitalSignature' }),
  'a root that allows no intermediate': root({ basicConstraints: 'critical,CA:TRUE,pathlen:0' }),
  'a root for another domain': root({ nameConstraints: 'permitted;DNS:other.test' }),
  'a root for e-mail only': root({ extendedKeyUsage: 'emailProtection' }),
  'an expired root': { root: lapsed },

  'the issuer left out': { send: ['leaf'] },
  'the root sent too': { send: ['leaf', 'issuer', 'root'] },
  'intermediates out of order': { upper: {}, send: ['leaf', 'upper', 'issuer'] },
  'an expired stray sent too': { send: ['leaf', 'stray', 'issuer'] },
};

const authority = { basicConstraints: 'critical,CA:TRUE', keyUsage: 'critical,keyCertSign,cRLSign' };
const server = {
  basicConstraints: 'CA:FALSE',
  keyUsage: 'critical,digitalSignature',
  extendedKeyUsage: 'serverAuth',
  subjectAltName: 'DNS:HOST',
};

/** Each oddity's host name and its chain, key and root as PEM. */
export async function makeOddChains() {
  const made = await opensslFolder();
  const keyFiles = new Set<string>();
  let serial = 0;

  async function certify(role: string, subject: string, party: Party, by?: any, host = '', mask = 'utf8only') {
    const key = `${role}-${party.key ?? 'p256'}.key`;
    if (!keyFiles.has(key)) await made.run(`genpkey ${keys[party.key ?? 'p256']} -out ${key}`);
    keyFiles.add(key);
    const extensions = Object.entries({ ...(role === 'leaf' ? server : authority), ...party.extensions });
    const lines = extensions.flatMap(([name, value]) => (value ? `${name}=${value.replace('HOST', host)}` : []));
    made.write('x.cnf', `[req]\nstring_mask=${mask}\n[other]\nO=Other\n[x]\n${lines.join('\n')}\n`);
    await made.run(`req -new -config x.cnf -key ${key} -subj /CN=${subject} -out x.csr`);
    const file = `${++serial}.pem`;
    const signer = by ? `-CA ${by.file} -CAkey ${by.key}` : `-signkey ${key}`;
    const options = `-days 90 ${party.signing ?? ''}`.trim();
    await made.run(`x509 -req -in x.csr -extfile x.cnf -extensions x ${signer} ${options} -out ${file}`);
    return { file, key, pem: made.read(file) };
  }

  const usualRoot = await certify('root', 'Root', {});
  const usualIssuer = await certify('issuer', 'Issuer', {}, usualRoot);
  const stray = await certify('upper', 'Stray', lapsed, usualRoot);
  const chains = [];
  for (const [name, odd] of Object.entries(oddities)) {
    const n = chains.length;
    const host = odd.host ?? `c${n}.example.test`;
    const root = odd.root ? await certify('root', `Root${n}`, odd.root) : usualRoot;
    const upper = odd.upper && (await certify('upper', `Upper${n}`, odd.upper, root));
    const ownIssuer = (mask?: string) => certify('issuer', `Issuer${n}`, odd.issuer ?? {}, upper ?? root, host, mask);
    const issuer = odd.issuer || odd.root || upper || odd.issuerSpelling ? await ownIssuer() : usualIssuer;
    const signer = odd.issuerSpelling ? await ownIssuer(odd.issuerSpelling) : issuer;
    const leaf = await certify('leaf', host, odd.leaf ?? {}, signer, host);
    const parts = { leaf, issuer, upper, root, stray };
    const chainPem = (odd.send ?? ['leaf', 'issuer', 'upper']).map((part) => parts[part]?.pem ?? '').join('');
    chains.push({ name, host, chainPem, keyPem: made.read(leaf.key), rootPem: root.pem });
  }
  // OpenSSL has ML-DSA only from 3.5 on.
  for (const [name, keys] of [
    ['an ML-DSA key', { leaf: 'ML-DSA-44', intermediate: 'ECDSA-P256' }],
    ['an issuer with an ML-DSA key', { leaf: 'ECDSA-P256', intermediate: 'ML-DSA-44', root: 'ECDSA-P256' }],
  ] as const) {
    const host = `c${chains.length}.example.test`;
    const { fullchainPem, keyPem, rootPem } = await issueChain({ names: [host], ...keys });
    chains.push({ name, host, chainPem: fullchainPem, keyPem, rootPem });
  }
  return chains;
}
