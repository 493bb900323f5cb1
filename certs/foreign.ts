// Files that people take for certificates or keys, in formats that are not read here.
import { InputError } from '../model/errors.ts';

const convertKeystore =
  'Convert it: keytool -importkeystore -srckeystore FILE -destkeystore NEW.p12 -deststoretype PKCS12';
const convertSsh = 'Convert a copy of it: ssh-keygen -p -m PKCS8 -f COPY';

/** How a file starts, one character for each byte; what it then is; and the way on. */
const formats: [start: string, name: string, hint: string][] = [
  ['\xfe\xed\xfe\xed', 'a Java keystore (JKS)', convertKeystore],
  ['\xce\xce\xce\xce', 'a Java keystore (JCEKS)', `${convertKeystore} -srcstoretype JCEKS`],
  [
    '\x1e\xf1\xb5\xb0',
    "a key in Microsoft's PVK format",
    'Convert it: openssl rsa -inform PVK -in FILE -out NEW.pem -provider legacy -provider default',
  ],
  ['\0\0\0\0CERT', 'a Windows certificate store (SST)', 'Export it on Windows as PKCS#7 (.p7b) or PKCS#12 (.pfx).'],
  [
    'SQLite format 3',
    'an SQLite database, as NSS keeps certificates in',
    'Export it: pk12util -o NEW.p12 -n NAME -d sql:FOLDER',
  ],
  ['PuTTY-User-Key-File', 'a PuTTY key', 'Convert it: puttygen FILE -O private-openssh -o NEW.pem'],
  ['openssh-key-v1', 'an OpenSSH key', convertSsh],
  ['PK\x03\x04', 'a ZIP archive', 'Unpack it, and name the files in it: unzip FILE'],
  ['\x1f\x8b', 'a gzip archive', 'Unpack it, and name the files in it: tar -xf FILE, or gunzip FILE'],
  ['{\\rtf', 'a rich-text document', 'Save it as plain text.'],
];

/** Throws an InputError that names the format, if it is one of these. */
export function refuseForeign(bytes: Buffer): void {
  const head = bytes.toString('latin1', 0, 32);
  const [, name, hint] = formats.find(([start]) => head.startsWith(start)) ?? [];
  if (name) throw new InputError(`it is ${name}, which firstflight does not read`, hint);
}
