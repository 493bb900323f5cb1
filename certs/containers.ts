// PKCS#12 and PKCS#7. Node has no way to take either apart, and node-forge's own readers re-encode certificates and
// know RSA only, so this walks the structure and leaves the bytes as they are.
import forge from 'node-forge';
import { InputError } from '../model/errors.ts';

type Node = forge.asn1.Asn1;

const oids = {
  data: '1.2.840.113549.1.7.1',
  signedData: '1.2.840.113549.1.7.2',
  pbes2: '1.2.840.113549.1.5.13',
  rc2With40Bits: '1.2.840.113549.1.12.1.6',
  keyBag: '1.2.840.113549.1.12.10.1.1',
  shroudedKeyBag: '1.2.840.113549.1.12.10.1.2',
  certificateBag: '1.2.840.113549.1.12.10.1.3',
};

/** Schemes and ciphers that Node's OpenSSL has retired and node-forge lacks. Their failure looks like a wrong password's. */
const retired: [oid: RegExp, name: string][] = [
  [/^1\.2\.840\.113549\.(1\.12\.1\.[12]|3\.4)$/, 'RC4'],
  [/^1\.2\.840\.113549\.(1\.12\.1\.5|1\.5\.(4|6|11)|3\.2)$/, 'RC2'],
  [/^(1\.2\.840\.113549\.1\.5\.(1|3|10)|1\.3\.14\.3\.2\.7)$/, 'DES'],
];
/** The most key-derivation rounds. Tools use 2,048 to 600,000, and a file could ask for enough to take hours. */
const mostIterations = 2_000_000;

// Two parts of node-forge that its type declarations leave out.
const fromDer = forge.asn1.fromDer as unknown as (bytes: string, options: object) => Node;
const { pbe } = forge.pki as unknown as {
  pbe: { getCipher(oid: string, parameters: Node, password: string): forge.cipher.BlockCipher };
};

const parse = (bytes: string): Node => fromDer(bytes, { decodeBitStrings: false, parseAllBytes: false });
const children = (node: Node | undefined): Node[] => (Array.isArray(node?.value) ? node.value : []);
const at = (node: Node, ...path: number[]): Node => path.reduce((parent, index) => children(parent)[index]!, node);
const oidOf = (node: Node): string => forge.asn1.derToOid(node.value as string);
const derOf = (node: Node): Buffer => Buffer.from(forge.asn1.toDer(node).getBytes(), 'latin1');
/** The bytes of an octet string. NSS and Java write long ones in pieces. */
const octets = (node: Node): string => (Array.isArray(node.value) ? node.value.map(octets).join('') : node.value);

export function containerKind(der: Buffer): 'pkcs12' | 'pkcs7' | undefined {
  try {
    const top = parse(der.toString('latin1'));
    if (at(top, 0).value === '\x03' && oidOf(at(top, 1, 0)) === oids.data) return 'pkcs12';
    return oidOf(at(top, 0)) === oids.signedData ? 'pkcs7' : undefined;
  } catch {
    return undefined;
  }
}

export function openPkcs7(der: Buffer): Buffer[] {
  const fields = children(at(parse(der.toString('latin1')), 1, 0));
  const certificates = fields.find(
    ({ tagClass, type }) => tagClass === forge.asn1.Class.CONTEXT_SPECIFIC && type === 0,
  );
  return children(certificates).map(derOf);
}

/**
 * The certificates and PKCS#8 keys in a PKCS#12 file. The keys may still be encrypted. Throws if the password is wrong.
 */
export function openPkcs12(der: Buffer, password: string): { certificates: Buffer[]; keys: Buffer[] } {
  const safes = children(parse(octets(at(parse(der.toString('latin1')), 1, 1))));
  const bags = safes.flatMap((safe) =>
    children(
      parse(
        oidOf(at(safe, 0)) === oids.data
          ? octets(at(safe, 1))
          : decrypt(at(safe, 1, 0, 1, 1), at(safe, 1, 0, 1, 2), password),
      ),
    ),
  );
  const values = (...kinds: string[]): Node[] =>
    bags.filter((bag) => kinds.includes(oidOf(at(bag, 0)))).map((bag) => at(bag, 1, 0));
  return {
    certificates: values(oids.certificateBag).map((bag) => Buffer.from(octets(at(bag, 1)), 'latin1')),
    keys: values(oids.keyBag, oids.shroudedKeyBag).map(derOf),
  };
}

/**
 * An encrypted PKCS#8 key, in a form that Node can open with the same password: as it is or, if it is under the
 * 40-bit RC2 of old exports, decrypted.
 */
export function forNode(der: Buffer, password: string): Buffer {
  const key = parse(der.toString('latin1'));
  requireReadable(at(key, 0));
  if (oidOf(at(key, 0, 0)) !== oids.rc2With40Bits) return der;
  return Buffer.from(decrypt(at(key, 0), at(key, 1), password), 'latin1');
}

export function unreadableCipher(name: string): InputError {
  return new InputError(
    `it is encrypted with ${name}, which firstflight cannot read`,
    'Convert it: openssl pkcs12 -legacy -in FILE -noenc -out NEW.pem, or for a key alone: ' +
      'openssl pkey -provider legacy -provider default -in FILE -out NEW.pem',
  );
}

function requireReadable(algorithm: Node): void {
  if (algorithm.type === forge.asn1.Type.OID) {
    const [, name] = retired.find(([oid]) => oid.test(oidOf(algorithm))) ?? [];
    if (name) throw unreadableCipher(name);
  }
  if (
    algorithm.type === forge.asn1.Type.INTEGER &&
    parseInt(forge.util.bytesToHex(octets(algorithm)), 16) > mostIterations
  ) {
    throw new InputError(`its password takes more than the limit of ${mostIterations.toLocaleString('en')} iterations`);
  }
  children(algorithm).forEach(requireReadable);
}

function decrypt(algorithm: Node, data: Node, password: string): string {
  requireReadable(algorithm);
  const scheme = oidOf(at(algorithm, 0));
  // PBES2 derives its key from UTF-8 bytes, the older schemes from UTF-16.
  const encoded = scheme === oids.pbes2 ? Buffer.from(password).toString('latin1') : password;
  const cipher = openCipher(scheme, at(algorithm, 1), encoded);
  cipher.update(forge.util.createBuffer(octets(data)));
  const plain = cipher.finish() ? cipher.output.getBytes() : '';
  if (!plain.startsWith('\x30')) throw new Error('bad decrypt');
  return plain;
}

/** No password is tried yet, so a failure here is the cipher's. */
function openCipher(scheme: string, parameters: Node, password: string): forge.cipher.BlockCipher {
  try {
    return pbe.getCipher(scheme, parameters, password);
  } catch {
    throw unreadableCipher('an unusual cipher');
  }
}
